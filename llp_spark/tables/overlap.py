"""Refusing an output that would be written over one of the job's inputs."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from pyspark.sql import SparkSession

from llp_spark.errors import InputError
from llp_spark.tables.locations import Location, describe_table, driver_path, full_path, is_table
from llp_spark.tables.names import quoted


def check_is_no_input(spark: SparkSession, output: str, inputs: Iterable[Location | None]) -> None:
    own = _places(spark, output)
    for name in (os.fspath(given) for given in inputs if given):
        theirs = _places(spark, name)
        if any(_holds(ours, other) or _holds(other, ours) for ours in own for other in theirs):
            raise InputError(
                f"The output {output} is, holds or lies in the input {name}, which a rerun would need unchanged. "
                "Write somewhere else."
            )


def _places(spark: SparkSession, location: str) -> list[str]:
    """A table's name and its storage; for a view, the files that it reads."""
    if not is_table(spark, location):
        return [_canonical(full_path(location))]
    if not spark.catalog.tableExists(location):
        return []
    table = spark.catalog.getTable(location)
    name = "table:" + ".".join(map(quoted, [table.catalog or "", *(table.namespace or []), table.name])).lower()
    stored = describe_table(spark, location).get("Location")
    return [name, *map(_canonical, [stored] if stored else spark.table(location).inputFiles())]


def _canonical(path: str) -> str:
    local = driver_path(path)
    return os.path.realpath(local) if local else re.sub(r"^dbfs:/+", "/", path).rstrip("/")


def _holds(outer: str, inner: str) -> bool:
    """`outer` may be a pattern."""
    path = PurePosixPath(inner)
    return path.is_relative_to(outer) or any(folder.match(outer) for folder in [path, *path.parents])
