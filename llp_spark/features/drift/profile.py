"""What a model remembers of a feature's values, so that it can notice other ones. It holds nothing of a single row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from llp_spark.features import tuning
from llp_spark.features.encoders.encoder import Category, Encoder, Text
from llp_spark.features.encoders.scaling import GREATEST_SIZE, LEAST_SIZE, Scaler
from llp_spark.features.raw.columns import Columns, Feature, Profile, Strings
from llp_spark.features.raw.numerals import DateForm
from llp_spark.features.raw.privacy import LEAST_ROWS
from llp_spark.features.raw.vectors import as_dense

_LOOKED_UP_ROWS = 2000  # enough to tell the share of unknown values, which takes encoding them
_LEAST_RANGE_VALUES = 3 * LEAST_ROWS  # five beyond each end of a range, and five between them
_EXACT_DECIMALS = 6  # so that 0.29 / 0.01 counts as 29, and not as 28.999…


@dataclass(frozen=True)
class FeatureValues:
    """One feature in some rows, as the model reads it.

    numbers: rows × its numbers, with NaN for a missing one. Categories, text and sparse vectors have no numbers.
    strings, encoding: its cells and what encodes them, if it is a string column.
    """

    feature: Feature
    numbers: np.ndarray
    strings: Strings | None = None
    encoding: Category | Text | None = None

    @property
    def is_time(self) -> bool:
        return bool(self.feature.is_time) or isinstance(self.feature.form, DateForm)

    @property
    def levels(self) -> tuple[str, ...]:
        """The values that the model knows by name."""
        return self.encoding.levels if isinstance(self.encoding, Category) else ()

    @property
    def missing(self) -> np.ndarray:
        """Rows × its numbers, or rows × 1 for a category or a text: which cells are empty."""
        if self.strings is None or self.feature.form:
            return np.isnan(self.numbers)
        is_empty = pc.equal(self.strings.values, "").to_numpy(zero_copy_only=False)
        return is_empty[self.strings.codes, None]

    def unknown(self) -> np.ndarray:
        """Which of the first rows have a category or words of which the model keeps nothing."""
        rows = np.arange(min(len(self.numbers), _LOOKED_UP_ROWS))
        if self.strings is None or self.encoding is None or self.feature.form:
            return np.zeros(len(rows), bool)
        return ~self.encoding.knows(self.strings.take(rows)) & ~self.missing[rows, 0]


def values_by_feature(encoder: Encoder, columns: Columns) -> Iterator[FeatureValues]:
    no_numbers = np.zeros((len(columns), 0))
    for feature, encoding, values in encoder.by_feature(columns):
        if isinstance(values, Strings):
            numbers = values.read_as(feature.form).values[values.codes, None] if feature.form else no_numbers
            yield FeatureValues(feature, numbers, values, encoding)
        elif isinstance(encoding, Scaler):
            yield FeatureValues(feature, as_dense(values))
        else:
            yield FeatureValues(feature, no_numbers)


def with_profiles(encoder: Encoder, different_rows: Columns) -> Encoder:
    """The encoder, with each feature's profile in these rows, among which there are no copies."""
    features = [replace(own.feature, profile=_fit_profile(own)) for own in values_by_feature(encoder, different_rows)]
    return replace(encoder, features=tuple(features))


def _fit_profile(values: FeatureValues) -> Profile:
    present = [column[~np.isnan(column)] for column in values.numbers.T]
    ranges = np.array([_ranges(column) for column in present]).reshape(-1, 4)
    low, high, usual_low, usual_high = ranges.T.copy()
    is_flag = len(present) == 1 and len(present[0]) > 0 and bool(np.isin(present[0], (0, 1)).all())
    return Profile(
        rows=len(values.numbers),
        low=low,
        high=high,
        usual_low=usual_low,
        usual_high=usual_high,
        often_missing=values.missing.mean(axis=0) >= tuning.OFTEN,
        often_unknown=bool(values.unknown().mean() >= tuning.OFTEN),
        is_flag=is_flag,
    )


def _ranges(values: np.ndarray) -> tuple[float, float, float, float]:
    """The two ends of the whole range, and those of the usual one."""
    if len(values) < _LEAST_RANGE_VALUES:
        return np.nan, np.nan, np.nan, np.nan
    ascending = np.sort(values)
    unusual_rows = max(int(tuning.UNUSUAL_SHARE * len(values)), LEAST_ROWS)
    return *_round_range(ascending, LEAST_ROWS), *_round_range(ascending, unusual_rows)


def _round_range(ascending: np.ndarray, beyond: int) -> tuple[float, float]:
    """Round ends, each of which `beyond` values reach or pass."""
    low, high = ascending[[beyond - 1, -beyond]].clip(-GREATEST_SIZE, GREATEST_SIZE)
    if low == high:
        return low, high
    span = high - low
    return -_round_down(-low, span), _round_down(high, span)


def _round_down(value: float, span: float) -> float:
    """Round to the leading digits of the span, or of the value if that is smaller."""
    size = max(min(abs(value), span), LEAST_SIZE)
    step = 10 ** (np.floor(np.log10(size)) + 1 - tuning.RANGE_DIGITS)
    return np.floor(np.round(value / step, _EXACT_DECIMALS)) * step
