"""Users' grouping and weight columns, given fixed names at the door."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.engine.inputs.features import number_input
from llp_spark.engine.proportions.group_sums import WEIGHT
from llp_spark.errors import InputError
from llp_spark.tables.names import column


def group_columns(frame: DataFrame, names: Sequence[str]) -> list[Column]:
    columns = []
    for name in names:
        values, kind = column(frame, name)
        if not isinstance(kind, T.AtomicType) or isinstance(kind, T.VariantType):
            raise InputError(
                f'Column "{name}" is {kind.simpleString()}, which cannot name a group. Use text, numbers or dates.'
            )
        columns.append(values)
    return columns


def group_hash(columns: Sequence[Column]) -> Column:
    """One number for each combination of values. Null is a value like any other."""
    return F.xxhash64(F.lit(0), *columns, *(values.isNull() for values in columns))


def weight_input(frame: DataFrame, name: str | None) -> dict[str, Column]:
    if name is None:
        return {}
    weights = number_input(frame, name, "weight")
    usable = F.coalesce((weights >= 0) & (weights < float("inf")), F.lit(False))
    if bad := frame.where(~usable).select(weights).limit(1).collect():
        raise InputError(f'The weight column "{name}" holds {bad[0][0]}. Weights are finite numbers, zero or more.')
    return {WEIGHT: weights}
