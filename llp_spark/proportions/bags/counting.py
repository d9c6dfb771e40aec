"""From the totals to the counts that the likelihood reads, with their noise and their suppression."""

from dataclasses import dataclass

import numpy as np

from llp_spark.data.bag_sample import BagSample
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.counts import ReportedCounts, modelled
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.totals import Totals

_NEXT_TO_NOTHING = 1e-6  # rows, or a share
_LEAST_VARIANCE = 1e-9


@dataclass(frozen=True)
class Counting:
    """Turns any bags' totals into counts, on the driver or in a pass.

    overall: π, the classes' shares.
    unit: the weight of one individual. Weights under one are no smaller rows.
    complete: whether all rows are on the driver.
    """

    overall: np.ndarray
    unit: float
    complete: bool

    @staticmethod
    def of(data: BagSample, evidence: Evidence) -> "Counting":
        unit = min(1.0, evidence.totals.rows.sum() / data.bags.rows.sum())
        return Counting(evidence.target_shares, unit, data.complete)

    def __call__(self, totals: Totals, seen: np.ndarray | float, teaching: np.ndarray | bool = True) -> ReportedCounts:
        """seen: per bag, the share of its rows that a prediction rests on. teaching: the bags whose counts are used."""
        classes = len(totals.classes)
        individuals = totals.rows / self.unit
        rows = np.maximum(individuals * seen, _NEXT_TO_NOTHING)
        population = np.where(totals.population > totals.rows, totals.population, individuals)
        held = np.minimum(rows / np.maximum(population, _NEXT_TO_NOTHING), 1)

        overall = np.clip(self.overall[:, None], _NEXT_TO_NOTHING, 1 - _NEXT_TO_NOTHING)
        binomial = rows * overall * (1 - overall)
        factors, pattern = totals.noise
        noise = pattern.diagonal()[:, None] * factors * np.square(rows)

        count, side, known = _read_counts(totals, rows, teaching)
        cell_weight = 1.0 if classes == 2 else 1 - 1 / classes  # a bag's counts are one fewer than its classes
        cells = modelled(classes)
        return ReportedCounts(
            count=np.where(known, count, 0)[cells],
            rows=np.broadcast_to(rows, count.shape)[cells],
            weight=(known * cell_weight)[cells],
            side=(side * known)[cells],
            shift=_noise_shift(rows, binomial, noise)[cells],
            own_luck=(held * binomial / (binomial + noise))[cells],
            variance_weight=self._variance_weight(totals, held, binomial, noise)[cells],
            crowd=(np.maximum(rows - 1, 0) * overall * (1 - overall))[cells],
        )

    def _variance_weight(self, totals: Totals, held: np.ndarray, binomial: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Where few of a class are expected, the deviance is not yet χ², and following the variance biases the fit."""
        weight = np.square(held * binomial) / (np.square(binomial) + 1) * (noise == 0)
        if not self.complete:
            # With this many rows the bias would outweigh the noise that is saved, so more must be expected.
            weight *= (totals.rows < tuning.LARGE_BAG) * binomial**4 / (binomial**4 + tuning.VARIANCE_FADING)
        return weight


def counts_of(data: BagSample, evidence: Evidence, seen: np.ndarray | float = 1.0) -> ReportedCounts:
    """The bags' counts, for all the rows that we hold or for only the share `seen` of each bag's."""
    return Counting.of(data, evidence)(evidence.totals, seen, evidence.taught_by)


def _read_counts(
    totals: Totals, rows: np.ndarray, teaching: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Classes × bags: each count or its threshold, the side of that on which it lies, and whether either is known."""
    count = totals.shares.T * rows
    censored = np.zeros(count.shape, bool)
    if totals.suppressed is not None:
        censored = totals.suppressed.T & (totals.suppressed_below < totals.population)
        count = np.where(censored, _threshold(totals) * rows, count)
    known = ~np.isnan(count) & (totals.rows > 0) & teaching
    side = censored.astype(np.int8)

    if len(totals.classes) == 2:  # only the second class is modelled, but either may be the one that is reported
        from_first = known[0] & (~known[1] | (censored[1] & ~censored[0]))
        count[1, from_first] = (rows - count[0])[from_first]
        side[1, from_first] = -side[0, from_first]
        known[1, from_first] = True
    return count, side, known


def _noise_shift(rows: np.ndarray, binomial: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The s that solves (μ + s)(rows − μ + s) / (rows + 2s) = binomial + noise, at the overall share."""
    half_gap = rows / 2 - binomial - noise
    return np.where(noise > 0, np.sqrt(np.square(half_gap) + rows * noise) - half_gap, 0)


def _threshold(totals: Totals) -> np.ndarray:
    """Per bag, the share at which the signed root of the deviance divides suppressed counts from reported ones."""
    doubled = 2 * np.nan_to_num(totals.shares * totals.population[:, None])
    are_whole = not totals.noise_scale or np.allclose(doubled, np.round(doubled), atol=_NEXT_TO_NOTHING)
    edge = np.ceil(totals.suppressed_below) - 0.5 if are_whole else totals.suppressed_below
    population = np.maximum(totals.population, 1)
    variance = edge * np.maximum(1 - edge / population, 0)
    third_cumulant = (1 - 2 * edge / population) * variance
    skew = third_cumulant / np.maximum(6 * (variance + totals.noise_scale**2), _LEAST_VARIANCE)  # Cornish and Fisher's
    return np.clip((edge + skew) / population, 0, 1)
