"""A column for each level, with no header that says so, as in Google's spreadsheet."""

import shlex
from collections.abc import Sequence
from functools import partial

from llp_spark.errors import quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.taxonomies.forms.names import as_path, skips_a_level
from llp_spark.readers.taxonomies.forms.pairs import are_chained
from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import NODES, TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, shown
from llp_spark.taxonomy.paths import tree_of_paths


def level_readings(grid: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """Never sure, as the last column may as well be a remark."""
    if not grid.delimited or len(grid.columns) < 2 or not layout.allows("levels"):
        return []
    ids, levels = _ids_and_levels(grid)
    tops = levels[0]
    may_be_edges = len(grid.columns) == 2 and are_chained(*grid.columns)
    if not layout.form and (len(set(tops)) == len(tops) or may_be_edges):
        return []
    paths = []
    for cells in zip(*levels, strict=True):
        if skips_a_level(cells):
            return [TreeReading("levels", None, _skipped_level(grid.source, cells))] if layout.form else []
        paths.append(as_path(filter(None, cells)))
    first_may_be_header = grid.header is None and len(paths[0]) == len(levels) and tops.count(tops[0]) == 1
    if first_may_be_header:
        return [TreeReading("levels", None, _header_or_path(grid.source, ids, levels), sure=False)]
    return attempt(layout, "levels", partial(tree_of_paths, paths, layout.separator, ids, grid.source), sure=False)


def _ids_and_levels(grid: CellGrid) -> tuple[Column | None, Sequence[Column]]:
    """The first column holds ids if its name says so or, with no header, if nothing in it repeats."""
    first = grid.columns[0]
    if grid.header is None:
        has_ids = len(set(first)) == len(first) and len(grid.columns) > 2
    elif grid.header[0] in first:  # a node called "name" made it a header
        return None, [[name, *cells] for name, cells in zip(grid.header, grid.columns, strict=True)]
    else:
        has_ids = fold(grid.header[0]) in map(fold, NODES)
    return (first, grid.columns[1:]) if has_ids else (None, grid.columns)


def _skipped_level(source: str, cells: Sequence[str]) -> str:
    return (
        f'In {source}, the row "{shown(", ".join(cells))}" skips a level. Fill it in or, if some columns '
        "are no levels, list those that are, from the top down, with --level-cols (in Python, levelCols)."
    )


def _header_or_path(source: str, ids: Column | None, levels: Sequence[Column]) -> str:
    names = [cells[0] for cells in levels]
    node_col = f" --node-col {shlex.quote(ids[0])}" if ids else ""
    return (
        f"{source} may have a column for each level, but its first row, {quote_some(names)}, could be a header or a "
        f"path. If it is a header, add --level-cols {shlex.quote(','.join(names))}{node_col} (in Python, levelCols). "
        'If it is a path, put the header "level 1", "level 2", … above it.'
    )
