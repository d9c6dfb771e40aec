"""Tables whose column names, or the user, say where the parents, the levels or the paths are."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import NO_TEXT, fold, is_empty
from llp_spark.readers.layout import option
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.taxonomies.layout import LEVEL_WORDS, NAMES, NODES, PARENTS, PATHS, TaxonomyLayout
from llp_spark.readers.taxonomies.outlines import tree_of_outline
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import SEPARATOR, SEPARATOR_IN_NAME, find_paths, split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

_NO_PARENT = r"null|none|na|n/a|#n/a|nan|\\N|-"
_SPELLING = "Check its spelling."


def named_readings(sheet: Sheet, layout: TaxonomyLayout, ordered: bool) -> list[TreeReading]:
    """By parents, else by levels, else by paths. ordered: the rows come in the order in which they were written."""
    node = sheet.require(layout.node_col, _SPELLING) if layout.node_col else sheet.find(*NODES)
    parent = sheet.require(layout.parent_col, _SPELLING) if layout.parent_col else sheet.find(*PARENTS)
    levels = [sheet.require(name, _SPELLING) for name in layout.level_cols] or _level_columns(sheet)
    if parent is not None and not layout.level_cols and layout.allows("edges"):
        columns = [node] if layout.node_col and node is not None else _columns_of_children(sheet, parent)
        edges = [
            reading
            for at in columns
            for reading in attempt(
                layout,
                "edges",
                partial(tree_of_edge_list, sheet, at, parent, layout),
                column=sheet.names[at] if len(columns) > 1 else None,
            )
        ]
        if len(edges) == 1 and len(levels) > 1 and not layout.parent_col:
            return edges + _rival_levels(sheet, edges[0].tree, columns[0], levels, layout)
        if edges:
            return edges
    ids = None if node is None or node in levels else sheet.text(node).to_pylist()
    if levels and (readings := _level_readings(sheet, levels, ids, layout, ordered)):
        return readings
    if (path := sheet.find(*PATHS)) is None:
        return []
    paths = [split_path(cell, layout.separator) for cell in _filled(sheet, path)]
    build = partial(tree_of_paths, paths, layout.separator, None if node == path else ids, sheet.source)
    return attempt(layout, "paths", build)


def tree_of_edge_list(sheet: Sheet, node: int, parent: int, layout: TaxonomyLayout) -> Tree:
    nodes, above = _filled(sheet, node), sheet.text(parent)
    # Databases and R write a word for the top's parent.
    above = pc.if_else(matches(above, _NO_PARENT) & ~np.asarray(pc.is_in(above, sheet.text(node))), NO_TEXT, above)
    if matches(above.drop_null(), r"\d+\.0").all() and not matches(sheet.text(node), r"\d+\.0").any():
        above = pc.utf8_slice_codeunits(above, 0, -2)  # pandas writes whole numbers so when a cell is empty
    names = nodes
    if (name := sheet.find(*NAMES)) is not None:
        names = pc.coalesce(sheet.text(name), sheet.text(node)).to_pylist()
    elif (path := sheet.find(*PATHS)) is not None:
        paths = pc.coalesce(sheet.text(path), sheet.text(node)).to_pylist()
        names = [cell.rpartition(layout.separator)[2].strip() for cell in paths]
    return tree_of_edges(nodes, above.to_pylist(), names, sheet.source, layout.several_parents)


def _columns_of_children(sheet: Sheet, parent: int) -> list[int]:
    """The column named for nodes that holds the most parents. If none holds any, each other column that holds most."""
    parents = sheet.text(parent).drop_null().unique()

    def held(at: int) -> int:
        return pc.is_in(parents, sheet.text(at).drop_null()).true_count

    named = [at for name in (*NODES, *NAMES) if (at := sheet.find(name)) is not None]
    best = sorted(named, key=held, reverse=True)[:1]
    if best and held(best[0]):
        return best
    others = [at for at in range(len(sheet.names)) if at != parent]
    keys = [at for at in others if 2 * held(at) >= len(parents) > 1]
    return keys or best or (others if len(others) == 1 else [])


def _rival_levels(
    sheet: Sheet, by_parents: Tree | None, node: int, levels: Sequence[int], layout: TaxonomyLayout
) -> list[TreeReading]:
    """The reading by levels of a table that also has parents, where those make no tree or another tree."""
    ids = sheet.text(node).to_pylist()
    readings = [reading for reading in _level_readings(sheet, levels, ids, layout, True) if reading.form == "levels"]
    if by_parents is None or not any(reading.tree for reading in readings):
        return [replace(reading, sure=False) for reading in readings]
    if sheet.find(*NAMES) is None:
        return []
    return readings if (find_paths(by_parents, _level_paths(sheet, levels)) != by_parents.positions(ids)).any() else []


def _level_readings(
    sheet: Sheet, levels: Sequence[int], ids: Sequence[str | None] | None, layout: TaxonomyLayout, ordered: bool
) -> list[TreeReading]:
    """An empty first level means "as above" only in a table that never writes a top node out twice."""
    whole = attempt(
        layout, "levels", lambda: tree_of_paths(_level_paths(sheet, levels), layout.separator, ids, sheet.source)
    )
    tops = sheet.text(levels[0]).drop_null()
    if len(tops) == len(sheet) and layout.form != "outline":
        return whole
    cells = [sheet.text(at).fill_null("").to_pylist() for at in levels]
    sure = ordered and len(tops.unique()) == len(tops)
    outline = attempt(layout, "outline", partial(tree_of_outline, cells, ids, sheet.source, layout), sure)
    return outline + whole if sure else whole + outline


def _level_columns(sheet: Sheet) -> list[int]:
    for word in LEVEL_WORDS:
        found = [re.fullmatch(rf"{word}(\d\d?)", fold(name)) for name in sheet.names]
        if levels := sorted((int(match[1]), at) for at, match in enumerate(found) if match):
            if levels[0][0] > 1 or levels[-1][0] - levels[0][0] != len(levels) - 1:
                raise InputError(
                    f"{sheet.source} has the levels {quote_some(sheet.names[at] for _, at in levels)}, so one is "
                    f"missing or repeated. Correct that, or list those to use with {option('level-cols')}."
                )
            return [at for _, at in levels]
    return []


def _level_paths(sheet: Sheet, levels: Sequence[int]) -> list[list[str]]:
    paths = []
    for row, cells in enumerate(zip(*(sheet.text(at).to_pylist() for at in levels), strict=True)):
        paths.append([cell.replace(SEPARATOR, SEPARATOR_IN_NAME) for cell in cells if cell])
        if not paths[-1] or not all(cells[: len(paths[-1])]):
            level = sheet.names[levels[cells.index(None)]]
            raise InputError(f'The level "{level}" is empty ({sheet.place(row)}). Give each row its whole path.')
    return paths


def _filled(sheet: Sheet, column: int) -> list[str]:
    for row in np.flatnonzero(is_empty(sheet.columns[column]))[:1]:
        raise InputError(f'"{sheet.names[column]}" is empty ({sheet.place(row)}). Fill it in, or remove the row.')
    return sheet.text(column).to_pylist()
