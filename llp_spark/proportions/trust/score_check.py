"""A second test of the paper's assumption, along the one direction that matters: the model's own held-out scores.

If a class looks the same in every bag, the variance of the probabilities over the rows has two parts. One lies between
the classes, and shows in how the bags' means follow their shares. The other lies within the classes, and shows in what
is left of the bags' means. Where bags merely lean, as precincts do by age, the two add up to more than there is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from llp_spark.proportions.bags.held_out import HeldOutRows
from llp_spark.proportions.bags.shifts import ScoredRows
from llp_spark.proportions.problem import Problem
from llp_spark.solver.objective import softmax

_STANDARD_ERRORS = 3.0
_FALSE_ALARMS = 0.001
_SLACK = 0.035  # of the whole variance, for the differences between the refits
_NO_VARIANCE = 1e-12


@dataclass(frozen=True)
class ScoreCheck:
    """possible: whether some mixture of the classes could give the bags these scores.

    leaning: how far the scores differ more between bags than the classes do, from 0 to 1. The stand-in labels then
        overstate the model's lead over guessing by up to this share.
    evidence: how clearly the held-out rows' scores follow their bags' shares, in standard errors.
    """

    possible: bool = True
    leaning: float = 0.0
    evidence: float = 0.0


@dataclass(frozen=True)
class _BagScores:
    """Per bag: the independent rows that its mean rests on, its shares, and its mean of the centred probabilities.

    covariance: that of the probabilities over all rows.
    luck: how far the rows' own shares stray from the reported ones, as a part of the binomial variance. Rows that are a
        sample of what was counted add to it, and so does noise in the counts.
    """

    sizes: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    luck: float

    @property
    def overall(self) -> np.ndarray:
        return np.average(self.shares, 0, self.sizes)


def check_scores(problem: Problem, held_out: HeldOutRows) -> ScoreCheck:
    bags = _by_bag(problem, held_out)
    if bags is None or bags.covariance.trace() < _NO_VARIANCE:
        return ScoreCheck()
    return ScoreCheck(_is_possible(bags), _leaning(bags), _evidence(bags))


def _by_bag(problem: Problem, held_out: HeldOutRows) -> _BagScores | None:
    data, totals = problem.data, problem.totals
    # With this much to learn from, the rows that a refit saw flatter it by less than the slack.
    unflattered = held_out.unseen | (held_out.parameters[0].size < _SLACK * problem.worth_in_labels)
    rows = np.flatnonzero(unflattered & (data.sample_weights > 0) & problem.has_shares[data.sample_bags])
    bags, position = np.unique(data.sample_bags[rows], return_inverse=True)
    if len(bags) < 2:
        return None

    portions = data.sample_weights[rows] / np.bincount(position, data.sample_weights[rows])[position]
    sizes = 1 / np.bincount(position, np.square(portions) / data.draws[rows])
    weights = portions * sizes[position] / sizes.sum()
    probabilities = softmax(held_out.scores[rows])[0][:, problem.present]
    centred = probabilities - weights @ probabilities
    means = ScoredRows(centred, portions, position, len(bags)).sum(centred)

    shares = problem.shares[bags][:, problem.present]
    overall, (factors, pattern) = np.average(shares, 0, sizes), totals.noise
    uncounted = np.maximum(1 - sizes / np.maximum(totals.population, data.bags.rows)[bags], 0)
    noise = sizes * factors[bags] * pattern.trace() / (overall @ (1 - overall) + _NO_VARIANCE)
    return _BagScores(sizes, shares, means, (centred * weights[:, None]).T @ centred, float(np.mean(uncounted + noise)))


def _is_possible(bags: _BagScores) -> bool:
    total, weighted = bags.covariance.trace(), bags.shares * bags.sizes[:, None]
    inverse = np.linalg.pinv(weighted.T @ bags.shares, 1e-10, hermitian=True)
    class_means = inverse @ weighted.T @ bags.means

    # The variance between the classes, less what the class means' own noise puts there, and its standard error.
    noise = total * bags.overall @ inverse.diagonal()
    between = bags.overall @ np.square(class_means).sum(axis=1) - noise + total / bags.sizes.sum()
    pull = bags.overall[:, None] * class_means
    error = 2 * np.sqrt(max(np.trace(inverse @ pull @ bags.covariance @ pull.T), 0)) + noise

    within = total * (1 + _SLACK) - between
    if within < -_STANDARD_ERRORS * error:
        return False
    spare = len(bags.sizes) - np.linalg.matrix_rank(bags.shares)
    if not spare:
        return True
    left = bags.sizes @ np.square(bags.means - bags.shares @ class_means).sum(axis=1) / spare
    expected = max(within, 0) + bags.luck * max(between, 0)
    by_chance = (expected + error) * (chdtri(spare, _FALSE_ALARMS) / spare - 1)
    return bool(max(left - expected, 0) + max(-within, 0) < np.hypot(by_chance, _STANDARD_ERRORS * error))


def _leaning(bags: _BagScores) -> float:
    label_variance = bags.overall @ (1 - bags.overall) + _NO_VARIANCE
    of_classes = bags.sizes @ np.square(bags.shares - bags.overall).sum(axis=1) / label_variance
    of_classes += (len(bags.sizes) - 1) * bags.luck
    of_scores = bags.sizes @ np.square(bags.means).sum(axis=1) / bags.covariance.trace()
    return float(1 - of_classes / of_scores) if of_scores > of_classes else 0.0


def _evidence(bags: _BagScores) -> float:
    contrasts = bags.shares - bags.overall
    variance = bags.sizes @ ((contrasts @ bags.covariance) * contrasts).sum(axis=1)
    return float(bags.sizes @ (contrasts * bags.means).sum(axis=1) / np.sqrt(variance)) if variance > 0 else 0.0
