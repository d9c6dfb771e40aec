"""A look at a few rows of a batch before it is scored."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from llp_spark.engine.inputs.features import DRIFT_REMEDY, feature_inputs, select_inputs
from llp_spark.errors import InputError
from llp_spark.features.columns import Columns, Fault, read_columns
from llp_spark.features.drift import find_drift
from llp_spark.features.encoder import Category, Encoder, Numerals, Text
from llp_spark.tables.failures import spark_errors

_ROWS = 500
_TEXT_LENGTH = 1000
_MOST_NAMED = 5


@spark_errors("Cannot read the data")
def check_drift(frame: DataFrame, encoder: Encoder) -> None:
    """Refuse features that cannot be the fitted ones. A stream has no first rows, and older models no profiles."""
    if frame.isStreaming or not any(feature.profile for feature in encoder.features):
        return
    rows = _inputs(frame, encoder)
    first = _first_rows(rows, encoder)
    found = find_drift(encoder, *first) if first else []
    # In a sorted table the first rows are an extreme, so only a draw from all rows can refuse it.
    if first and found and len(first[0]) == _ROWS and (drawn := _first_rows(rows.orderBy(F.rand(0)), encoder)):
        found = find_drift(encoder, *drawn)
    if found:
        more = [f"And so for {len(found) - _MOST_NAMED:,} more columns."] * (len(found) > _MOST_NAMED)
        remedy = f"Give the data as they were at the fit, or fit again. {DRIFT_REMEDY}"
        raise InputError("\n".join([*found[:_MOST_NAMED], *more, remedy]))


def unfamiliar_categories(frame: DataFrame, encoder: Encoder) -> list[str]:
    """The categories of which the first rows have no value that the model knows. Others add nothing."""

    def is_named(part: object) -> bool:
        return (
            isinstance(part, Category) and not isinstance(part, Numerals) and bool(part.levels) and not len(part.kept)
        )

    first = _first_rows(_inputs(frame, encoder), encoder) if any(map(is_named, encoder.strings)) else None
    features = [] if first is None else encoder.by_feature(first[0])
    return [feature.name for feature, part, values in features if is_named(part) and not part.knows(values).any()]


def _inputs(frame: DataFrame, encoder: Encoder) -> DataFrame:
    inputs = feature_inputs(frame, encoder.features)
    for position, (_, part) in enumerate(encoder.parts()):
        if isinstance(part, Text):
            inputs[f"x{position}"] = F.substring(inputs[f"x{position}"], 1, _TEXT_LENGTH)
    return select_inputs(frame, inputs)


def _first_rows(rows: DataFrame, encoder: Encoder) -> tuple[Columns, list[Fault]] | None:
    """`collect` stops at the first partitions, where `toArrow` would open them all."""
    cells = list(zip(*rows.limit(_ROWS).collect(), strict=True))
    if not cells:
        return None
    batch = pa.record_batch([list(column) for column in cells], schema=to_arrow_schema(rows.schema))
    return read_columns(batch, encoder.features, encoder.vector_lengths)
