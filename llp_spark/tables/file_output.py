"""CSV and Parquet results. Where the driver can rename files, a result appears whole or not at all."""

import csv
import gzip
import io
import os
import re
import shutil
import tempfile
from pathlib import Path

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.tables.locations import driver_path, exists
from llp_spark.tables.names import quoted

# What a spreadsheet would compute: a formula, a function, a link to a program, or arithmetic. Not -1, nor @name.
_FORMULA = r"^(?=\s*(?:=.|[-+@][^\n]*?(?:\w\(|\|[^\n!]*!)|[-+][\w.$]+[*/^&+-](?<![\d.][eE][-+])[\w(]))"
_CSV_OPTIONS: dict[str, str | bool] = {
    "escape": '"',
    "ignoreLeadingWhiteSpace": False,
    "ignoreTrailingWhiteSpace": False,
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


def renamable_path(spark: SparkSession, path: str) -> Path | None:
    """The path on the driver, if Spark means the same place by it: on a Hadoop cluster /data is not the driver's."""
    if (local := driver_path(path)) is None:
        return None
    target = Path(local).resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    try:
        with tempfile.TemporaryDirectory(prefix=".llp-spark-", dir=folder) as probe:
            return target if exists(spark, path.removesuffix(local) + probe) else None
    except OSError:
        return None


def write_files(frame: DataFrame, path: str, target: Path | None) -> None:
    """Write beside `target` and rename; without one, let Spark write a new folder at `path`."""
    is_parquet, is_zipped = path.lower().endswith(".parquet"), path.lower().endswith(".gz")
    if is_parquet:
        writer = frame.write.format("parquet")
    else:
        frame = _as_text(frame)
        writer = frame.write.format("csv").options(header=target is None, **_CSV_OPTIONS)
        writer = writer.option("compression", "gzip" if is_zipped else "none")
    if target is None:
        writer.save(path)
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{target.name}.llp-spark-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent, ignore_cleanup_errors=True) as staging:
        parts = Path(staging, "parts")
        writer.save(("file:" if path.startswith("file:") else "") + str(parts))
        result = parts if is_parquet else _join(parts, frame.columns, is_zipped)
        if target.is_dir() or (target.exists() and is_parquet):
            target.rename(Path(staging, "replaced"))
        os.replace(result, target)
    target.with_name(f".{target.name}.crc").unlink(missing_ok=True)
    for leftover in target.parent.iterdir():  # of runs that were killed
        if leftover.name.startswith(prefix):
            shutil.rmtree(leftover, ignore_errors=True)


def _join(parts: Path, names: list[str], is_zipped: bool) -> Path:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(names)
    whole = parts.with_name("whole")
    with whole.open("wb") as file:
        file.write(gzip.compress(header.getvalue().encode()) if is_zipped else header.getvalue().encode())
        for part in sorted(parts.glob("part-*")):
            with part.open("rb") as content:
                shutil.copyfileobj(content, file)
    return whole


def _as_text(frame: DataFrame) -> DataFrame:
    return frame.select(*(_cell(field).alias(re.sub(_FORMULA, "'", field.name)) for field in frame.schema))


def _cell(field: T.StructField) -> Column:
    values, kind = F.col(quoted(field.name)), field.dataType
    if isinstance(kind, VectorUDT):
        return F.when(values.isNotNull(), F.to_json(vector_to_array(values)))
    if isinstance(kind, T.ArrayType | T.MapType | T.StructType | T.VariantType):
        return F.to_json(values)
    if isinstance(kind, T.BinaryType):
        return F.hex(values)
    if isinstance(kind, T.StringType):
        return F.regexp_replace(values, _FORMULA, "'")
    return values.cast("string") if isinstance(kind, T.NullType) else values
