"""The bytes and the text of a user's small file, on any storage that Spark reaches."""

import codecs
import gzip
import io
import os
import zlib

from llp_spark.errors import InputError
from llp_spark.readers.cluster import Cluster

MAX_BYTES = 2**30
ENCODING_REMEDY = (
    "Name its encoding with --encoding (encoding in Python), such as cp1252 or utf-16; for a table of proportions "
    "alone, with --proportions-encoding."
)


class SeveralFilesError(InputError):
    """A location that is named like one file is a folder of them."""


def read_text(cluster: Cluster | None, location: str, encoding: str = "utf-8") -> str:
    """The text of a file, gzipped or not, without its byte-order mark and with "\\n" ending each line."""
    return decode(read_bytes(cluster, location), encoding, location)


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


def read_bytes(cluster: Cluster | None, location: str) -> bytes:
    """The content of a file, unzipped if it is gzipped. A local file needs no Spark job."""
    try:
        if is_local_file(location):
            with open(os.path.expanduser(location), "rb") as file:
                content = file.read(MAX_BYTES + 1)
        elif cluster is not None:
            content = cluster.fetch(location)
        else:
            raise not_found(location)
        if content.startswith(b"\x1f\x8b") and len(content) <= MAX_BYTES:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {location}: {error}. Check the file, or save it again.") from None
    if len(content) > MAX_BYTES:
        raise too_large(location)
    return content


def is_local_file(location: str) -> bool:
    return os.path.isfile(os.path.expanduser(location))


def not_found(location: str) -> InputError:
    return InputError(f"Cannot find the file {location}. Check the path.")


def too_large(location: str) -> InputError:
    return InputError(
        f"{location} is over the limit of {MAX_BYTES:,} bytes for a file that is read whole. "
        "Keep only the rows and columns that are needed, or save it as a Delta table."
    )
