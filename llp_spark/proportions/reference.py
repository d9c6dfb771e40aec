"""What a model remembers of its training rows in order to estimate the class shares of new ones. It holds no row.

The class means of eq. 15 are taken of the model's probabilities g. They come from the mixing system on held-out rows,
drawn towards what the probabilities themselves imply, which counts as n₀ labelled rows of each class:

    C = (PᵀWP + n₀I)⁻¹ (PᵀWM + n₀C₀),    C₀[y] = Σ q(y | x) g(x) / Σ q(y | x),

where q is g shifted to meet each bag's shares. If a class does not look the same in every bag, all bags count as one.
"""

from dataclasses import dataclass

import numpy as np

from llp_spark.proportions.assumption import AssumptionTest
from llp_spark.proportions.fitted import Probes, Reference, Unmixing, probe_directions
from llp_spark.proportions.held_out import HeldOut, HeldOutBags
from llp_spark.proportions.mean_map import class_scores
from llp_spark.proportions.prevalence import summaries
from llp_spark.proportions.problem import Learned, Problem
from llp_spark.proportions.shifts import BagRows, solve_shifts
from llp_spark.solver.objective import softmax

_IMPLIED_ROWS = 30.0  # n₀, at most
_MAX_REFIT_CELLS = 2**22
_MOST_CONFOUNDING = 0.4


@dataclass(frozen=True)
class _System:
    """The mixing system over the sample's rows.

    shares: rows × classes, the row's bag's. weights: in independent rows. share_noise: the shares' error, per row.
    """

    shares: np.ndarray
    weights: np.ndarray
    share_noise: np.ndarray


def build_reference(problem: Problem, learned: Learned, held_out: HeldOut, assumption: AssumptionTest) -> Reference:
    sample, weights = learned.features.sample, learned.features.sample.weights
    outputs = sample.design.dot(np.hstack([learned.parameters, probe_directions(learned.features.map)]))
    outputs, projections = np.hsplit(outputs, [learned.parameters.shape[1]])
    own, probabilities = softmax(class_scores(outputs, problem.label_basis))[0], softmax(held_out.scores)[0]
    # Where only some rows were held out, they show how far the model flatters its own rows, and correct all of them.
    unseen = held_out.unseen * (weights.sum() / max(weights @ held_out.unseen, 1e-300))
    seen, own_seen = (np.hstack([each, summaries([each], projections)]) for each in (probabilities, own))
    sharp = _shares_are_sharp(problem)
    separate = sharp and assumption.holds is not False
    posterior = _posterior(problem, held_out.scores)
    system = _system(problem, posterior, separate)
    by_class, unseen_by_class = (_normalised(posterior * part[:, None]) for part in (weights, weights * unseen))

    classes = posterior.shape[1]
    weighted, values = system.shares * system.weights[:, None], own_seen + unseen[:, None] * (seen - own_seen)
    gram, sums, implied = weighted.T @ system.shares, weighted.T @ values, by_class.T @ values
    means = unseen_by_class.T @ probabilities
    within = _second_moments(probabilities, weights * unseen) - _second_moments(means, (weights * unseen) @ posterior)
    implied_rows = max(_IMPLIED_ROWS, problem.worth_in_labels / 10 / classes) if sharp else _IMPLIED_ROWS
    if separate:
        implied_rows = _implied_rows(_IMPLIED_ROWS, gram, (sums - gram @ implied)[:, :classes], within)
    else:
        contrast_error = _confounding(problem, learned.held_out_bags, probabilities)
        first = _invert(implied[:, :classes], within, problem.target_shares)[0]
        implied_rows = 1 / (1 / implied_rows + contrast_error**2 / max(np.trace(first.T @ within @ first), 1e-9))
    mean_errors = np.linalg.inv(gram + implied_rows * np.eye(classes))
    class_means, probe_means = np.hsplit(mean_errors @ (sums + implied_rows * implied), [classes])

    matrix, offset, metric, blind = _invert(class_means, within, problem.target_shares)
    row_shares = probabilities @ matrix + offset
    row_variances = np.maximum(unseen_by_class.T @ np.square(row_shares) - np.square(unseen_by_class.T @ row_shares), 0)
    correction = (unseen.max() + 1) * unseen_by_class.T @ np.square((probabilities - own) @ matrix)
    mean_variances = _mean_variances(system, mean_errors, implied_rows, row_variances + correction)
    unmixing = Unmixing(matrix, offset, metric, row_variances, mean_errors, mean_variances, blind)
    residuals = seen[:, classes:] - row_shares @ probe_means
    probes = _probes(probe_means, residuals, weights * unseen, unseen_by_class)

    refits = np.stack(held_out.parameters)
    row_error = 4 * np.average(np.square(probabilities - own), axis=0, weights=weights)  # each lacks a fifth
    if separate:
        claimed = _normalised(probabilities * (weights * unseen)[:, None]).T @ row_shares
        contrast_error = _miscalibration(claimed, problem.target_shares)
    return Reference(
        refits if refits.size <= _MAX_REFIT_CELLS else refits[:0], row_error, contrast_error, unmixing, probes
    )


def _normalised(weights: np.ndarray) -> np.ndarray:
    return (weights + 1e-300) / (weights + 1e-300).sum(axis=0)


def _mean_variances(system: _System, errors: np.ndarray, implied_rows: float, row_variances: np.ndarray) -> np.ndarray:
    """For each class's mean, the variance of the rows that it rests on, weighted by their influence."""
    influence, implied = np.square(system.shares @ errors) * system.weights[:, None], implied_rows * np.square(errors)
    variances = influence.T @ (system.shares @ row_variances + system.share_noise) + implied @ row_variances
    return variances / (influence.sum(axis=0) + implied.sum(axis=0))[:, None]


def _miscalibration(claimed: np.ndarray, prior: np.ndarray) -> float:
    """`claimed` holds the shares found among the rows that the model gives to each class: if it is right, all."""
    return float(min(abs(prior @ (claimed.diagonal() - prior) / (1 - prior @ prior) - 1), 1))


def _confounding(problem: Problem, held_out: HeldOutBags | None, probabilities: np.ndarray) -> float:
    """What bags differ by beyond their features may also go with those features, and be credited to them."""
    if held_out is None or not (known := problem.shares[held_out.bags].any(axis=1)).any():
        return _MOST_CONFOUNDING
    data, bags, predicted = problem.data, held_out.bags[known], held_out.shares[known]
    rows = BagRows(probabilities, data.sample_weights, data.sample_bags, len(data.bags))
    doubt, weights = rows.sum(1 - np.square(probabilities).sum(axis=1)), rows.sum(np.ones(len(rows.bags)))
    doubt = np.where(weights > 0, doubt / np.maximum(weights, 1e-300), doubt.sum() / weights.sum())
    factors, pattern = problem.noise
    luck, sizes = (doubt / data.bags.rows + factors * pattern.trace())[bags], data.bags.rows[bags]
    unexplained = max(sizes @ (np.square(problem.shares[bags] - predicted).sum(axis=1) - luck), 0)
    explained = sizes @ np.square(predicted - sizes @ predicted / sizes.sum()).sum(axis=1)
    return float(_MOST_CONFOUNDING * np.sqrt(unexplained / max(unexplained + explained, 1e-300)))


def _posterior(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """q: each row's probabilities, given also the shares of its bag where the sample stands for that bag."""
    data, totals = problem.data, problem.totals
    usable = data.well_sampled & ~np.isnan(totals.shares).any(axis=1)
    usable &= np.bincount(data.sample_bags, data.sample_weights, len(usable)) > 0
    rows = BagRows(scores, data.sample_weights, data.sample_bags, len(usable)).of_bags(usable)
    sizes = rows.sum(np.ones(len(rows.bags)))
    noise = problem.noise[0][usable] * np.square(sizes)
    shifts = np.zeros(totals.shares.shape)
    shifts[usable] = solve_shifts(rows, totals.shares[usable] * sizes[:, None], noise, tolerance=1e-4, max_steps=10)
    return softmax(np.add(scores, shifts[data.sample_bags], order="F"))[0]


def _shares_are_sharp(problem: Problem) -> bool:
    """Whether the bags' shares are all known, with too little noise to blur how they differ."""
    factors, pattern = problem.noise
    if problem.suppressed or not factors.any():
        return not problem.suppressed
    weights = problem.totals.rows * problem.shares.any(axis=1)
    gram = (problem.shares * weights[:, None]).T @ problem.shares
    return bool(np.linalg.eigvalsh(gram - 100 * (weights @ factors) * pattern)[0] > 0)


def _system(problem: Problem, posterior: np.ndarray, separate: bool) -> _System:
    data, totals, bags = problem.data, problem.totals, problem.data.sample_bags
    draws = problem.draws
    held = np.bincount(bags, draws, len(totals.rows))
    unseen = np.clip(1 - held / np.maximum(data.bags.rows, 1) * totals.rows / np.maximum(totals.population, 1e-9), 0, 1)
    factors, pattern = problem.noise
    if separate:
        # A bag that the sample holds more densely than others tells more, so each row counts once.
        shares, weights, strata = problem.shares[bags], data.sample_weights, bags
    else:
        weights, strata = data.sample_weights, np.zeros(len(bags), int)
        shares = np.broadcast_to(weights @ posterior / weights.sum(), posterior.shape)
    scales = np.bincount(strata, weights) / np.maximum(np.bincount(strata, np.square(weights) / draws), 1e-300)
    sampling = unseen[bags, None] * np.maximum(shares * (1 - shares), 0)
    return _System(shares, weights * scales[strata], sampling + np.outer((held * factors)[bags], pattern.diagonal()))


def _implied_rows(most: float, gram: np.ndarray, surprise: np.ndarray, within: np.ndarray) -> float:
    """n₀: the fewer, the more the bags contradict the class means that the probabilities imply."""
    sizes, directions = np.linalg.eigh(gram)
    told = sizes > 1e-9 * sizes[-1]
    sizes, dimensions = sizes[told], len(gram) - 1
    squares = np.square(directions[:, told].T @ surprise @ _whitening(within, 1e-3)).sum(axis=1)
    candidates = most * np.logspace(0, -4, 17)
    variances = sizes + np.square(sizes) / candidates[:, None]
    # The level of C₀ is right by construction, so the last direction says nothing about its contrasts.
    return float(candidates[(squares / variances + dimensions * np.log(variances))[:, :-1].sum(axis=1).argmin()])


def _invert(
    class_means: np.ndarray, within: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Least squares in the metric of the rows' noise. Shares that the means leave open stay at `prior`."""
    centring = np.eye(len(prior)) - 1 / len(prior)
    whitened = _whitening(within, 1e-3)
    contrasts = centring @ class_means @ whitened
    metric = contrasts @ contrasts.T + 1e-6 * np.eye(len(prior))
    matrix = whitened @ np.linalg.solve(metric, contrasts).T @ centring
    blind = np.square(centring - centring @ class_means @ matrix).sum(axis=0)
    return matrix, prior - prior @ class_means @ matrix, metric, blind


def _probes(class_means: np.ndarray, residuals: np.ndarray, weights: np.ndarray, by_class: np.ndarray) -> Probes:
    """`by_class` is rows × classes: each row's part in a mean over that class."""
    matrix = _whitening(_second_moments(residuals, weights), 1e-4)
    return Probes(class_means, matrix, by_class.T @ np.square(residuals @ matrix).sum(axis=1))


def _second_moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights[:, None]).T @ values / max(weights.sum(), 1e-300)


def _whitening(covariance: np.ndarray, least: float) -> np.ndarray:
    """Directions in which nothing varies are kept, as if it varied `least` times as much as it does on average."""
    variances, directions = np.linalg.eigh(covariance)
    return directions / np.sqrt(np.maximum(variances, least * max(variances.mean(), 1e-12)))
