"""The scoring pass: one scalar UDF that sees only the columns it needs, so the others never enter Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DataType, StructType

from llp_spark.engine.passes.closures import check_fits_in_plan
from llp_spark.engine.passes.worker import one_thread


def score_column(
    frame: DataFrame, inputs: Mapping[str, Column], score: Callable[[pa.RecordBatch], pa.Array], result: DataType
) -> Column:
    """The column that `score` computes from batches of `inputs`, one value per row."""
    check_fits_in_plan(frame, score)
    names = list(inputs)
    if hasattr(F, "arrow_udf"):  # Spark 4.1 and later

        def score_arrays(batches: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            with one_thread():
                for arrays in batches:
                    yield score(pa.RecordBatch.from_arrays(list(arrays) if len(names) > 1 else [arrays], names))

        return F.arrow_udf(score_arrays, result)(*inputs.values())  # type: ignore[call-overload]

    named = [column.alias(name) for name, column in inputs.items()]
    schema = to_arrow_schema(frame.select(*named).schema)

    def score_frames(frames: Iterator[Any]) -> Iterator[Any]:
        with one_thread():
            for rows in frames:
                scored = score(pa.RecordBatch.from_pandas(rows, schema, preserve_index=False))
                yield (
                    pa.RecordBatch.from_struct_array(scored) if isinstance(result, StructType) else scored
                ).to_pandas()

    score_frames.__annotations__ = _pandas_hints(isinstance(result, StructType))
    return F.pandas_udf(score_frames, result)(F.struct(*named))  # type: ignore[call-overload]


def row_by_row(frame: DataFrame, read: Column) -> DataFrame:
    """The same rows, ready for a `score_column`. `read` is any column that it reads.

    Spark 4.2 hands a scan's batches straight to a UDF, on a path that fails if the table has a vector column and
    converts each row twice more if not. A filter that is always true keeps it off that path.
    """
    return frame.where(F.hash(read.isNull()) != 0)


def _pandas_hints(returns_struct: bool) -> dict[str, Any]:
    """Spark reads a pandas UDF's kind from its annotations. Only Spark 4.0 needs pandas, so it is imported late."""
    import pandas as pd

    return {
        "frames": Iterator[pd.DataFrame],
        "return": Iterator[pd.DataFrame] if returns_struct else Iterator[pd.Series],
    }


def look_up(values: Sequence[str], index: Column) -> Column:
    """`values[index]`, as text whatever it contains, and null for a null index."""
    return F.get(F.array(*map(F.lit, values)), index)
