"""Users' feature columns, given fixed names and plain types at the door."""

from collections.abc import Sequence

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.errors import InputError, quote_some
from llp_spark.features.columns import FLAGS, INDICES, LOCAL_TIMES, PACKED_NUMBERS, SIZE, ZONED_TIMES, Feature, Kind
from llp_spark.features.numerals import NumberForm
from llp_spark.grammar.numbers import units_clash
from llp_spark.tables.csv.types import form_of
from llp_spark.tables.key_columns import MOMENTS, bag_key
from llp_spark.tables.names import column, field_of

_NUMBERS = (T.NumericType, T.BooleanType, T.NullType)
_STRINGS = (T.StringType, T.CharType, T.VarcharType)
_PACKED_FROM = 8  # Spark spends more per Arrow column and row than per element of an array
_DESCRIPTIONS = {"number": "numbers", "string": "strings", "text": "strings", "vector": "vectors"}
_HELD = {  # Saved format: these are the values of `Feature.held`
    T.BooleanType: FLAGS,
    T.IntegralType: "whole amounts",
    T.DateType: "dates",
    T.TimestampNTZType: LOCAL_TIMES,
    T.TimestampType: ZONED_TIMES,
}
DRIFT_REMEDY = "To score the rows as they are, add --allow-drift (in Python, model.setParams(allowDrift=True))."


def describe_features(
    frame: DataFrame, names: Sequence[str], text: Sequence[str] = (), codes: Sequence[str] = ()
) -> list[Feature]:
    """What kind of feature each named column is. Columns named only in `text` or `codes` are features too."""
    if both := set(text) & set(codes):
        raise InputError(f"{quote_some(sorted(both))} is in --text-cols and in --category-cols. Take it out of one.")
    features = []
    for name in dict.fromkeys([*names, *text, *codes]):
        field = field_of(frame, name, "List the features with --feature-cols (featuresCol in Python).")
        kind = _kind(name, field.dataType)
        if name in text and kind != "string":
            raise InputError(f'Column "{name}" holds {_DESCRIPTIONS[kind]}, not text. Take it out of --text-cols.')
        if name in codes and kind == "vector":
            raise InputError(f'Column "{name}" holds vectors, not categories. Take it out of --category-cols.')
        if kind == "number" and name not in codes:
            is_time = isinstance(field.dataType, MOMENTS)
            features.append(Feature(name, kind, is_time, _held(field.dataType), form=form_of(field)))
        else:
            kind = "text" if name in text else "string" if name in codes else kind
            features.append(Feature(name, kind, is_time=False, is_code=name in codes))
    if not features:
        raise InputError("No feature column is named. List them with --feature-cols.")
    return features


def check_meanings(frame: DataFrame, features: Sequence[Feature], remedy: str = "") -> None:
    """Refuse number columns whose type or unit shows that they mean something else now. It reads no row."""
    for feature in (feature for feature in features if feature.held):
        data_type = _checked(frame, feature)[1]
        if isinstance(data_type, T.NullType):
            continue
        had, has = feature.held, _held(data_type)
        was, now = (
            form if isinstance(form, NumberForm) else NumberForm()
            for form in (feature.form, form_of(field_of(frame, feature.name)))
        )
        is_new_flag = has == FLAGS != had and not (feature.profile and feature.profile.is_flag)
        if units_clash(was.unit, now.unit):
            had, has = (f"numbers in {form.unit}" if form.unit else "numbers with no unit" for form in (was, now))
        elif not is_new_flag and {had, has} != {LOCAL_TIMES, ZONED_TIMES}:
            continue
        raise InputError(
            f'Feature column "{feature.name}" held {had} when the model was fitted, but here it holds {has} '
            f"({data_type.simpleString()}). Give it as it was then, or fit again. {remedy}".strip()
        )


def feature_inputs(frame: DataFrame, features: Sequence[Feature]) -> dict[str, Column]:
    """The features under the names and in the types that `read_columns` expects."""
    inputs: dict[str, Column] = {}
    for position, feature in enumerate(features):
        values, data_type = _checked(frame, feature)
        parts = _vector_parts(values) if isinstance(data_type, VectorUDT) else {"": _plain(feature, values, data_type)}
        inputs |= {f"x{position}{suffix}": part for suffix, part in parts.items()}
    numbers = [f"x{position}" for position, feature in enumerate(features) if feature.kind == "number"]
    if len(numbers) >= _PACKED_FROM:
        inputs[PACKED_NUMBERS] = F.array(*map(inputs.pop, numbers))
    return inputs


def number_input(frame: DataFrame, name: str, role: str) -> Column:
    values, data_type = column(frame, name)
    if not isinstance(data_type, T.NumericType):
        raise InputError(f'The {role} column "{name}" is {data_type.simpleString()}. Cast it to a number.')
    return values.cast("double")


def select_inputs(frame: DataFrame, inputs: dict[str, Column]) -> DataFrame:
    return frame.select(*(values.alias(name) for name, values in inputs.items()))


def check_outputs_are_new(frame: DataFrame, outputs: Sequence[str]) -> None:
    taken = {name.lower() for name in frame.columns}
    if clashes := [name for name in outputs if name.lower() in taken]:
        raise InputError(
            f"The data already have {quote_some(clashes)}, which scoring adds. Give the new columns a --prefix "
            "(in Python, `outputPrefix`), or rename the old ones."
        )


def _held(data_type: T.DataType) -> str:
    return next((words for kind, words in _HELD.items() if isinstance(data_type, kind)), "numbers")


def _kind(name: str, data_type: T.DataType) -> Kind:
    if isinstance(data_type, _NUMBERS + MOMENTS):
        return "number"
    if isinstance(data_type, _STRINGS):
        return "string"
    if isinstance(data_type, VectorUDT) or (
        isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, _NUMBERS)
    ):
        return "vector"
    raise InputError(
        f'Feature column "{name}" is {data_type.simpleString()}. Features are numbers, booleans, dates, strings, '
        "arrays of numbers or MLlib vectors: convert it, name its fields one by one, or take it out of "
        "--feature-cols."
    )


def _checked(frame: DataFrame, feature: Feature) -> tuple[Column, T.DataType]:
    values, data_type = column(frame, feature.name, "The model was fitted with that feature, so add it.")
    had = "dates or times" if feature.is_time else _DESCRIPTIONS[feature.kind]
    is_time = isinstance(data_type, MOMENTS) and feature.is_time is not None
    has = "dates or times" if is_time else _DESCRIPTIONS[_kind(feature.name, data_type)]
    is_any_code = feature.is_code and has != _DESCRIPTIONS["vector"]
    if has != had and not is_any_code and not isinstance(data_type, T.NullType):
        remedy = "Write them as 2026-03-01 or 2026-03-01 14:30, or cast it" if feature.is_time else "Cast it"
        raise InputError(
            f'Feature column "{feature.name}" held {had} when the model was fitted, but here '
            f"it is {data_type.simpleString()}. {remedy} to the type it had."
        )
    return values, data_type


def _vector_parts(vector: Column) -> dict[str, Column]:
    """Columns of their own, because Spark measures a struct anew for every row that it writes to Arrow."""
    parts = F.unwrap_udt(vector)
    # A dense vector's indices are null, and Spark writes a run of null lists in quadratic time.
    indices = F.coalesce(parts["indices"], F.array().cast("array<int>"))
    return {"": parts["values"], INDICES: indices, SIZE: F.when(parts["type"] == 0, parts["size"]).otherwise(-1)}


def _plain(feature: Feature, values: Column, data_type: T.DataType) -> Column:
    if feature.kind == "vector":
        is_float = isinstance(data_type, T.ArrayType) and isinstance(data_type.elementType, T.FloatType)
        return values if is_float else values.cast("array<double>")
    if feature.is_code and isinstance(data_type, T.NumericType):
        return bag_key([values], [data_type])  # 7.0 is 7
    if feature.kind != "number":
        return values.cast("string")
    if isinstance(data_type, T.TimestampType):
        return F.unix_micros(values) / 86_400e6  # days, like a date, in any time zone
    if isinstance(data_type, MOMENTS):
        epoch = F.lit("1970-01-01").cast("timestamp_ntz")
        return F.timestamp_diff("SECOND", epoch, values.cast("timestamp_ntz")) / 86_400.0
    # Floats cross to Python as they are. Whole numbers would not: beside floats in an array they lose digits.
    return values if isinstance(data_type, T.DoubleType | T.FloatType) else values.cast("double")
