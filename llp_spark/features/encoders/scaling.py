"""Bringing numbers to a common scale."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from llp_spark.features import tuning
from llp_spark.features.raw.batches import CACHED_CELLS, rows_within, spans
from llp_spark.features.raw.privacy import lone_values

LIMIT = 1e4  # on a scaled value; it keeps squared distances finite in float32
# Between these sizes, a double's square neither vanishes nor overflows.
LEAST_SIZE = 1e-150
GREATEST_SIZE = 1e150


@dataclass(frozen=True)
class Scaler:
    """Maps x to (x − centre) / scale, with a missing value at the centre. Those two have an entry for each column.

    heavy: the columns with heavy tails. They first go through asinh((x − heavy_centre) / heavy_scale), which is linear
        near the bulk of the values and logarithmic in the tails.
    often_missing: the columns that had gaps at the fit. Each gets one more column that marks them.
    """

    centre: np.ndarray
    scale: np.ndarray
    heavy: np.ndarray
    heavy_centre: np.ndarray
    heavy_scale: np.ndarray
    often_missing: np.ndarray

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.often_missing)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        """Fill `out` (rows × width, float32). Centring happens in float64, so large offsets lose nothing."""
        # Only row-major values can be cut into pieces that lie together in the processor's cache.
        step = rows_within(CACHED_CELLS, values.shape[1]) if values.flags.c_contiguous else max(len(values), 1)
        for rows in spans(len(values), step):
            self._write(values[rows], out[rows])

    def _write(self, values: np.ndarray, out: np.ndarray) -> None:
        scaled = out[:, : len(self.centre)]
        gap_marks = out[:, len(self.centre) :]
        with np.errstate(over="ignore"):
            centred = values - self.centre
            if len(self.heavy):
                squashed = np.arcsinh((values[:, self.heavy] - self.heavy_centre) / self.heavy_scale)
                centred[:, self.heavy] = squashed - self.centre[self.heavy]
            centred *= 1 / self.scale
            scaled[...] = centred
        gap_marks[...] = np.isnan(scaled[:, self.often_missing])
        bound(scaled)


def bound(scaled: np.ndarray) -> None:
    """In place, make missing values zero and clip the rest. Looking first is faster, since most need neither."""
    if not -LIMIT <= scaled.min(initial=0) <= scaled.max(initial=0) <= LIMIT:
        scaled[np.isnan(scaled)] = 0
        np.clip(scaled, -LIMIT, LIMIT, out=scaled)


class _Bulk(NamedTuple):
    """Where a heavy column stays about linear: within `spread` of `middle`."""

    middle: float
    spread: float


class _ColumnScale(NamedTuple):
    """Only a column with heavy tails has a `bulk`."""

    centre: float
    scale: float
    bulk: _Bulk | None = None


def fit_scaler(values: np.ndarray, weights: np.ndarray) -> Scaler:
    """Fit to weighted rows × columns, in which NaN is missing and no row is a copy of another."""
    scales = [_fit_column(column, weights) for column in np.asfortranarray(values).T]
    bulks = {position: own.bulk for position, own in enumerate(scales) if own.bulk is not None}
    return Scaler(
        centre=np.array([own.centre for own in scales], float),
        scale=np.array([own.scale for own in scales], float),
        heavy=np.array(list(bulks), int),
        heavy_centre=np.array([bulk.middle for bulk in bulks.values()]),
        heavy_scale=np.array([bulk.spread for bulk in bulks.values()]),
        often_missing=np.flatnonzero(np.isnan(values).any(axis=0)),
    )


def _fit_column(column: np.ndarray, weights: np.ndarray) -> _ColumnScale:
    is_present = ~np.isnan(column)
    if not is_present.all():
        column = column[is_present]
        weights = weights[is_present]
    if not weights.sum() > 0:
        return _ColumnScale(centre=0.0, scale=1.0)

    # Values that an average would give away take no part.
    is_lone = lone_values(column)
    if is_lone.all():
        column = np.zeros(1)
        weights = np.ones(1)
    elif is_lone.any():
        column = column[~is_lone]
        weights = weights[~is_lone]
    column = np.clip(column, -GREATEST_SIZE, GREATEST_SIZE)
    shares = weights / weights.sum()

    low, high = column.min(), column.max()
    is_constant = low == high
    if not is_constant and np.all((column == low) | (column == high)):
        # A flag: its two values lie as far apart as two categories, however rare one of them is.
        return _ColumnScale(shares @ column, (high - low) / np.sqrt(2))

    mean, deviation, kurtosis = _moments(column, shares)
    is_heavy = kurtosis > tuning.HEAVY_KURTOSIS
    if not (is_heavy or is_constant):
        return _ColumnScale(mean, deviation)

    # A constant is compressed too, since nothing shows how far from it other values will lie.
    bulk = _find_bulk(column)
    mean, deviation, _ = _moments(np.arcsinh((column - bulk.middle) / bulk.spread), shares)
    if is_constant and is_lone.any():
        deviation = tuning.UNMEASURED_SCALE
    return _ColumnScale(mean, deviation, bulk)


def _moments(column: np.ndarray, shares: np.ndarray) -> tuple[float, float, float]:
    """Mean, standard deviation (one for a constant) and kurtosis."""
    mean = column[0] + shares @ (column - column[0])
    deviation = np.sqrt(shares @ np.square(column - mean))
    if not deviation > LEAST_SIZE:
        return mean, 1.0, 0.0
    standardised = (column - mean) / deviation
    return mean, deviation, shares @ np.square(np.square(standardised))


def _find_bulk(column: np.ndarray) -> _Bulk:
    """The middle of the values and their typical distance from it. Both are averages, so neither is a row's value."""
    middle = _middle_mean(column)
    if column.min() >= 0:
        lower_middle = _middle_mean(column[(column > 0) & (column <= middle)])
        spans_magnitudes = lower_middle < middle / tuning.MAGNITUDES_RATIO
        if spans_magnitudes:
            return _Bulk(0.0, max(tuning.LINEAR_SHARE * lower_middle, LEAST_SIZE))
    distances = np.abs(column - np.median(column))
    typical_distance = _middle_mean(distances[distances > 0])
    if np.isnan(typical_distance):
        return _Bulk(middle, 1.0)
    return _Bulk(middle, max(tuning.LINEAR_DISTANCES * typical_distance, LEAST_SIZE))


def _middle_mean(values: np.ndarray) -> float:
    """The mean of the middle half or, if that would give a value away, of all. NaN if that would too."""
    quarter = len(values) // 4
    middle_half = np.sort(values)[quarter : len(values) - quarter]
    for part in (middle_half, values):
        shared = part[~lone_values(part)]
        if len(shared):
            return float(shared[0] + np.mean(shared - shared[0]))
    return np.nan
