"""What a model remembers of its training rows in order to estimate the class shares of new ones. It holds no row."""

import numpy as np

from llp_spark.proportions.bags.counts import counts_of
from llp_spark.proportions.bags.held_out import HeldOutBags
from llp_spark.proportions.bags.posterior import given_shares
from llp_spark.proportions.bags.shifts import ScoredRows, solve_shifts
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.model import Reference, Sharpening, Unmixing, WholeBags, probe_directions
from llp_spark.proportions.prevalence.batches import summaries
from llp_spark.proportions.prevalence.subgroups import JACKKNIFE_REFITS
from llp_spark.proportions.prevalence.unmixing import IMPLIED_ROWS, SampleView, class_portions, fit_unmixing
from llp_spark.proportions.problem import Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.proportions.trust.assumption import AssumptionTest
from llp_spark.solver.objective import softmax

_MAX_REFIT_CELLS = 2**22
_LABELS_TO_SHARPEN = 30  # bags worth fewer cannot tell how sharp the probabilities should be
# These three allow for errors that totals cannot reveal. They were set so that intervals cover on public data.
_MOST_CONFOUNDING = 0.5
_REAL_OF_REMOVED = 0.5
_SHARED_ERROR = 0.2  # the part of a row's sampling variance that its subgroup has in common


def build_reference(problem: Problem, learned: MethodResult, assumption: AssumptionTest) -> Reference:
    sample, held_out, precise = learned.features.sample, learned.held_out, _shares_are_precise(problem)
    outputs = sample.design.dot(np.hstack([learned.parameters, probe_directions(learned.features.map)]))
    outputs, projections = np.hsplit(outputs, [learned.parameters.shape[1]])
    own_scores = class_scores(outputs, problem.label_basis)
    # The copies of a repeated row were held out by different refits, whose errors average out.
    held_scores = own_scores + (held_out.scores - own_scores) / np.sqrt(problem.data.draws)[:, None]
    scores = held_scores, own_scores
    unseen = held_out.unseen if sample.weights @ held_out.unseen else np.ones(len(outputs))
    unseen = unseen / np.average(unseen, weights=sample.weights)
    separate = precise and assumption.holds is not False

    sharpening = _sharpening(problem, held_scores, sample.weights * unseen, separate)
    theirs, own = (np.hstack([each, summaries([each], projections)]) for each in map(sharpening, scores))
    posterior = given_shares(problem, sharpening.scores(held_scores), sharpening.classes, tolerance=1e-3)
    view = SampleView(theirs, own, unseen, sample.weights, posterior, sharpening.classes)

    refits = np.stack(held_out.parameters)
    refits = refits if refits.size <= _MAX_REFIT_CELLS else refits[:0]
    probabilities = softmax(held_scores)[0]
    drift = softmax(held_out.scores)[0] - softmax(own_scores)[0]
    # A refit lacks a fifth of the rows, so its squared difference from the model is a quarter of the model's variance.
    shared_error = _SHARED_ERROR * 4 * np.average(np.square(drift), 0, sample.weights)
    if separate:
        unmixing, probes = fit_unmixing(problem, view, IMPLIED_ROWS, None)
        contrast_error = _miscalibration(probabilities, view, unmixing, problem.target_shares)
        shared_error *= len(refits) < JACKKNIFE_REFITS
    else:
        contrast_error = _confounding(problem, learned.held_out_bags, probabilities)
        worth = problem.worth_in_labels / 10 / len(shared_error) if precise else 0
        # If a class looks the same in every bag, what the bags differ by is their shares, which biases no class mean.
        confounding = 0.0 if assumption.holds else contrast_error
        unmixing, probes = fit_unmixing(problem, view, max(IMPLIED_ROWS, worth), confounding)
    # Shrinking the scores took away none of the doubt about them, and a part of what it removed may be real.
    kept = 1.0 if learned.bag_parameters is None else learned.belief.share
    shared_error, hidden_contrast = shared_error / kept**2, _REAL_OF_REMOVED * (1 - kept) / kept
    whole_bags = _whole_bags(problem, learned) if assumption.holds is False else None
    return Reference(refits, shared_error, contrast_error, sharpening, unmixing, probes, whole_bags, hidden_contrast)


def _whole_bags(problem: Problem, learned: MethodResult) -> WholeBags | None:
    found = learned.held_out_bags
    if found is None or found.moments is None:
        return None
    counts, (mean, variance) = counts_of(problem, found.seen).take(found.bags), found.moments
    luck = counts.variance_at(mean) - counts.own_luck * (mean * (1 - mean) - variance) / counts.rows
    beyond_luck = counts.squared_misses(mean) * counts.variance_at(mean) - luck
    error = np.maximum(np.average(beyond_luck, 1, counts.weight + 1e-300), 0)
    parameters = learned.parameters if learned.bag_parameters is None else learned.bag_parameters
    return WholeBags(parameters, np.broadcast_to(error, len(problem.totals.classes)).copy())


def _sharpening(problem: Problem, scores: np.ndarray, weights: np.ndarray, separate: bool) -> Sharpening:
    """Shares vary least when read from the true probabilities, and a penalised model's are often too timid."""
    classes = np.flatnonzero(problem.present | (problem.present.sum() < 2))
    best, least = Sharpening(classes, 1.0, np.zeros(len(classes))), np.inf
    if not separate or problem.worth_in_labels < _LABELS_TO_SHARPEN:
        return best
    rows = np.flatnonzero(weights)[: max(2**15 // len(classes), 40 * len(classes))]  # the sample is in random order
    scores, weights, shares = scores[rows], weights[rows], problem.shares[problem.data.sample_bags[rows]][:, classes]
    if np.linalg.matrix_rank(shares) < len(classes):
        return best
    solving = np.linalg.pinv(np.sqrt(weights)[:, None] * shares) * np.sqrt(weights)
    overall = weights @ best(scores)
    for factor in (1.0, 2.0, 4.0, 8.0):
        whole = ScoredRows(factor * scores[:, classes], weights, np.zeros(len(rows), int), 1)
        shift = solve_shifts(whole, overall[None], np.zeros(1), tolerance=1e-3, max_steps=10)[0]
        candidate = Sharpening(classes, factor, shift)
        probabilities = candidate(scores)
        spread = float(weights @ np.square(probabilities @ np.linalg.pinv(solving @ probabilities)).sum(axis=1))
        if spread >= least:
            break
        best, least = candidate, spread
    return best


def _shares_are_precise(problem: Problem) -> bool:
    """Whether the bags' shares are all known, with too little noise to blur how they differ."""
    factors, pattern = problem.totals.noise
    if problem.suppressed or not factors.any():
        return not problem.suppressed
    weights = problem.totals.rows * problem.has_shares
    gram = (problem.shares * weights[:, None]).T @ problem.shares
    return bool(np.linalg.eigvalsh(gram - 100 * (weights @ factors) * pattern)[0] > 0)


def _miscalibration(probabilities: np.ndarray, view: SampleView, unmixing: Unmixing, prior: np.ndarray) -> float:
    """If the probabilities are right, the rows weighted by those of one class look like that class alone."""
    probabilities, prior = probabilities[:, view.classes], prior[view.classes]
    found = class_portions(probabilities, view.unseen_weights).T @ view.probabilities @ unmixing.matrix
    return float(min(abs(prior @ (found.diagonal() + unmixing.offset - prior) / max(1 - prior @ prior, 1e-12) - 1), 1))


def _confounding(problem: Problem, held_out: HeldOutBags | None, probabilities: np.ndarray) -> float:
    """What bags differ by beyond their features may also go with those features, and be credited to them."""
    if held_out is None or not (known := problem.shares[held_out.bags].any(axis=1)).any():
        return _MOST_CONFOUNDING
    data, bags, predicted = problem.data, held_out.bags[known], held_out.shares[known]
    rows = ScoredRows(probabilities, data.sample_weights, data.sample_bags, len(data.bags))
    doubt, weights = rows.sum(1 - np.square(probabilities).sum(axis=1)), rows.sum(np.ones(len(rows.bags)))
    doubt = np.where(weights > 0, doubt / np.maximum(weights, 1e-300), doubt.sum() / weights.sum())
    factors, pattern = problem.totals.noise
    luck, sizes = (doubt / data.bags.rows + factors * pattern.trace())[bags], data.bags.rows[bags]
    unexplained = max(sizes @ (np.square(problem.shares[bags] - predicted).sum(axis=1) - luck), 0)
    explained = sizes @ np.square(predicted - sizes @ predicted / sizes.sum()).sum(axis=1)
    return float(_MOST_CONFOUNDING * np.sqrt(unexplained / max(unexplained + explained, 1e-300)))
