"""Noticing features that cannot be the ones that were fitted.

A subgroup of the population must pass, and so must its later rows. So each check asks for more than a shift.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import quote_some
from llp_spark.features import tuning
from llp_spark.features.drift.profile import FeatureValues, values_by_feature
from llp_spark.features.encoders.encoder import Encoder
from llp_spark.features.raw.columns import Columns, Fault, Profile, Strings
from llp_spark.features.raw.privacy import LEAST_ROWS
from llp_spark.grammar.dates import DAY_FIRST, MONTH_FIRST, SpeltDates, scan_dates
from llp_spark.grammar.patterns import matches

# The ranges in which a number may tell the time.
_CALENDARS = (
    (1900, 2200),  # 2026
    (1900e2, 2200e2),  # 202603
    (1900e4, 2200e4),  # 20260301
    (1e9, 4e9),  # seconds since 1970
    (1e12, 4e12),  # milliseconds since 1970
)
_YEAR_OR_PART = r"(?:19|20)\d\d(?:[- ]?[wqh]?\d\d?)?"  # 2026, 2026-W09, 2026Q1
_UNUSABLE = {"infinite": "is infinite", "null": "is null", "length": "has another length than at the fit"}
_SHOWN_VALUES = 3
_SHOWN_CHARACTERS = 40
_SHOWN_QUANTILES = (0.05, 0.95)


class _Finding(NamedTuple):
    """What is wrong with a feature, as the rest of a sentence, and in which of its numbers."""

    complaint: str
    cell: int = 0


def find_drift(encoder: Encoder, columns: Columns, faults: Sequence[Fault]) -> list[str]:
    """For each feature of these rows that cannot be the fitted one, a sentence that shows both sides.

    `columns` and `faults` are what `read_columns` gives.
    """
    sentences = []
    is_usable = np.ones(len(columns), bool)
    for fault in faults:
        if fault.problem not in _UNUSABLE:
            continue
        is_usable &= ~fault.rows
        share = fault.rows.mean()
        if len(columns) >= tuning.LEAST_DRIFT_ROWS and share >= tuning.NEARLY_ALL:
            sentences.append(f'Feature column "{fault.feature}" {_UNUSABLE[fault.problem]} in {share:.0%} of the rows.')
    if not is_usable.any():
        return sentences

    for values in values_by_feature(encoder, columns.take(np.flatnonzero(is_usable))):
        profile = values.feature.profile
        if profile is not None and (finding := _first_finding(values, profile)):
            sentences.append(_sentence(values, profile, finding))
    return sentences


def _first_finding(values: FeatureValues, profile: Profile) -> _Finding | None:
    finding = _misspelt(values)
    if finding or len(values.numbers) < tuning.LEAST_DRIFT_ROWS:
        return finding
    return _missing(values, profile) or _unknown(values, profile) or _outside(values, profile)


def _misspelt(values: FeatureValues) -> _Finding | None:
    """Numbers or dates in another form. Such cells cannot be scored, so they count in a batch of any size."""
    if values.strings is None or values.feature.form is None:
        return None
    is_misspelt = values.strings.misspelt_rows(values.feature.form)
    if is_misspelt.mean() < tuning.MISSPELT_SHARE:
        return None
    examples = _commonest(values.strings, is_misspelt)
    return _Finding(f"has cells such as {examples}, whose unit, decimal mark, order or time zone is new or unclear")


def _missing(values: FeatureValues, profile: Profile) -> _Finding | None:
    """Gaps nearly everywhere, where the fit had few."""
    shares = values.missing.mean(axis=0)
    cells = np.flatnonzero((shares >= tuning.NEARLY_ALL) & ~profile.often_missing)
    if not len(cells):
        return None
    complaint = f"is missing in {shares[cells[0]]:.0%} of the rows"
    if values.strings is not None and values.feature.form:
        complaint += f", with cells such as {_commonest(values.strings, values.missing[:, 0])}"
    return _Finding(complaint, int(cells[0]))


def _unknown(values: FeatureValues, profile: Profile) -> _Finding | None:
    """Categories or words that are nearly all new, where the fit knew most of its own."""
    if values.strings is None or profile.often_unknown:
        return None
    is_unknown = values.unknown()
    filled_rows = np.count_nonzero(~values.missing)
    if filled_rows < tuning.LEAST_DRIFT_ROWS or is_unknown.sum() < tuning.NEARLY_ALL * filled_rows:
        return None
    if _are_other_days(values.strings.take(np.flatnonzero(is_unknown)).values, values.levels):
        return None
    examples = _commonest(values.strings, is_unknown)
    return _Finding(f"has values that the model does not know in {is_unknown.mean():.0%} of the rows: {examples}")


def _are_other_days(new_values: pa.Array, levels: tuple[str, ...]) -> bool:
    """A few dates are fitted as categories. New ones are no drift, unless they are the old ones spelt anew."""
    old_values = pa.array(filter(None, levels), pa.string())
    old_dates = scan_dates(old_values)
    new_dates = scan_dates(new_values)
    for order in (DAY_FIRST, MONTH_FIRST):
        if np.isin(new_dates.days(order), old_dates.days(order)).any():
            return False
    return _mostly_tell_time(old_values, old_dates) and _mostly_tell_time(new_values, new_dates)


def _mostly_tell_time(text: pa.Array, dates: SpeltDates) -> bool:
    return _are_most(dates.is_date | matches(text, _YEAR_OR_PART))


def _are_most(mask: np.ndarray) -> bool:
    return bool(2 * mask.sum() > len(mask))


def _outside(values: FeatureValues, profile: Profile) -> _Finding | None:
    """Numbers that are mostly unusual, and of which more lie outside the fitted range than a subgroup's could."""
    for cell, column in enumerate(values.numbers.T):
        numbers = column[~np.isnan(column)]
        if len(numbers) < tuning.LEAST_DRIFT_ROWS:
            continue
        if values.is_time:
            least, most = profile.low[cell] - tuning.EARLIER_DAYS, np.inf
        elif profile.is_flag:
            least, most = 0, 1
        else:
            least, most = _plausible_range(numbers, profile.low[cell], profile.high[cell])
        share_outside = np.mean((numbers < least) | (numbers > most))
        is_unusual = (numbers < profile.usual_low[cell]) | (numbers > profile.usual_high[cell])
        if _are_most(is_unusual) and share_outside > _allowed_share_outside(profile):
            span = _span(np.quantile(numbers, _SHOWN_QUANTILES, method="nearest"), values.is_time)
            complaint = f"is outside its range in {share_outside:.0%} of the rows, with values from about {span}"
            return _Finding(complaint, cell)
    return None


def _allowed_share_outside(profile: Profile) -> float:
    """The share of a subgroup that can lie outside the range: it may hold all of the fit's rows beyond one end.

    The share must be this small because a heavy tail has a wide range, and most values stay inside it when their unit
    changes.
    """
    subgroup_rows = tuning.LEAST_SUBGROUP * profile.rows
    return float(np.clip(LEAST_ROWS / subgroup_rows, *tuning.OUTSIDE_SHARES))


def _plausible_range(numbers: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The fitted range with a margin, and with room for numbers that tell the time to run on."""
    margin = tuning.RANGE_MARGIN * (high - low)
    least = low - margin
    most = high + margin
    for start, end in _CALENDARS:
        if start <= low and high <= end:
            return min(least, start), max(most, end)
    return least, np.inf if _counts_on(numbers, low, high) else most


def _counts_on(numbers: np.ndarray, low: float, high: float) -> bool:
    """Whether these are a counter's next values: the fit saw weeks 1 to 8, and these are 9 to 12."""
    run = max(high - low, tuning.LEAST_COUNTER_RUN) + 1
    starts_at_the_end = high <= numbers.min() <= high + run
    are_whole = not (numbers % 1).any()
    return bool(starts_at_the_end and np.ptp(numbers) <= run and are_whole)


def _sentence(values: FeatureValues, profile: Profile, finding: _Finding) -> str:
    place = f'"{values.feature.name}"'
    if values.feature.kind == "vector":
        place += f", at position {finding.cell},"
    return f"Feature column {place} {finding.complaint}. At the fit it held {_fitted(values, profile, finding.cell)}."


def _fitted(values: FeatureValues, profile: Profile, cell: int) -> str:
    """What the fit saw, in words."""
    has_numbers = len(profile.low) > 0
    if not has_numbers and values.levels:
        return f"values such as {quote_some(values.levels, limit=_SHOWN_VALUES)}"
    if not has_numbers:
        return "other words or codes"
    kind = str(values.feature.form or "values")
    if np.isnan(profile.low[cell]):
        return kind
    return f"{kind} from about {_span([profile.low[cell], profile.high[cell]], values.is_time)}"


def _span(ends: Iterable[float], is_time: bool) -> str:
    low, high = ends
    if is_time:
        return f"{np.datetime64(int(low), 'D')} to {np.datetime64(int(high), 'D')}"
    return f"{low:,.8g} to {high:,.8g}"


def _commonest(strings: Strings, mask: np.ndarray) -> str:
    """The commonest values of the rows that `mask` marks among the first ones, quoted."""
    counts = strings.counts(mask)
    shown = min(_SHOWN_VALUES, np.count_nonzero(counts))
    commonest = strings.values.take(np.argsort(-counts, kind="stable")[:shown])
    return quote_some(pc.utf8_slice_codeunits(commonest, 0, _SHOWN_CHARACTERS).to_pylist())
