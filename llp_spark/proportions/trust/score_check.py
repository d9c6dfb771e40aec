"""A second test of the paper's assumption, along the one direction that matters: the model's own held-out scores.

If a class looks the same in every bag, the variance of the probabilities over the rows has two parts. One lies between
the classes, and shows in how the bags' means follow their shares. The other lies within the classes, and shows in what
is left of the bags' means. Where bags merely lean, as precincts do by age, the two add up to more than there is.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from llp_spark.data.bag_sample import BagSample
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.averages import RowsByBag
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import probabilities_of
from llp_spark.proportions.mean_map.loss import worth_in_labels
from llp_spark.proportions.scores.held_out import HeldOutRows

_NO_VARIANCE = 1e-12
_SINGULAR = 1e-10


@dataclass(frozen=True)
class ScoreCheck:
    """possible: whether some mixture of the classes could give the bags these scores.

    leaning: how far the scores differ more between bags than the classes do, from 0 to 1. The stand-in labels then
        overstate the model's lead over guessing by up to this share.
    skill: how clearly the held-out rows' scores follow their bags' shares, in standard errors.
    """

    possible: bool = True
    leaning: float = 0.0
    skill: float = 0.0


@dataclass(frozen=True)
class _BagScores:
    """Per bag: the independent rows that its mean rests on, its shares, and its mean of the centred probabilities.

    covariance: that of the probabilities over all rows.
    luck: how far the rows' own shares differ from the reported ones, as a part of the binomial variance. Rows that are
        a sample of what was counted add to it, and so does noise in the counts.
    """

    sizes: np.ndarray
    shares: np.ndarray
    means: np.ndarray
    covariance: np.ndarray
    luck: float

    @property
    def overall(self) -> np.ndarray:
        return np.average(self.shares, 0, self.sizes)


def check_scores(data: BagSample, evidence: Evidence, held_out: HeldOutRows) -> ScoreCheck:
    bags = _by_bag(data, evidence, held_out)
    if bags is None or bags.covariance.trace() < _NO_VARIANCE:
        return ScoreCheck()
    return ScoreCheck(_is_possible(bags), _leaning(bags), _skill(bags))


def _by_bag(data: BagSample, evidence: Evidence, held_out: HeldOutRows) -> _BagScores | None:
    # With this much to learn from, the rows that a refit saw flatter it by less than the slack.
    all_rows_serve = held_out.parameters[0].size < tuning.SCORE_SLACK * worth_in_labels(data, evidence)
    has_shares = (data.sample_weights > 0) & evidence.has_shares[data.sample_bags]
    rows = np.flatnonzero((held_out.unseen | all_rows_serve) & has_shares)
    by_bag = RowsByBag.of(data.sample_bags[rows], data.sample_weights[rows])
    bags = by_bag.bags
    if len(bags) < 2:
        return None

    sizes = by_bag.effective_sizes(data.draws[rows])
    weights = by_bag.portions * sizes[by_bag.places] / sizes.sum()
    probabilities = probabilities_of(held_out.scores[rows])[:, evidence.present]
    centred = probabilities - weights @ probabilities
    covariance = (centred * weights[:, None]).T @ centred

    shares = evidence.shares[bags][:, evidence.present]
    population = np.maximum(evidence.totals.population, data.bags.rows)[bags]
    uncounted = np.maximum(1 - sizes / population, 0)
    noise = sizes * evidence.totals.noise_variance[bags] / _label_variance(np.average(shares, 0, sizes))
    return _BagScores(sizes, shares, by_bag.averaging() @ centred, covariance, float(np.mean(uncounted + noise)))


def _is_possible(bags: _BagScores) -> bool:
    total = bags.covariance.trace()
    weighted = bags.shares * bags.sizes[:, None]
    inverse = np.linalg.pinv(weighted.T @ bags.shares, _SINGULAR, hermitian=True)
    class_means = inverse @ weighted.T @ bags.means

    # The variance between the classes, less what the class means' own noise puts there, and its standard error.
    noise = total * bags.overall @ inverse.diagonal()
    between = bags.overall @ np.square(class_means).sum(axis=1) - noise + total / bags.sizes.sum()
    pull = bags.overall[:, None] * class_means
    error = 2 * np.sqrt(max(np.trace(inverse @ pull @ bags.covariance @ pull.T), 0)) + noise

    # It must leave room for the variance within the classes.
    within = total * (1 + tuning.SCORE_SLACK) - between
    allowance = tuning.SCORE_STANDARD_ERRORS * error
    if within < -allowance:
        return False

    # And that must explain what is left of the bags' means, if there are bags to spare.
    spare = len(bags.sizes) - np.linalg.matrix_rank(bags.shares)
    if not spare:
        return True
    left = bags.sizes @ np.square(bags.means - bags.shares @ class_means).sum(axis=1) / spare
    expected = max(within, 0) + bags.luck * max(between, 0)
    by_chance = (expected + error) * (chdtri(spare, tuning.FALSE_ALARMS) / spare - 1)
    excess = max(left - expected, 0) + max(-within, 0)
    return bool(excess < np.hypot(by_chance, allowance))


def _leaning(bags: _BagScores) -> float:
    """From how much the labels, and the scores, differ between the bags, each in units of its own variance."""
    of_labels = bags.sizes @ np.square(bags.shares - bags.overall).sum(axis=1) / _label_variance(bags.overall)
    of_labels += (len(bags.sizes) - 1) * bags.luck
    of_scores = bags.sizes @ np.square(bags.means).sum(axis=1) / bags.covariance.trace()
    return float(1 - of_labels / of_scores) if of_scores > of_labels else 0.0


def _skill(bags: _BagScores) -> float:
    contrasts = bags.shares - bags.overall
    agreement = bags.sizes @ (contrasts * bags.means).sum(axis=1)
    variance = bags.sizes @ ((contrasts @ bags.covariance) * contrasts).sum(axis=1)
    return float(agreement / np.sqrt(variance)) if variance > 0 else 0.0


def _label_variance(shares: np.ndarray) -> float:
    return shares @ (1 - shares) + _NO_VARIANCE
