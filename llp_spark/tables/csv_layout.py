"""How a large CSV file is laid out, judged from its first lines: its encoding, separator, titles and header."""

import codecs
import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from llp_spark.errors import InputError, quote_some
from llp_spark.tables.grids import HEADER_WITHIN, MAX_COLUMNS, separator_of

ENCODING_REMEDY = "Name its encoding with --encoding, such as cp1252 or utf-16."
_CHARSETS = {"utf-8-sig": "utf-8", "ascii": "utf-8", "utf-16-le": "utf-16le", "utf-16-be": "utf-16be"}


@dataclass(frozen=True)
class Charset:
    """Spark decodes only Unicode and Latin-1, so other one-byte encodings are read as Latin-1 and translated."""

    name: str
    latin: str = ""
    meant: str = ""


@dataclass(frozen=True)
class CsvLayout:
    """`titles` and `header` hold the cells as written; `names` are the header's, fit to be column names."""

    separator: str
    titles: list[list[str]]
    header: list[str]
    names: list[str]
    is_spaced: bool  # a space follows each separator, and is no part of the cell


def find_charset(encoding: str) -> Charset:
    try:
        name = codecs.lookup(encoding).name
        characters = bytes(range(128, 256)).decode(name, errors="replace")
    except (LookupError, UnicodeError):
        raise InputError(f'"{encoding}" is not a known encoding. {ENCODING_REMEDY}') from None
    if name in {"utf-8", "utf-16", *_CHARSETS}:
        return Charset(_CHARSETS.get(name, name))
    if not name.startswith(("cp125", "iso8859", "cp437", "cp85", "cp86", "koi8", "mac-")):
        raise InputError(f"Spark cannot read {encoding} text. Save the file as UTF-8.")
    changed = {chr(code): meant for code, meant in enumerate(characters, 128) if chr(code) != meant}
    return Charset("iso-8859-1", "".join(changed), "".join(changed.values()))


def find_layout(top: bytes, encoding: str, source: str) -> CsvLayout:
    """Of the lines' separators, take the one that cuts most rows to one width. The header follows any titles."""
    if top.startswith((b"PAR1", b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"{source} is not text. Give a Parquet file a name that ends in .parquet, a gzipped one .gz.")
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(top).removeprefix("\ufeff")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{source} is not {encoding} text. {ENCODING_REMEDY}")
    sniffed = [found for line in text.splitlines()[:HEADER_WITHIN] if (found := separator_of(line)) in line]
    separator = max(dict.fromkeys(sniffed), key=lambda found: _evenness(_rows(text, found)), default=",")
    rows = _rows(text, separator)
    if not _evenness(rows):  # one column, in which that character merely occurs
        separator, rows = ",", _rows(text, ",")
    if not rows:
        raise InputError(f"{source} is empty. It needs a header and at least one row.")
    width = _usual_width(rows)[0]
    start = next((at for at, row in enumerate(rows) if not _is_title(row, width)), 0)
    header = rows[start]
    is_spaced = len(header) > 1 and f"{separator} ".join(header) in text.replace('"', "")
    return CsvLayout(separator, rows[:start], header, _names(header, source), is_spaced)


def _rows(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # a cell too long for Python's reader; the rows above it are enough
        reader = csv.reader(io.StringIO(text, None), delimiter=separator, skipinitialspace=True)
        rows.extend(islice(filter(None, reader), HEADER_WITHIN))
    return rows


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    return max(Counter(map(len, rows)).items(), key=lambda found: (found[1], found[0]), default=(0, 0))


def _evenness(rows: list[list[str]]) -> int:
    width, count = _usual_width(rows)
    return count if width > 1 else 0


def _is_title(row: list[str], width: int) -> bool:
    """A title fills at most half the width, and a spreadsheet may pad it with empty cells."""
    return sum(bool(cell.strip()) for cell in row) <= width / 2 and not (len(row) >= width and row[-1].strip())


def _names(header: list[str], source: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(header):,} columns; the limit is {MAX_COLUMNS:,}. Use an array column.")
    names = [cell.strip() or f"_c{at}" for at, cell in enumerate(header)]
    counts = Counter(name.lower() for name in names)
    if repeated := [name for name in dict.fromkeys(names) if counts[name.lower()] > 1]:
        raise InputError(f"The header of {source} has {quote_some(repeated)} more than once. Rename all but one.")
    return names
