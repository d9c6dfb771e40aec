"""Finding the bags whose totals are far from what their rows and the other bags make likely.

A bag is judged by the fit that includes it. One that is merely unlike all others would be missed if it were held out,
but is met once it is fitted.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, fdtrc

from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.counts import ReportedCounts, counts_of, modelled
from llp_spark.proportions.bags.posterior import sample_shares
from llp_spark.proportions.problem import Problem

_LEAST_BAGS = 10
_FALSE_DISCOVERIES = 0.05
_MEDIAN_EFFICIENCY = 0.37  # a median of squares says as much as the mean of this share of them
_MOST_FREEDOM = 30  # however many bags there are, honest misses have heavier tails than the Gaussian
_MATERIAL = 0.25  # of all squared misses; bags that hold less do the fit no harm
_LARGEST_EFFECT = 10.0
_TRIMMED, _TRIMMINGS = 0.2, 4


@dataclass(frozen=True)
class Screen:
    """Wrong totals flatten a fit, so its shares are first stretched by `slope` from `centre`, and moved to `level`.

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
        stretched = self.level + self.slope * (mean - self.centre)
        expected = np.clip(stretched, mean / 10, 1 - (1 - mean) / 10)
        variances = np.maximum(self.dispersion, 1 + self.bag_effect**2 * counts.crowd)
        squares = np.square(counts.residuals(expected, 0.0)) / variances
        return (counts.weight * squares).sum(axis=0) / np.maximum(counts.weight.sum(axis=0), 1e-300)

    def wrong(self, counts: ReportedCounts, mean: np.ndarray) -> np.ndarray:
        return self.misses(counts, mean) >= self.limit


def wrong_in_sample(problem: Problem, sample: Block, parameters: np.ndarray) -> np.ndarray:
    """Per bag, whether the sample shows its totals to be wrong. Bags that are set aside are judged afresh."""
    data, wrong = problem.data, np.zeros(len(problem.shares), bool)
    shares = sample_shares(problem, sample, parameters)
    bags = np.flatnonzero(data.well_sampled & shares.any(axis=1))
    counts = counts_of(problem.as_reported, data.sampled_share).take(bags)
    mean = shares[bags].T[modelled(shares.shape[1])]
    if screen := find_screen(counts, mean):
        wrong[bags] = screen.wrong(counts, mean)
    return wrong


def screen_for(problem: Problem, sample: Block, parameters: np.ndarray, shares: np.ndarray | None) -> Screen | None:
    """For further bags like the problem's. `shares` are its bags' fitted ones, if the sample does not hold all rows."""
    shares = sample_shares(problem, sample, parameters) if shares is None else shares
    return find_screen(counts_of(problem.as_reported), shares.T[modelled(shares.shape[1])])


def find_screen(counts: ReportedCounts, mean: np.ndarray) -> Screen | None:
    """From the bags' counts and their fitted shares (classes × bags). None if no totals stand out.

    The typical miss is a median, which wrong totals hardly move. The limit is Benjamini and Hochberg's (1995).
    """
    reported = np.flatnonzero(((counts.weight > 0) & (counts.side == 0)).any(axis=0))
    if len(reported) < _LEAST_BAGS:
        return None
    counts, mean = counts.take(reported), mean[:, reported]
    screen, freedom = _trimmed_line(counts, mean), float(np.median(counts.weight.sum(axis=0)))

    def dispersion(bag_effect: float) -> float:
        typical = np.median(replace(screen, bag_effect=bag_effect).misses(counts, mean))
        return float(typical * freedom / chdtri(freedom, 0.5))

    effect = 0.0 if dispersion(0) <= 1 else _LARGEST_EFFECT
    if dispersion(effect) < 1 < dispersion(0):
        effect = brentq(lambda size: dispersion(size) - 1, 0, _LARGEST_EFFECT, xtol=1e-4)
    screen = replace(screen, dispersion=dispersion(0), bag_effect=effect)

    misses = np.sort(screen.misses(counts, mean))[::-1]
    chances = fdtrc(freedom, min(_MEDIAN_EFFICIENCY * len(misses), _MOST_FREEDOM), misses)
    passed = np.flatnonzero(chances <= _FALSE_DISCOVERIES * np.arange(1, len(misses) + 1) / len(misses))
    if not len(passed) or misses[: passed[-1] + 1].sum() < _MATERIAL * misses.sum():
        return None
    return replace(screen, limit=float(misses[passed[-1]]) * (1 - 1e-9))


def _trimmed_line(counts: ReportedCounts, mean: np.ndarray) -> Screen:
    """The line from fitted to reported shares, through the bags that lie nearest to it (Rousseeuw 1984)."""
    screen = Screen(np.zeros((len(mean), 1)), np.zeros((len(mean), 1)), 1.0)
    for _ in range(_TRIMMINGS):
        misses = screen.misses(counts, mean)
        weights = counts.weight * np.sqrt(counts.rows) * (misses <= np.quantile(misses, 1 - _TRIMMED)) + 1e-300
        centre, level = (np.average(part, 1, weights)[:, None] for part in (mean, counts.shares))
        slope = np.vdot(weights * (mean - centre), counts.shares - level)
        slope /= max(np.vdot(weights, np.square(mean - centre)), 1e-300)
        screen = Screen(centre, level, max(float(slope), 1.0))
    return screen
