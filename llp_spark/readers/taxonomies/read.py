"""From a taxonomy's source to its tree."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import fold, text_of
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.files import SeveralFilesError, is_local_file, read_text
from llp_spark.readers.sheet import Sheet, read_sheet
from llp_spark.readers.taxonomies.codes import code_readings
from llp_spark.readers.taxonomies.columns import named_readings
from llp_spark.readers.taxonomies.formats import dump_columns, tree_of_families, tree_of_obo
from llp_spark.readers.taxonomies.grid import TOP_LINES, CellGrid
from llp_spark.readers.taxonomies.layout import PATHS, TaxonomyLayout
from llp_spark.readers.taxonomies.levels import level_readings
from llp_spark.readers.taxonomies.nested import read_json
from llp_spark.readers.taxonomies.outlines import column_outline_readings, indented_readings
from llp_spark.readers.taxonomies.pairs import PAIR_FORMS, pair_readings, referring_column
from llp_spark.readers.taxonomies.path_lists import column_readings, line_readings, only_cell
from llp_spark.readers.taxonomies.readings import USUAL_FORMS, TreeReading, choose, same_tree
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

MAX_LINES = 2_000_000  # of a file that has to be tried in several ways, at up to 2 kB a line
_TEXT = ("csv", "tsv", "txt", "obo", "taxonomy", "dmp", "json", "jsonl")
_WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
_UNREAD = ("yml", "yaml", "xml", "owl")
_FILLED_LINE = re.compile(r"^(?![ \t]*(?:#|```|\"#)|[\s,;|]*?$).+", re.MULTILINE)


def read_tree(cluster: Cluster | None, source: Any, layout: TaxonomyLayout) -> Tree:
    """Read a path, a table name, a DataFrame, an Arrow table, or a dict from child to parent."""
    if isinstance(source, Mapping):
        return _tree_of_dict(source, layout)
    suffix = suffix_of(source)
    text = _text_of(cluster, source, layout)
    if text is not None and (tree := _tree_of_text(text, os.fspath(source), layout)):
        return tree
    sheet = read_sheet(cluster, source, layout.headings, encoding=layout.encoding)
    sheet = sheet.filter(~matches(sheet.text(0), "```"))  # it ends a table that was copied from Markdown
    ordered = text is not None or suffix in _WORKBOOKS or hasattr(source, "iloc")
    headed = suffix not in _WORKBOOKS or not set(map(fold, sheet.names)).isdisjoint(map(fold, layout.headings))
    return _choose_for(sheet, [], layout, ordered, headed)


def suffix_of(source: Any) -> str:
    """`csv` for a.CSV.gz and `xlsx` for a.xlsx#Sheet; "" for what is no path."""
    name = os.fspath(source).lower() if isinstance(source, str | os.PathLike) else ""
    return match[1] if (match := re.search(r"\.(\w+?)(?:\.gz|#.+)?$", name)) else ""


def _tree_of_dict(source: Mapping, layout: TaxonomyLayout) -> Tree:
    nodes, parents = ([(text_of(cell) or "").strip() for cell in side] for side in (source, source.values()))
    if not nodes or not all(nodes) or any(isinstance(up, list | tuple | set | dict) for up in source.values()):
        raise InputError("The taxonomy's dict must map each node to its one parent, or to None at the top.")
    return tree_of_edges(nodes, [parent or None for parent in parents], None, "the dict", layout.several_parents)


def _text_of(cluster: Cluster | None, source: Any, layout: TaxonomyLayout) -> str | None:
    """None unless the source is one file of text."""
    if not isinstance(source, str | os.PathLike) or suffix_of(source) in ("parquet", *_WORKBOOKS):
        return None
    location = os.fspath(source)
    if os.path.isdir(location) or not (is_local_file(location) or suffix_of(location) in _TEXT):
        return None
    try:
        return read_text(cluster, location, layout.encoding)
    except SeveralFilesError:
        return None


def _tree_of_text(text: str, source: str, layout: TaxonomyLayout) -> Tree | None:
    """None for a table under a header that we know, and for an empty file."""
    suffix = suffix_of(source)
    if suffix in _UNREAD:
        raise InputError(f"Cannot read a taxonomy from {source}. Save it as CSV or JSON. {USUAL_FORMS}")
    if suffix == "obo":
        return tree_of_obo(text, source, layout.several_parents)
    if suffix == "dmp":
        return tree_of_edges(*dump_columns(text, source), None, source, layout.several_parents)
    if suffix in ("json", "jsonl"):
        readings, table = read_json(text, source, layout)
        return choose(readings, source, layout) if table is None else _choose_for(table, readings, layout)
    top = [match[0] for match in islice(_FILLED_LINE.finditer(text), TOP_LINES)]
    for at, line in enumerate(top[:-1][:2]):  # a header of one column, perhaps under a title, shows no delimiter
        if fold(only_cell(line)) in map(fold, PATHS) and not (at and line[0].isspace()):
            paths = [split_path(only_cell(line), layout.separator) for line in _FILLED_LINE.findall(text)[at + 1 :]]
            return tree_of_paths(paths, layout.separator, source=source)
    if not top or layout.named_cols or _has_header(top, layout):
        return None
    if text.count("\n") > MAX_LINES:
        raise InputError(
            f"{source} is over the limit of {MAX_LINES:,} lines for a taxonomy with no header. Give an edge list "
            'under the header "node,parent".'
        )
    lines = _FILLED_LINE.findall(text)
    if suffix == "taxonomy":
        return tree_of_families(lines, source, layout.several_parents)
    rows = CellGrid.of_lines(lines, source)
    untitled = lines[1:] if _has_title(text, lines, layout) else lines
    readings = _pathless_readings(rows, layout) + indented_readings(untitled, source, layout)
    readings = line_readings(untitled, rows, layout, any(reading.tree for reading in readings)) + readings
    if not readings and rows.delimited:  # the delimiter may be part of the names, as in `A01 Fever, typhoid`
        readings = code_readings(CellGrid.of_words(lines, source), layout)
    return choose(readings, source, layout, f' It starts with "{lines[0][:200]}".')


def _has_header(top: list[str], layout: TaxonomyLayout) -> bool:
    """Whether a line near the top holds column names that we know: one, if only a title can be above it, else two."""
    headings = set(map(fold, layout.headings))
    needed = 1
    for at, line in enumerate(top):
        cells = set(map(fold, re.split(r'[\t;|,"]', line))) - {""}
        may_be_node = at > 0 and len(cells) == 1
        if len(cells & headings) >= needed and not may_be_node:
            return True
        needed = 2 if len(cells) > 1 else needed
    return False


def _has_title(text: str, lines: list[str], layout: TaxonomyLayout) -> bool:
    """Whether the first line is set apart, is no path, and is named by no other line."""
    set_apart = re.match(r"\s*[^\s#`][^\n]*(:[ \t]*\n|\n[ \t,;]*\n)", text) is not None
    if not set_apart or len(lines) == 1 or lines[1][0].isspace():
        return False
    first = split_path(lines[0].strip('",;\t '), layout.separator)
    name = re.split(r"\s[-–—:]\s", first[0])[-1]
    return len(first) == 1 and not any(name in line for line in lines[1:])


def _choose_for(
    table: Sheet | CellGrid,
    readings: list[TreeReading],
    layout: TaxonomyLayout,
    ordered: bool = True,
    headed: bool = True,
) -> Tree:
    if isinstance(table, Sheet):
        if named := named_readings(table, layout, ordered):
            return choose(readings + named, table.source, layout)
        table = CellGrid.of_sheet(table, headed)
    header = quote_some((table.name_of(at)[:60] for at in range(len(table.columns))), limit=12)
    readings = _pathless_readings(table, layout, ordered) + readings
    readings = column_readings(table, layout, any(reading.tree for reading in readings)) + readings
    return choose(readings, table.source, layout, f" Its header reads {header}.")


def _pathless_readings(rows: CellGrid, layout: TaxonomyLayout, ordered: bool = True) -> list[TreeReading]:
    if not rows.columns or rows.starts_with_label:
        return []
    readings = column_outline_readings(rows, layout, ordered) or pair_readings(rows, layout)
    if any(reading.sure and reading.tree for reading in readings):  # ids in an edge list may nest by chance
        return readings
    by_parents = [reading.tree for reading in readings if reading.tree and referring_column(rows)]
    for reading in code_readings(rows, layout):
        disputed = reading.tree and by_parents and not any(same_tree(reading.tree, tree) for tree in by_parents)
        readings.append(replace(reading, sure=False) if disputed else reading)
    levels = level_readings(rows, layout)
    if levels and not layout.form and _goes_below_pairs(rows):
        readings = [reading for reading in readings if reading.form not in PAIR_FORMS]
    return levels + readings


def _goes_below_pairs(rows: CellGrid) -> bool:
    """Whether the third column tells apart rows that start alike, so that to read only pairs would drop a level."""
    pairs, triples = (set(zip(*rows.columns[:width], strict=True)) for width in (2, 3))
    return len(triples) > len(pairs)
