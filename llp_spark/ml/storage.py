"""A model's folder. A save adds one file and deletes nothing, so no crash can leave a mixture of old and new.

Spark shows a file only once it is whole, so an unfinished save is never seen. The files lie where a Pipeline looks for
a stage's class: on the first line of the text under `metadata`.
"""

import os
import re
import uuid
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from llp_spark.errors import InputError, quote_some
from llp_spark.ml.model_file import damaged, decode, encode
from llp_spark.tables.files import spark_errors
from llp_spark.tables.locations import Location, full_path, is_delta, list_files, literal


def check_can_save(spark: SparkSession, path: Location, overwrite: bool) -> int:
    """Refuse a path that a save would refuse. Returns the number of the latest save there, or 0."""
    with spark_errors(f"Cannot save to {path}"):
        saves, others = _contents(spark, path)
        if not saves and (others or is_delta(spark, full_path(path))):
            raise InputError(
                f"{path} exists and is not a model, so it is never replaced: it holds "
                f"{quote_some(map(os.path.basename, others or ['_delta_log']), limit=3)}. Save to another folder."
            )
    if saves and not overwrite:
        raise InputError(
            f"{path} already holds a model. Add --overwrite to replace it (in Python, write().overwrite().save(path))."
        )
    return saves[-1][0] if saves else 0


def write_document(spark: SparkSession, path: Location, document: Mapping[str, Any], overwrite: bool) -> None:
    lines = encode(document)
    number = check_can_save(spark, path, overwrite) + 1
    folder = f"{full_path(path)}/metadata/save={number:06d}-{uuid.uuid4().hex[:8]}"
    with spark_errors(f"Cannot save to {path}"):
        numbered = spark.createDataFrame(pa.table({"number": range(len(lines)), "line": lines}))
        numbered.repartition(1).sortWithinPartitions("number").select("line").write.text(folder, compression="none")


def read_document(spark: SparkSession, path: Location) -> dict[str, Any]:
    with spark_errors(f"Cannot load the model at {path}"):
        saves, others = _contents(spark, path)
    if not saves:
        stages = [stage[0] for file in others if (stage := re.search(r"stages/[^/]+(?=/metadata/save=)", file))]
        if stages:
            last = os.path.join(path, stages[-1])
            raise InputError(f"{path} holds a Pipeline. Name the folder of its stage: {last}.")
        found = f"it holds {quote_some(map(os.path.basename, others), limit=3)}" if others else "nothing is saved there"
        raise InputError(f"There is no model at {path}: {found}. Give the folder that fit wrote.")
    file = saves[-1][1]
    source = os.path.join(path, *file.split("/")[-3:-1])
    try:
        with spark_errors("it cannot be read"):
            rows = spark.read.format("binaryFile").load(literal(file)).select("content").collect()
    except InputError as error:
        raise damaged(source, str(error).rstrip(".")) from None
    return decode(b"".join(row.content for row in rows), source)


def _contents(spark: SparkSession, path: Location) -> tuple[list[tuple[int, str]], list[str]]:
    """The finished saves with their numbers, oldest first, and all other files."""
    folder = full_path(path)
    save = re.compile(rf".*/{re.escape(os.path.basename(folder))}/metadata/save=(\d+)-\w+/part-[^/]*\.txt")
    matches = {file: save.fullmatch(file) for file in list_files(spark, literal(folder))}
    saves = sorted((int(match[1]), file) for file, match in matches.items() if match)
    return saves, [file for file, match in matches.items() if not match]
