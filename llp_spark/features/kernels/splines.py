"""A curve of its own for each column: linear between knots at its quantiles, and level beyond the outer ones."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from llp_spark.features import tuning
from llp_spark.features.raw.privacy import LEAST_ROWS


@dataclass(frozen=True)
class Splines:
    """One feature for each segment between two knots: its column's value, clipped to the segment.

    Each array has an entry for each segment. A feature's coefficient is the curve's slope on that segment.
    """

    columns: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def __call__(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Rows × segments. `out`, if given, is column-major."""
        features = np.empty((len(self.columns), len(rows)), np.float32) if out is None else out.T
        np.ascontiguousarray(rows.T).take(self.columns, axis=0, out=features, mode="clip")
        np.maximum(features, self.lows[:, None], out=features)
        np.minimum(features, self.highs[:, None], out=features)
        return features.T


def fit_splines(rows: np.ndarray, room: int) -> tuple[Splines, np.ndarray]:
    """Splines of the scaled `rows`, with about `room` segments for the columns that have more than two values.

    Also returns a square root of the prior covariance of the segments' slopes, which takes the segments to features.
    """
    sorted_columns = np.sort(np.asfortranarray(rows), axis=0).T
    value_counts = 1 + np.count_nonzero(np.diff(sorted_columns, axis=1), axis=1)
    curved_columns = max(int(np.count_nonzero(value_counts > 2)), 1)
    segments = int(np.clip(room // curved_columns, 1, tuning.MOST_SEGMENTS))

    columns: list[int] = []
    lows: list[float] = []
    highs: list[float] = []
    roots = []
    for column in np.flatnonzero(value_counts > 1).tolist():
        ascending = sorted_columns[column].astype(np.float64)
        is_flag = value_counts[column] == 2
        knots = _knots(ascending, 1 if is_flag else segments)
        columns += [column] * (len(knots) - 1)
        lows.extend(knots[:-1])
        highs.extend(knots[1:])
        roots.append(np.array([[tuning.FLAG_SLOPE_SCALE]]) if is_flag else _slope_prior(knots, ascending))
    splines = Splines(np.array(columns, np.int64), np.array(lows, np.float32), np.array(highs, np.float32))
    return splines, block_diag(*roots) if roots else np.zeros((0, 0))


def _knots(ascending: np.ndarray, segments: int) -> np.ndarray:
    """The means of equal stretches of the sorted values, between the means of the least and of the greatest."""
    step = tuning.KNOT_STEP  # until the last line, knots are whole numbers of steps
    outer_rows = max(int(tuning.OUTER_KNOT_SHARE * len(ascending)), tuning.OUTER_KNOT_ROWS)
    low = np.floor(ascending[:outer_rows].mean() / step)
    high = np.ceil(ascending[-outer_rows:].mean() / step)

    inner_count = min(segments - 1, len(ascending) // LEAST_ROWS)
    stretches = np.array_split(ascending, inner_count) if inner_count else []
    inner = np.round(np.array([stretch.mean() for stretch in stretches]) / step)
    return step * np.unique([low, *inner.clip(low, high), max(high, low + 1)])


def _slope_prior(knots: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Segments × segments: a root of the prior covariance of the slopes. A curve may bend most where most rows lie."""
    # A knot's place, from 0 to 1, lies halfway between its rank among the rows and its rank among the knots.
    rows_below = np.searchsorted(ascending, knots, "left")
    rows_up_to = np.searchsorted(ascending, knots, "right")
    ranks = (rows_below + rows_up_to) / (2 * len(ascending))
    places = (ranks + np.linspace(0, 1, len(knots))) / 2

    distances = np.abs(places[:, None] - places) / tuning.BEND_WIDTH
    smooth = tuning.SMOOTH_VARIANCE * np.exp(-np.square(distances) / 2)
    rough = tuning.ROUGH_VARIANCE * np.exp(-distances)
    height_covariance = smooth + rough

    # A slope is the difference of two heights, over the segment's length.
    lengths = np.diff(knots)
    rise_covariance = np.diff(np.diff(height_covariance, axis=0), axis=1)
    return np.linalg.cholesky(tuning.STRAIGHT_VARIANCE + rise_covariance / np.outer(lengths, lengths))
