"""Finding the bags whose totals are far from what their rows and the other bags make likely.

A bag is judged by the fit that includes it. One that is merely unlike all others would be missed if it were held out,
but is met once it is fitted.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, fdtrc

from llp_spark.data.bag_sample import BagSample, Block
from llp_spark.numerics import TINY, ratio
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.counting import counts_of
from llp_spark.proportions.bags.counts import LARGEST_BAG_EFFECT, ReportedCounts, as_cells
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import class_scores, probabilities_of
from llp_spark.proportions.bags.shifts import ScoredRows

_TRIMMINGS = 4
_NEAREST_TO_EDGE = 10  # stretching brings a share at most this many times nearer to zero or one
_EFFECT_TOLERANCE = 1e-4
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Screen:
    """A rule for which totals are wrong, that can be applied to any bags.

    centre, level, slope: wrong totals flatten a fit, so its shares are first stretched by `slope` from `centre`, and
        moved to `level`.
    dispersion, bag_effect: the typical bag's miss, as a multiple of the binomial variance and as an effect of its own.
    limit: the least squared miss, over the larger of those two variances, that is wrong.
    """

    centre: np.ndarray
    level: np.ndarray
    slope: float
    dispersion: float = 1.0
    bag_effect: float = 0.0
    limit: float = np.inf

    def misses(self, counts: ReportedCounts, mean: np.ndarray) -> np.ndarray:
        """Each bag's mean squared miss. `mean` is the fitted shares, as classes × bags."""
        stretched = self.level + self.slope * (mean - self.centre)
        expected = np.clip(stretched, mean / _NEAREST_TO_EDGE, 1 - (1 - mean) / _NEAREST_TO_EDGE)
        variances = np.maximum(self.dispersion, counts.dispersion(self.bag_effect))
        squares = np.square(counts.residuals(expected, 0.0)) / variances
        return ratio((counts.weight * squares).sum(axis=0), counts.weight.sum(axis=0))

    def wrong(self, counts: ReportedCounts, mean: np.ndarray) -> np.ndarray:
        return self.misses(counts, mean) >= self.limit


def sample_shares(evidence: Evidence, sample: Block, parameters: np.ndarray) -> np.ndarray:
    """Bags × classes: the mean probabilities of each bag's rows in the sample; zero if it has none there."""
    scores = class_scores(sample.design.dot(parameters), evidence.label_basis)
    return ScoredRows(scores, sample.weights, sample.bags, len(evidence.shares)).means(probabilities_of(scores))


def wrong_in_sample(data: BagSample, evidence: Evidence, sample: Block, parameters: np.ndarray) -> np.ndarray:
    """Per bag, whether the sample shows its totals to be wrong. Bags that are set aside are judged afresh."""
    shares = sample_shares(evidence, sample, parameters)
    judged = np.flatnonzero(data.well_sampled & shares.any(axis=1))
    counts = counts_of(data, evidence.as_reported, data.sampled_share).take(judged)
    mean = as_cells(shares[judged])
    wrong = np.zeros(len(shares), bool)
    if screen := find_screen(counts, mean):
        wrong[judged] = screen.wrong(counts, mean)
    return wrong


def find_screen(counts: ReportedCounts, mean: np.ndarray) -> Screen | None:
    """From the bags' counts and their fitted shares (classes × bags). None if no totals stand out."""
    reported = np.flatnonzero(((counts.weight > 0) & (counts.side == 0)).any(axis=0))
    if len(reported) < tuning.SCREEN_LEAST_BAGS:
        return None
    counts = counts.take(reported)
    mean = mean[:, reported]
    freedom = float(np.median(counts.weight.sum(axis=0)))
    screen = _with_typical_miss(_trimmed_line(counts, mean), counts, mean, freedom)

    # Benjamini and Hochberg's (1995) rule, from the worst bag down.
    misses = np.sort(screen.misses(counts, mean))[::-1]
    chances = fdtrc(freedom, min(tuning.MEDIAN_EFFICIENCY * len(misses), tuning.MOST_FREEDOM), misses)
    ranks = np.arange(1, len(misses) + 1)
    found = ranks[chances <= tuning.FALSE_DISCOVERIES * ranks / len(misses)]
    if not len(found):
        return None
    worst = misses[: found[-1]]
    if worst.sum() < tuning.MATERIAL_MISSES * misses.sum():
        return None
    return replace(screen, limit=float(worst[-1]) * (1 - _ROUNDING))


def _trimmed_line(counts: ReportedCounts, mean: np.ndarray) -> Screen:
    """The line from fitted to reported shares, through the bags that lie nearest to it (Rousseeuw 1984)."""
    origin = np.zeros((len(mean), 1))
    screen = Screen(origin, origin, 1.0)
    for _ in range(_TRIMMINGS):
        misses = screen.misses(counts, mean)
        is_near = misses <= np.quantile(misses, 1 - tuning.TRIMMED_BAGS)
        weights = counts.weight * np.sqrt(counts.rows) * is_near + TINY
        centre = np.average(mean, 1, weights)[:, None]
        level = np.average(counts.shares, 1, weights)[:, None]
        covariance = np.vdot(weights * (mean - centre), counts.shares - level)
        slope = ratio(covariance, np.vdot(weights, np.square(mean - centre)))
        screen = Screen(centre, level, max(float(slope), 1.0))
    return screen


def _with_typical_miss(line: Screen, counts: ReportedCounts, mean: np.ndarray, freedom: float) -> Screen:
    """The typical miss is a median, which wrong totals hardly move."""

    def dispersion(bag_effect: float) -> float:
        median = np.median(replace(line, bag_effect=bag_effect).misses(counts, mean))
        return float(median * freedom / chdtri(freedom, 0.5))

    plain = dispersion(0)
    if plain <= 1:
        effect = 0.0
    elif dispersion(LARGEST_BAG_EFFECT) < 1 < plain:
        effect = brentq(lambda size: dispersion(size) - 1, 0, LARGEST_BAG_EFFECT, xtol=_EFFECT_TOLERANCE)
    else:
        effect = LARGEST_BAG_EFFECT
    return replace(line, dispersion=plain, bag_effect=effect)
