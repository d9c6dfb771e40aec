"""The bytes and the text of a user's small file, on any storage that Spark reaches."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from llp_spark.errors import InputError
from llp_spark.tables.failures import failure

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MAX_BYTES = 2**30
ENCODING_REMEDY = (
    "Name its encoding with --encoding (encoding in Python), such as cp1252 or utf-16; for a table of proportions "
    "alone, with --proportions-encoding."
)


class SeveralFilesError(InputError):
    """A location that is named like one file is a folder of them."""


def read_text(spark: SparkSession | None, location: str, encoding: str = "utf-8") -> str:
    """The text of a file, gzipped or not, without its byte-order mark and with "\\n" ending each line."""
    return decode(read_bytes(spark, location), encoding, location)


def decode(content: bytes, encoding: str, source: str, is_whole: bool = True) -> str:
    """The text in a file's bytes, or in its first bytes."""
    try:
        b" ".decode(encoding, "ignore")  # which refuses a codec that is not for text
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
        text = decoder.decode(content, is_whole)
    except LookupError:
        raise InputError(f'"{encoding}" is not a known encoding for {source}. {ENCODING_REMEDY}') from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{source} is not {encoding} text (line {line}). {ENCODING_REMEDY}") from None
    if "\0" in text:
        raise InputError(f"{source} is not {encoding} text: it holds zero bytes. {ENCODING_REMEDY}")
    return text.removeprefix("\ufeff")


def read_bytes(spark: SparkSession | None, location: str) -> bytes:
    """The content of a file, unzipped if it is gzipped. A local file needs no Spark job."""
    try:
        if is_local_file(location):
            with open(os.path.expanduser(location), "rb") as file:
                content = file.read(MAX_BYTES + 1)
        else:
            content = _fetch(spark, location)
        if content.startswith(b"\x1f\x8b") and len(content) <= MAX_BYTES:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {location}: {error}. Check the file, or save it again.") from None
    if len(content) > MAX_BYTES:
        raise _too_large(location)
    return content


def is_local_file(location: str) -> bool:
    return os.path.isfile(os.path.expanduser(location))


@contextmanager
def spark_errors(problem: str) -> Iterator[None]:
    """Turn what Spark or the machine raises into one of our errors, which starts with `problem`. Also a decorator."""
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    try:
        yield
    except (PySparkException, Py4JJavaError, OSError, MemoryError) as error:
        raise failure(problem, error) from None


def _fetch(spark: SparkSession | None, location: str) -> bytes:
    if spark is None:
        raise InputError(f"Cannot find the file {location}. Check the path.")
    with spark_errors(f"Cannot read {location}"):
        files = spark.read.format("binaryFile").load(location)
        lengths = [row.length for row in files.select("length").limit(2).collect()]
        if len(lengths) > 1:
            raise SeveralFilesError(f"{location} holds several files. Name the one to read.")
        if sum(lengths) > MAX_BYTES:
            raise _too_large(location)
        return b"".join(row.content for row in files.select("content").collect())


def _too_large(location: str) -> InputError:
    return InputError(
        f"{location} is over the limit of {MAX_BYTES:,} bytes for a file that is read whole. "
        "Keep only the rows and columns that are needed, or save it as a Delta table."
    )
