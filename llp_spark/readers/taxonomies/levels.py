"""A column for each level, with no header that says so, as in Google's spreadsheet."""

import shlex
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from llp_spark.errors import quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import NODES, TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.paths import SEPARATOR, SEPARATOR_IN_NAME, tree_of_paths


def level_readings(rows: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """Never sure, as the last column may as well be a remark."""
    if not rows.delimited or len(rows.columns) < 2 or not layout.allows("levels"):
        return []
    ids, levels = _ids_and_levels(rows)
    tops = levels[0]
    if not layout.form and (len(set(tops)) == len(tops) or _are_edges(rows.columns)):
        return []
    paths = []
    for cells in zip(*levels, strict=True):
        paths.append([cell.replace(SEPARATOR, SEPARATOR_IN_NAME) for cell in takewhile(bool, cells)])
        if not paths[-1] or any(cells[len(paths[-1]) :]):
            fault = (
                f'In {rows.source}, the row "{", ".join(cells)[:200]}" skips a level. Fill it in or, if some columns '
                "are no levels, list those that are, from the top down, with --level-cols (in Python, levelCols)."
            )
            return [TreeReading("levels", None, fault)] if layout.form else []
    if rows.header is None and len(paths[0]) == len(levels) and tops.count(tops[0]) == 1:
        return [TreeReading("levels", None, _header_or_path(rows.source, ids, levels), sure=False)]
    return attempt(layout, "levels", partial(tree_of_paths, paths, layout.separator, ids, rows.source), sure=False)


def _ids_and_levels(rows: CellGrid) -> tuple[Column | None, Sequence[Column]]:
    """The first column holds ids if its name says so or, with no header, if nothing in it repeats."""
    first = rows.columns[0]
    if rows.header is None:
        has_ids = len(set(first)) == len(first) and len(rows.columns) > 2
    elif rows.header[0] in first:  # a node called "name" made it a header
        return None, [[name, *cells] for name, cells in zip(rows.header, rows.columns, strict=True)]
    else:
        has_ids = fold(rows.header[0]) in map(fold, NODES)
    return (first, rows.columns[1:]) if has_ids else (None, rows.columns)


def _are_edges(columns: Sequence[Column]) -> bool:
    """Whether there are two columns, and one row ends with what another starts with."""
    if len(columns) != 2:
        return False
    return not set(columns[0]).isdisjoint(end for start, end in zip(*columns, strict=True) if end != start)


def _header_or_path(source: str, ids: Column | None, levels: Sequence[Column]) -> str:
    names = [cells[0] for cells in levels]
    node_col = f" --node-col {shlex.quote(ids[0])}" if ids else ""
    return (
        f"{source} may have a column for each level, but its first row, {quote_some(names)}, could be a header or a "
        f"path. If it is a header, add --level-cols {shlex.quote(','.join(names))}{node_col} (in Python, levelCols). "
        'If it is a path, put the header "level 1", "level 2", … above it.'
    )
