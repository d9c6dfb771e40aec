"""How likely a bag's reported counts are, given the probabilities of its rows.

A count is a sum of independent draws, so it has mean Σp and variance Σp(1 − p). Each class is compared with the rest
by the binomial deviance D, over a dispersion φ (extended quasi-likelihood; Nelder and Pregibon 1987):

    D / φ + ½ log φ,    φ = Σp(1 − p) / its binomial value + τ² (rows − 1) π(1 − π).

The first part of φ says that confident rows make a count predictable, which is most of what small random bags teach.
The second is a bag's own effect, of size τ on the log-odds, which keeps a huge bag from outweighing all others.
Privacy noise widens the variance, and a suppressed count is only known to lie under its threshold.

Arrays are classes × bags, after any leading axes. Of two classes only the second appears.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, xlogy

from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.problem import Problem

LARGE_BAG = 200  # what the variance of a larger bag teaches is not worth doubling the sums of a pass
_LEAST_DISPERSION = 0.03
_EDGE = 1e-9
_FARTHEST_EDGE = 1000.0  # in standard errors; beyond it the tail's ratio is lost in rounding


@dataclass(frozen=True)
class Terms:
    """Per cell: the negative log-likelihood, its derivatives by the mean of p and of p(1 − p), and its curvature."""

    value: np.ndarray
    by_mean: np.ndarray
    by_variance: np.ndarray
    curvature: np.ndarray


@dataclass(frozen=True)
class ReportedCounts:
    """count: scaled to the `rows` that we hold. weight: zero where it is unknown.

    side: 1 if the true count is only known to lie under `count`, −1 if over it, else 0.
    shift: added to a count and to its complement, which gives the binomial the noise's variance too.
    own_luck: the share of a count's variance that is the luck of these very rows, not of others or of noise.
    variance_weight: how far φ follows the rows' variance. crowd: (rows − 1) π(1 − π).
    """

    count: np.ndarray
    rows: np.ndarray
    weight: np.ndarray
    side: np.ndarray
    shift: np.ndarray
    own_luck: np.ndarray
    variance_weight: np.ndarray
    crowd: np.ndarray

    def take(self, bags: np.ndarray) -> "ReportedCounts":
        return ReportedCounts(*(getattr(self, part.name)[:, bags] for part in fields(self)))

    @property
    def shares(self) -> np.ndarray:
        """A suppressed count is put halfway."""
        counts = np.select([self.side > 0, self.side < 0], [self.count / 2, (self.count + self.rows) / 2], self.count)
        return counts / self.rows

    def variance_at(self, mean: np.ndarray) -> np.ndarray:
        """That of a bag's share, if all its rows had the probability `mean`."""
        expected, unexpected = self.rows * mean + self.shift, self.rows * (1 - mean) + self.shift
        return np.maximum(expected * unexpected, _EDGE) / (expected + unexpected) / np.square(self.rows)

    def squared_misses(self, mean: np.ndarray) -> np.ndarray:
        """Pearson's, whose mean is one even for tiny counts. A suppressed count gets its expected one."""
        misses = (self.count / self.rows - mean) / np.sqrt(self.variance_at(mean))
        edge = np.maximum(self.side * misses, -_FARTHEST_EDGE)
        hazard = np.exp(-np.square(edge) / 2 - log_ndtr(edge)) / np.sqrt(2 * np.pi)
        return np.where(self.side, 1 - edge * hazard, np.square(misses))

    def terms(self, mean: np.ndarray, variance: np.ndarray, bag_effect: float) -> Terms:
        """`mean` and `variance` are the bags' means of p and of p(1 − p)."""
        mean = np.clip(mean, _EDGE, 1 - _EDGE)
        binomial = mean * (1 - mean)
        deviance, slope, information = self._deviance(mean)
        plain = 1 + bag_effect**2 * self.crowd
        value, by_deviance, _ = self._cost(deviance, slope, plain)
        by_mean, by_variance = by_deviance * slope, np.zeros_like(mean)
        if self.variance_weight.any():
            ratio = (1 - _LEAST_DISPERSION) * variance / binomial
            narrow, narrow_by_deviance, by_ratio = self._cost(deviance, slope, plain - 1 + _LEAST_DISPERSION + ratio)
            share = self.variance_weight
            value += share * (narrow - value)
            by_deviance = by_deviance + share * (narrow_by_deviance - by_deviance)
            by_mean = by_deviance * slope - share * by_ratio * ratio * (1 - 2 * mean) / binomial
            by_variance = share * by_ratio * (1 - _LEAST_DISPERSION) / binomial
        curvature = information * np.where(self.side, 0.5 / plain, by_deviance)
        return Terms(*(self.weight * part for part in (value, by_mean, by_variance, curvature)))

    def residuals(self, mean: np.ndarray, bag_effect: float) -> np.ndarray:
        """Reported less predicted, in standard errors. A suppressed count surprises only if more was expected."""
        deviance, slope, _ = self._deviance(np.clip(mean, _EDGE, 1 - _EDGE))
        signed = -np.sign(slope) * np.sqrt(2 * np.abs(deviance) / (1 + bag_effect**2 * self.crowd))
        return np.where((self.side * signed > 0) | (self.weight == 0), 0, signed)

    def bag_effect(self, mean: np.ndarray) -> float:
        """The τ at which the bags' misses, less one standard error, are as large as chance makes them."""
        seen = (self.weight > 0) & (self.side == 0)
        squares, crowd = np.square(self.residuals(mean, 0.0))[seen], self.crowd[seen]

        def excess(bag_effect: float) -> float:
            return float(np.mean(squares / (1 + bag_effect**2 * crowd)) - 1 - np.sqrt(2 / len(squares)))

        if not len(squares) or excess(0.0) <= 0:
            return 0.0
        return 10.0 if excess(10.0) > 0 else float(brentq(excess, 0, 10, xtol=1e-6))

    def _deviance(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """D, and its first and expected second derivative by the mean."""
        seen, unseen = self.count + self.shift, self.rows - self.count + self.shift
        expected, unexpected = self.rows * mean + self.shift, self.rows * (1 - mean) + self.shift
        deviance = xlogy(seen, np.abs(seen) / expected) + xlogy(unseen, np.abs(unseen) / unexpected)
        information = np.square(self.rows) * (1 / expected + 1 / unexpected)
        return deviance, self.rows * (unseen / unexpected - seen / expected), information

    def _cost(
        self, deviance: np.ndarray, slope: np.ndarray, dispersion: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The negative log-likelihood, and its derivatives by D and by φ."""
        scaled = deviance / dispersion
        value, by_scaled, by_log = scaled + np.log(dispersion) / 2, np.ones_like(scaled), 0.5
        if self.side.any():
            # The signed root of the deviance is very nearly normal (Peizer and Pratt 1968).
            root = np.where(self.side * slope < 0, 1, -1) * np.sqrt(np.maximum(2 * scaled, 1e-12))
            tail = log_ndtr(root)
            hazard = np.exp(-np.square(root) / 2 - tail) / np.sqrt(2 * np.pi)
            value = np.where(self.side, -tail, value)
            by_scaled, by_log = np.where(self.side, -hazard / root, 1), 0.5 * (self.side == 0)
        return value, by_scaled / dispersion, (by_log - by_scaled * scaled) / dispersion


def modelled(classes: int) -> slice:
    return slice(1, 2) if classes == 2 else slice(classes)


def all_classes(mean: np.ndarray) -> np.ndarray:
    """Bags × classes, from the modelled classes × bags."""
    return np.column_stack([1 - mean[0], mean[0]]) if len(mean) == 1 else (mean / mean.sum(axis=0)).T


@dataclass(frozen=True)
class Counting:
    """Turns totals into counts. overall: the classes' shares. complete: whether all rows are on the driver.

    unit: the weight of one individual. Weights under one are no smaller rows.
    """

    overall: np.ndarray
    unit: float
    complete: bool

    @staticmethod
    def of(problem: Problem) -> "Counting":
        unit = min(1.0, problem.totals.rows.sum() / problem.data.bags.rows.sum())
        return Counting(problem.target_shares, unit, problem.data.complete)

    def __call__(self, totals: Totals, seen: np.ndarray | float, teaching: np.ndarray | None = None) -> ReportedCounts:
        classes, unit = len(totals.classes), self.unit
        rows = np.maximum(totals.rows / unit * seen, 1e-6)
        population = np.where(totals.population > totals.rows, totals.population, totals.rows / unit)
        held = np.minimum(rows / np.maximum(population, 1e-6), 1)
        overall = np.clip(self.overall[:, None], 1e-6, 1 - 1e-6)
        factors, pattern = totals.noise
        noise = pattern.diagonal()[:, None] * factors * np.square(rows)
        binomial = rows * overall * (1 - overall)

        count, censored = totals.shares.T * rows, np.zeros((classes, len(rows)), bool)
        if totals.suppressed is not None:
            censored = totals.suppressed.T & (totals.suppressed_below < totals.population)
            count = np.where(censored, _threshold(totals) * rows, count)
        known = ~np.isnan(count) & (totals.rows > 0) & (True if teaching is None else teaching)
        side = censored.astype(np.int8)
        if classes == 2:  # either class may be the one that is reported
            first = known[0] & (~known[1] | (censored[1] & ~censored[0]))
            count[1, first], side[1, first], known[1, first] = (rows - count[0])[first], -side[0, first], True

        # The shift s solves (μ + s)(rows − μ + s) / (rows + 2s) = binomial + noise, at the overall share.
        half_gap = rows / 2 - binomial - noise
        shift = np.sqrt(np.square(half_gap) + rows * noise) - half_gap
        # Where few are expected the deviance is not yet χ², and following the variance would bias the fit.
        follows = np.square(held * binomial) / (np.square(binomial) + 1) * (noise == 0)
        if not self.complete:
            # With this many rows the bias would outweigh the noise that is saved, so more must be expected.
            follows *= (totals.rows < LARGE_BAG) * binomial**4 / (binomial**4 + 30)
        parts = (
            np.where(known, count, 0),
            np.broadcast_to(rows, count.shape),
            known * (1.0 if classes == 2 else 1 - 1 / classes),
            side * known,
            np.where(noise > 0, shift, 0),
            held * binomial / (binomial + noise),
            follows,
            np.maximum(rows - 1, 0) * overall * (1 - overall),
        )
        return ReportedCounts(*(part[modelled(classes)] for part in parts))


def counts_of(problem: Problem, seen: np.ndarray | float = 1.0) -> ReportedCounts:
    """The bags' counts, for all the rows that we hold or for only the share `seen` of each bag's."""
    return Counting.of(problem)(problem.totals, seen, problem.taught_by)


def _threshold(totals: Totals) -> np.ndarray:
    """Per bag, the share at which the signed root of the deviance divides suppressed counts from reported ones."""
    reported = np.nan_to_num(totals.shares * totals.population[:, None])
    whole = not totals.noise_scale or np.allclose(reported * 2, np.round(reported * 2), atol=1e-6)
    edge = np.ceil(totals.suppressed_below) - 0.5 if whole else totals.suppressed_below
    population = np.maximum(totals.population, 1)
    variance = edge * np.maximum(1 - edge / population, 0)
    skew = (1 - 2 * edge / population) * variance / np.maximum(6 * (variance + totals.noise_scale**2), 1e-9)
    return np.clip((edge + skew) / population, 0, 1)
