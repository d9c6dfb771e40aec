"""What kind of feature a column is, and whether it still means what it did at the fit. No row is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llp_spark.errors import InputError, quote_some
from llp_spark.features.raw.columns import FLAGS, LOCAL_TIMES, ZONED_TIMES, Feature, Kind
from llp_spark.features.raw.numerals import Form, NumberForm
from llp_spark.grammar.numbers import units_clash

# What a column may hold. Saved format: these five, FLAGS and the two kinds of times are the values of `Feature.held`.
NUMBERS = "numbers"
WHOLE_NUMBERS = "whole amounts"
DATES = "dates"
STRINGS = "strings"
SHORT_NUMBERS = "32-bit numbers"  # only of a category, since it decides how a value is spelt
VECTORS = "vectors"
ONLY_NULLS = "only nulls"
UNUSABLE = "something else"

MOMENTS = (DATES, LOCAL_TIMES, ZONED_TIMES)
SECONDS_PER_DAY = 86_400.0  # dates and times become days since 1970
MICROSECONDS_PER_SECOND = 10**6
MICROSECONDS_PER_DAY = SECONDS_PER_DAY * MICROSECONDS_PER_SECOND
WAS_FITTED = "The model was fitted with that feature, so add it."
_DESCRIPTIONS = {"number": NUMBERS, "string": STRINGS, "text": STRINGS, "vector": VECTORS}
_DATES_OR_TIMES = "dates or times"


@dataclass(frozen=True)
class FeatureType:
    """A column's type in any engine.

    holds: one of the names above. shown: the type as the engine spells it, for messages.
    form: how its numbers were written, if they were read from text that a cast does not read.
    is_float32: whether it holds fractions in 32 bits.
    """

    holds: str
    shown: str
    form: NumberForm | None = None
    is_float32: bool = False


TypeOf = Callable[[str, str], FeatureType]  # from a column's name, and the remedy to offer if there is no such column


def features_named(
    type_of: TypeOf, names: Sequence[str], text: Sequence[str] = (), codes: Sequence[str] = ()
) -> list[Feature]:
    """What kind of feature each named column is. Columns named only in `text` or `codes` are features too."""
    if both := set(text) & set(codes):
        raise InputError(f"{quote_some(sorted(both))} is in --text-cols and in --category-cols. Take it out of one.")
    remedy = "List the features with --feature-cols (featuresCol in Python)."
    features = [
        _feature(name, type_of(name, remedy), is_text=name in text, is_code=name in codes)
        for name in dict.fromkeys([*names, *text, *codes])
    ]
    if not features:
        raise InputError("No feature column is named. List them with --feature-cols.")
    return features


def _feature(name: str, column: FeatureType, is_text: bool, is_code: bool) -> Feature:
    kind = _kind(name, column)
    if is_text:
        if kind != "string":
            raise InputError(f'Column "{name}" holds {_DESCRIPTIONS[kind]}, not text. Take it out of --text-cols.')
        return Feature(name, "text", is_time=False)
    if is_code:
        if kind == "vector":
            raise InputError(f'Column "{name}" holds vectors, not categories. Take it out of --category-cols.')
        holds = STRINGS if column.holds == ONLY_NULLS else column.holds
        return Feature(name, "string", is_time=False, held=SHORT_NUMBERS if column.is_float32 else holds, is_code=True)
    if kind == "number":
        held = NUMBERS if column.holds == ONLY_NULLS else column.holds
        return Feature(name, kind, is_time=held in MOMENTS, held=held, form=column.form)
    return Feature(name, kind, is_time=False)


def _kind(name: str, column: FeatureType) -> Kind:
    if column.holds == UNUSABLE:
        raise InputError(
            f'Feature column "{name}" is {column.shown}. Features are numbers, booleans, dates, strings, '
            "arrays of numbers or MLlib vectors: convert it, name its fields one by one, or take it out of "
            "--feature-cols."
        )
    if column.holds == STRINGS:
        return "string"
    return "vector" if column.holds == VECTORS else "number"


def check_type(feature: Feature, column: FeatureType) -> None:
    """Refuse a column that the model cannot read as this feature."""
    had = _DATES_OR_TIMES if feature.is_time else _DESCRIPTIONS[feature.kind]
    knows_times = feature.is_time is not None  # a model of format 1 takes them for numbers
    has = _DATES_OR_TIMES if column.holds in MOMENTS and knows_times else _DESCRIPTIONS[_kind(feature.name, column)]
    if has == had or column.holds == ONLY_NULLS or (feature.is_code and has != VECTORS):
        return
    if feature.held and (feature.is_code or feature.held == FLAGS):  # which says it better
        had = feature.held
    remedy = "Write them as 2026-03-01 or 2026-03-01 14:30, or cast it" if feature.is_time else "Cast it"
    raise InputError(
        f'Feature column "{feature.name}" held {had} when the model was fitted, but here '
        f"it is {column.shown}. {remedy} to the type it had."
    )


def check_meaning(feature: Feature, column: FeatureType, remedy: str = "") -> None:
    """Refuse a column that can be read, but whose type or unit shows that it means something else now."""
    if feature.held is None or column.holds == ONLY_NULLS:
        return
    old_unit = _unit(feature.form)
    new_unit = _unit(column.form)
    if not feature.is_code and units_clash(old_unit, new_unit):
        had = _numbers_in(old_unit)
        has = _numbers_in(new_unit)
    elif _respells_codes(feature, column) or _changes_numbers(feature, column):
        had = feature.held
        has = column.holds
    else:
        return
    raise InputError(
        f'Feature column "{feature.name}" held {had} when the model was fitted, but here it holds {has} '
        f"({column.shown}). Give it as it was then, or fit again. {remedy}".strip()
    )


def _changes_numbers(feature: Feature, column: FeatureType) -> bool:
    held_zeros_and_ones = feature.held == FLAGS or (feature.profile is not None and feature.profile.is_flag)
    became_flags = column.holds == FLAGS and not held_zeros_and_ones
    gained_or_lost_zone = {feature.held, column.holds} == {LOCAL_TIMES, ZONED_TIMES}
    return not feature.is_code and (became_flags or gained_or_lost_zone)


def _respells_codes(feature: Feature, column: FeatureType) -> bool:
    """Text can spell any code, and all numbers spell 7 alike. But 1 is not true, and a date is not its midnight."""
    types = {feature.held, column.holds}
    are_numbers = types <= {NUMBERS, WHOLE_NUMBERS, SHORT_NUMBERS}
    return feature.is_code and len(types) > 1 and STRINGS not in types and not are_numbers


def _unit(form: Form | None) -> str:
    return form.unit if isinstance(form, NumberForm) else ""


def _numbers_in(unit: str) -> str:
    return f"numbers in {unit}" if unit else "numbers with no unit"


def check_is_number(name: str, column: FeatureType, role: str) -> None:
    """`role` says what the column is for, such as "weight"."""
    if column.holds not in (NUMBERS, WHOLE_NUMBERS):
        raise InputError(f'The {role} column "{name}" is {column.shown}. Cast it to a number.')
