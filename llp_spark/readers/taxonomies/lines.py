"""The lines of a taxonomy's text, and what the first of them are: a title, a header, or nodes."""

import re
from itertools import islice

from llp_spark.readers.cells import fold
from llp_spark.readers.headers import HEADER_WITHIN, SEPARATORS
from llp_spark.readers.taxonomies.layout import PATHS, TaxonomyLayout
from llp_spark.taxonomy.paths import split_path

_REMARK = r'[ \t]*(?:#|```|"#)'  # a Markdown fence counts as one
_BLANK = r"[\s,;|]*?$"
_FILLED_LINE = re.compile(rf"^(?!{_REMARK}|{_BLANK}).+", re.MULTILINE)
_FIRST_LINE_SET_APART = re.compile(r"\s*[^\s#`][^\n]*(:[ \t]*\n|\n[ \t,;]*\n)")  # by a colon, or a blank line under it


def filled_lines(text: str) -> list[str]:
    """The lines that are neither blank nor remarks."""
    return _FILLED_LINE.findall(text)


def top_lines(text: str) -> list[str]:
    """The first of the filled lines, among which a header must be."""
    return [match[0] for match in islice(_FILLED_LINE.finditer(text), HEADER_WITHIN)]


def only_cell(line: str) -> str:
    """A line without the quotes and the empty columns that a spreadsheet adds."""
    line = line.rstrip(",;\t ").strip()
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', line) else line


def find_path_header(top: list[str]) -> int | None:
    """Which line is just the header "path", with paths under it: the first, or the second if the first is a title.

    Such a file shows no separator, so a comma in it is part of a name.
    """
    for at, line in enumerate(top[:-1][:2]):
        is_indented_node = at > 0 and line[0].isspace()
        if fold(only_cell(line)) in map(fold, PATHS) and not is_indented_node:
            return at
    return None


def has_header(top: list[str], layout: TaxonomyLayout) -> bool:
    """Whether a line near the top holds column names that we know: one, if only a title can be above it, else two."""
    known = set(map(fold, layout.known_names))
    needed = 1
    for at, line in enumerate(top):
        cells = set(map(fold, re.split(f'[{SEPARATORS}"]', line))) - {""}
        may_be_node = at > 0 and len(cells) == 1
        if len(cells & known) >= needed and not may_be_node:
            return True
        if len(cells) > 1:
            needed = 2
    return False


def has_title(text: str, lines: list[str], separator: str) -> bool:
    """Whether the first line is set apart, is no path, and is named by no other line."""
    if not _FIRST_LINE_SET_APART.match(text) or len(lines) == 1 or lines[1][0].isspace():
        return False
    path = split_path(lines[0].strip('",;\t '), separator)
    name = re.split(r"\s[-–—:]\s", path[0])[-1]  # without an id, as in `7 - Tools`
    return len(path) == 1 and not any(name in line for line in lines[1:])
