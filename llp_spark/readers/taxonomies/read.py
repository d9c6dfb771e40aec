"""From a taxonomy's source to its tree: which forms are tried on which source, and which give way to others."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from llp_spark.errors import InputError
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import fold
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.files import WORKBOOK_SUFFIXES, read_if_text, suffix_of
from llp_spark.readers.headers import describe_names
from llp_spark.readers.sheet import Sheet, is_pandas, read_sheet
from llp_spark.readers.taxonomies.forms.codes import code_readings
from llp_spark.readers.taxonomies.forms.columns import named_readings
from llp_spark.readers.taxonomies.forms.fixed import tree_of_dict, tree_of_dump, tree_of_families, tree_of_obo
from llp_spark.readers.taxonomies.forms.levels import level_readings
from llp_spark.readers.taxonomies.forms.nested import json_readings
from llp_spark.readers.taxonomies.forms.outlines import column_outline_readings, indented_readings
from llp_spark.readers.taxonomies.forms.pairs import PAIR_FORMS, goes_below_pairs, pair_readings, referring_column
from llp_spark.readers.taxonomies.forms.path_lists import path_column_readings, path_line_readings
from llp_spark.readers.taxonomies.grid import CellGrid
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.lines import (
    filled_lines,
    find_path_header,
    has_header,
    has_title,
    only_cell,
    top_lines,
)
from llp_spark.readers.taxonomies.readings import (
    USUAL_FORMS,
    TreeReading,
    choose,
    has_sure_tree,
    same_tree,
    shown,
    trees_of,
)
from llp_spark.taxonomy.paths import split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

MAX_LINES = 2_000_000  # of a file that has to be tried in several ways, at up to 2 kB a line
_OWN_SUFFIXES = ("obo", "dmp", "taxonomy")
_UNREAD_SUFFIXES = ("yml", "yaml", "xml", "owl")


def read_tree(cluster: Cluster | None, source: Any, layout: TaxonomyLayout) -> Tree:
    """Read a path, a table name, a DataFrame, an Arrow table, or a dict from child to parent."""
    if isinstance(source, Mapping):
        return tree_of_dict(source, layout)

    text = None
    if isinstance(source, str | os.PathLike):
        text = read_if_text(cluster, os.fspath(source), layout.encoding, _OWN_SUFFIXES)
    if text is not None and (tree := _tree_of_text(text, os.fspath(source), layout)):
        return tree

    sheet = read_sheet(cluster, source, layout.known_names, encoding=layout.encoding)
    sheet = sheet.filter(~matches(sheet.text(0), "```"))  # it ends a table that was copied from Markdown
    is_workbook = suffix_of(source) in WORKBOOK_SUFFIXES
    has_known_name = not set(map(fold, sheet.names)).isdisjoint(map(fold, layout.known_names))
    return _tree_of_table(
        sheet,
        layout,
        ordered=text is not None or is_workbook or is_pandas(source),
        headed=has_known_name or not is_workbook,
    )


def _tree_of_text(text: str, source: str, layout: TaxonomyLayout) -> Tree | None:
    """None for what `read_sheet` is to read: a table under a header that we know, or an empty file."""
    suffix = suffix_of(source)
    if suffix in _UNREAD_SUFFIXES:
        raise InputError(f"Cannot read a taxonomy from {source}. Save it as CSV or JSON. {USUAL_FORMS}")
    if suffix == "obo":
        return tree_of_obo(text, source, layout)
    if suffix == "dmp":
        return tree_of_dump(text, source, layout)
    if suffix in ("json", "jsonl"):
        nested, table = json_readings(text, source, layout)
        return choose(nested, source, layout) if table is None else _tree_of_table(table, layout, rivals=nested)

    top = top_lines(text)
    if (header := find_path_header(top)) is not None:
        paths = [split_path(only_cell(line), layout.separator) for line in filled_lines(text)[header + 1 :]]
        return tree_of_paths(paths, layout.separator, source=source)
    if not top or layout.named_cols or has_header(top, layout):
        return None

    if text.count("\n") > MAX_LINES:
        raise InputError(
            f"{source} is over the limit of {MAX_LINES:,} lines for a taxonomy with no header. Give an edge list "
            'under the header "node,parent".'
        )
    if suffix == "taxonomy":
        return tree_of_families(filled_lines(text), source, layout)
    return _tree_of_lines(text, source, layout)


def _tree_of_lines(text: str, source: str, layout: TaxonomyLayout) -> Tree:
    """Text with no header that we know: paths, columns, or an indented outline."""
    lines = filled_lines(text)
    grid = CellGrid.of_lines(lines, source)
    untitled = lines[1:] if has_title(text, lines, layout.separator) else lines

    others = _grid_readings(grid, layout) + indented_readings(untitled, source, layout)
    readings = path_line_readings(untitled, grid, layout, contested=bool(trees_of(others))) + others
    if not readings and grid.delimited:  # the separator may be part of the names, as in `A01 Fever, typhoid`
        readings = code_readings(CellGrid.of_words(lines, source), layout)
    return choose(readings, source, layout, f' It starts with "{shown(lines[0])}".')


def _tree_of_table(
    table: Sheet | CellGrid,
    layout: TaxonomyLayout,
    rivals: Sequence[TreeReading] = (),
    ordered: bool = True,
    headed: bool = True,
) -> Tree:
    """By the names of its columns or, where those say nothing, by its cells.

    rivals: the source's readings as something other than a table.
    ordered: the rows come in the order in which they were written.
    headed: a sheet's names are surely a header, and not its first row.
    """
    if isinstance(table, Sheet):
        if named := named_readings(table, layout, ordered):
            return choose([*rivals, *named], table.source, layout)
        table = CellGrid.of_sheet(table, headed)

    others = [*_grid_readings(table, layout, ordered), *rivals]
    readings = path_column_readings(table, layout, contested=bool(trees_of(others))) + others
    return choose(readings, table.source, layout, f" {describe_names(table.names)}")


def _grid_readings(grid: CellGrid, layout: TaxonomyLayout, ordered: bool = True) -> list[TreeReading]:
    """The forms that unnamed columns may have, paths aside. They are offered in the order of the list returned."""
    if not grid.columns or grid.starts_with_label:
        return []
    links = column_outline_readings(grid, layout, ordered) or pair_readings(grid, layout)
    if has_sure_tree(links):  # ids in an edge list may nest by chance
        return links
    codes = code_readings(grid, layout)
    levels = level_readings(grid, layout)

    if trees_of(links) and referring_column(grid):  # a column of parents casts doubt on codes that say otherwise
        codes = [_doubted_unless_among(reading, trees_of(links)) for reading in codes]
    if levels and not layout.form and goes_below_pairs(grid):
        links = [reading for reading in links if reading.form not in PAIR_FORMS]
    return [*levels, *links, *codes]


def _doubted_unless_among(reading: TreeReading, trees: Sequence[Tree]) -> TreeReading:
    if reading.tree is None or any(same_tree(reading.tree, tree) for tree in trees):
        return reading
    return replace(reading, sure=False)
