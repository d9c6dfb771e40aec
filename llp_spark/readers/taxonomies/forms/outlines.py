"""Outlines: a row belongs under the last row above it that starts further left."""

import re
from collections.abc import Sequence
from functools import partial

from llp_spark.errors import InputError
from llp_spark.readers.taxonomies.forms.names import skips_a_level, tree_of_names
from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, shown
from llp_spark.taxonomy.paths import MAX_LEVELS
from llp_spark.taxonomy.tree import Tree

_INDENT = re.compile(r"(?:\s|[-*+•│├└─]+\s)*")


def column_outline_readings(grid: CellGrid, layout: TaxonomyLayout, ordered: bool) -> list[TreeReading]:
    """The leading columns, if each row fills exactly one of them. Sure only if the rows are `ordered` as written."""
    starts_with_header = grid.header is None and all(cells[0] for cells in grid.columns[:2])
    first_row = 1 if starts_with_header else 0
    levels = []
    cells_in_row = [0] * (len(grid.columns[0]) - first_row)
    for column in grid.columns:
        levels.append(column[first_row:])
        cells_in_row = [count + bool(cell) for count, cell in zip(cells_in_row, levels[-1], strict=True)]
        if all(cells_in_row):
            break
    if len(levels) < 2 or set(cells_in_row) != {1}:
        return []
    return attempt(layout, "outline", partial(tree_of_outline, levels, None, grid.source, layout), sure=ordered)


def indented_readings(lines: Sequence[str], source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    """Lines that are indented by spaces, tabs or bullets. Sure where most are, as no slip does that."""
    indents = [len(line) - len(_INDENT.sub("", line, count=1)) for line in lines]
    outermost = indents[0]
    if min(indents) < outermost or max(indents) == outermost:
        return []
    are_bare_names = not any("\t" in line.strip() or layout.separator in line.strip() for line in lines)
    sure = are_bare_names and indents.count(outermost) <= len(lines) / 2
    return attempt(layout, "outline", partial(_tree_of_indents, lines, indents, source, layout), sure)


def _tree_of_indents(lines: Sequence[str], indents: Sequence[int], source: str, layout: TaxonomyLayout) -> Tree:
    paths = []
    path: list[str] = []
    path_indents: list[int] = []
    for line, indent in zip(lines, indents, strict=True):
        outer_indents = [outer for outer in path_indents if outer < indent]
        path = [*path[: len(outer_indents)], line[indent:].strip()]
        path_indents = [*outer_indents, indent]
        if len(path) > MAX_LEVELS:
            raise InputError(f"{source} has over {MAX_LEVELS} levels. Give an edge list.")
        paths.append(path)
    return tree_of_names(paths, source, layout.separator)


def tree_of_outline(
    levels: Sequence[Column], ids: Sequence[str | None] | None, source: str, layout: TaxonomyLayout
) -> Tree:
    """Level columns in which the empty cells at the start of a row mean "as above"."""
    paths = []
    path: list[str] = []
    for cells in zip(*levels, strict=True):
        as_above = next((at for at, cell in enumerate(cells) if cell), len(cells))
        if as_above > len(path) or skips_a_level(cells[as_above:]):
            row = shown(", ".join(cells))
            raise InputError(f'In {source}, the row "{row}" skips a level. Fill it in, or give its parent a row.')
        path = [*path[:as_above], *filter(None, cells)]
        paths.append(path)
    return tree_of_names(paths, source, layout.separator, ids)
