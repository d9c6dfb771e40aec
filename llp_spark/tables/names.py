"""Users' column names, whatever characters they hold, to Spark columns."""

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, StructField, StructType

from llp_spark.errors import InputError
from llp_spark.flow.names import PICK_ONE, ColumnPath, as_list, find_path, require_path

Names = str | Sequence[str]  # one column, or several


def quoted(name: str) -> str:
    """A name as SQL spells it, so that dots, spaces and backticks stay part of it."""
    return "`" + name.replace("`", "``") + "`"


def has_column(frame: DataFrame, name: str) -> bool:
    return find_path(name, partial(_names_under, _schema(frame))) is not None


def column(frame: DataFrame, name: str, remedy: str = PICK_ONE) -> tuple[Column, DataType]:
    """The column called `name` or, if there is none, the nested field at that dotted path; and its type."""
    fields = _required_fields(frame, name, remedy)
    return F.col(".".join(quoted(field.name) for field in fields)), fields[-1].dataType


def field_of(frame: DataFrame, name: str, remedy: str = PICK_ONE) -> StructField:
    return _required_fields(frame, name, remedy)[-1]


def as_names(names: Names | None) -> list[str]:
    return [str(name) for name in as_list(names)]


def _required_fields(frame: DataFrame, name: str, remedy: str) -> list[StructField]:
    schema = _schema(frame)
    return _fields_along(schema, require_path(name, partial(_names_under, schema), remedy))


def _schema(frame: DataFrame) -> StructType:
    if not isinstance(frame, DataFrame):
        raise InputError(
            f"The rows must be a Spark DataFrame, not a {type(frame).__module__.split('.')[0]} "
            f"{type(frame).__name__}. Convert them with spark.createDataFrame(rows), or use llp_spark.fit and "
            "llp_spark.load, which need no Spark."
        )
    return frame.schema


def _fields_along(schema: StructType, path: ColumnPath) -> list[StructField]:
    fields = []
    kind: DataType = schema
    for position in path:
        assert isinstance(kind, StructType)
        fields.append(kind[position])
        kind = fields[-1].dataType
    return fields


def _names_under(schema: StructType, path: ColumnPath) -> list[str]:
    kind = _fields_along(schema, path)[-1].dataType if path else schema
    return kind.names if isinstance(kind, StructType) else []
