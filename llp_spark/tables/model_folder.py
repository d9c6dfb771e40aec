"""A model's folder. A save adds one file and deletes no other, so no crash can leave a mixture of old and new.

Spark shows a file only once it is whole, so an unfinished save is never seen. The files lie where a Pipeline looks for
a stage's class: on the first line of the text under `metadata`.
"""

import os
import random
import re
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from llp_spark.errors import InputError, LlpSparkError, MachineError, quote_some
from llp_spark.saving.document import damaged, decode, encode
from llp_spark.tables.failures import UNSHARED_DISK, spark_errors
from llp_spark.tables.locations import Location, check_outside_delta, full_path, is_delta, list_files, literal
from llp_spark.tables.output.overlap import check_is_no_input

_ATTEMPTS = 8


def check_can_save(spark: SparkSession, path: Location, overwrite: bool, inputs: Iterable[Location | None] = ()) -> int:
    """Refuse a path that a save would refuse, or that lies in an input. Returns the latest save's number, or 0."""
    with spark_errors(f"Cannot save to {path}"):
        check_outside_delta(spark, path)
        saves, others = _contents(spark, path)
        if not saves and (others or is_delta(spark, full_path(spark, path))):
            raise InputError(
                f"{path} exists and is not a model, so it is never replaced: it holds "
                f"{quote_some(map(os.path.basename, others or ['_delta_log']), limit=3)}. Save to another folder."
            )
        if not saves:
            check_is_no_input(spark, full_path(spark, path), inputs)
    if saves and not overwrite:
        raise InputError(
            f"{path} already holds a model. Add --overwrite to replace it (in Python, write().overwrite().save(path))."
        )
    return saves[-1][0] if saves else 0


def write_document(
    spark: SparkSession, path: Location, document: Mapping[str, Any], overwrite: bool, objection: str | None = None
) -> None:
    """objection: why the document may not take the place of a saved one.

    Spark has no lock. So a save that finds another with its number steps back, and starts again from the checks.
    """
    lines = encode(document)
    for attempt in range(_ATTEMPTS):
        number = check_can_save(spark, path, overwrite) + 1
        if objection and number > 1:
            raise InputError(f"{objection} The model in {path} stays.")
        name = f"save={number:06d}-{uuid.uuid4().hex[:8]}"
        folder = f"{full_path(spark, path)}/metadata/{name}"
        with spark_errors(f"Cannot save to {path}"):
            _write_lines(spark, lines, folder)
            files = [file for its_number, file in _contents(spark, path)[0] if its_number == number]
            ours = [file for file in files if f"/{name}/" in file]
            is_whole = len(ours) == 1 and _reads_back(spark, ours[0], lines)
            if is_whole and files == ours:
                return
            _withdraw(spark, folder)
        if not is_whole:
            raise MachineError(f"Cannot save to {path}: what was written cannot be read back. {UNSHARED_DISK}")
        time.sleep(random.uniform(0, attempt + 1))
    raise MachineError(f"Cannot save to {path}: other jobs keep saving there. Run this one again.")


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
            content = _read_bytes(spark, file)
    except InputError as error:
        raise damaged(source, str(error).rstrip(".")) from None
    return decode(content, source)


def _write_lines(spark: SparkSession, lines: list[str], folder: str) -> None:
    numbered = spark.createDataFrame(pa.table({"number": range(len(lines)), "line": lines}))
    numbered.repartition(1).sortWithinPartitions("number").select("line").write.text(folder, compression="none")


def _read_bytes(spark: SparkSession, file: str) -> bytes:
    rows = spark.read.format("binaryFile").load(literal(file)).select("content").collect()
    return b"".join(row.content for row in rows)


def _reads_back(spark: SparkSession, file: str, lines: list[str]) -> bool:
    with suppress(LlpSparkError), spark_errors("Cannot read it back"):
        return _read_bytes(spark, file).splitlines() == [line.encode() for line in lines]
    return False


def _withdraw(spark: SparkSession, folder: str) -> None:
    """Spark deletes only by overwriting, and a partitioned table of no rows has no file."""
    nothing = spark.range(0).selectExpr("id", "'' AS line")
    nothing.write.mode("overwrite").option("partitionOverwriteMode", "static").partitionBy("id").text(folder)


def _contents(spark: SparkSession, path: Location) -> tuple[list[tuple[int, str]], list[str]]:
    """The finished saves with their numbers, oldest first, and all other files."""
    folder = full_path(spark, path)
    save = re.compile(rf".*/{re.escape(os.path.basename(folder))}/metadata/save=(\d+)-\w+/part-[^/]*\.txt")
    matches = {file: save.fullmatch(file) for file in list_files(spark, literal(folder))}
    saves = sorted((int(match[1]), file) for file, match in matches.items() if match)
    return saves, [file for file, match in matches.items() if not match]
