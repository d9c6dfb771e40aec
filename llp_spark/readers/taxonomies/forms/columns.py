"""Tables whose column names, or the user, say where the parents, the levels or the paths are."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import NO_TEXT, first_true, fold, is_empty
from llp_spark.readers.layout import option
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.taxonomies.forms.names import as_path, skips_a_level
from llp_spark.readers.taxonomies.forms.outlines import tree_of_outline
from llp_spark.readers.taxonomies.layout import LEVEL_WORDS, NAMES, NODES, PARENTS, PATHS, TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, trees_of
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import find_paths, split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

_NO_PARENT = r"null|none|na|n/a|#n/a|nan|\\N|-"  # what databases and R write for the top's parent
_WHOLE_AS_FLOAT = r"\d+\.0"
_SPELLING = "Check its spelling."


def named_readings(sheet: Sheet, layout: TaxonomyLayout, ordered: bool) -> list[TreeReading]:
    """By parents, else by levels, else by paths. ordered: the rows come in the order in which they were written."""
    node = sheet.require(layout.node_col, _SPELLING) if layout.node_col else sheet.find(*NODES)
    parent = sheet.require(layout.parent_col, _SPELLING) if layout.parent_col else sheet.find(*PARENTS)
    levels = [sheet.require(name, _SPELLING) for name in layout.level_cols] or _level_columns(sheet)
    if edges := _edge_readings(sheet, node, parent, levels, layout):
        return edges
    ids = None if node is None or node in levels else sheet.text(node).to_pylist()
    if levels and (readings := _level_readings(sheet, levels, ids, layout, ordered)):
        return readings
    path = sheet.find(*PATHS)
    if path is None:
        return []
    paths = [split_path(cell, layout.separator) for cell in _filled(sheet, path)]
    build = partial(tree_of_paths, paths, layout.separator, None if node == path else ids, sheet.source)
    return attempt(layout, "paths", build)


def tree_of_edge_list(sheet: Sheet, node: int, parent: int, layout: TaxonomyLayout) -> Tree:
    """The tree in a column of nodes and a column of their parents."""
    nodes = _filled(sheet, node)
    parents = _parents(sheet.text(parent), sheet.text(node))
    names = nodes
    if (name := sheet.find(*NAMES)) is not None:
        names = pc.coalesce(sheet.text(name), sheet.text(node)).to_pylist()
    elif (path := sheet.find(*PATHS)) is not None:
        paths = pc.coalesce(sheet.text(path), sheet.text(node)).to_pylist()
        names = [cell.rpartition(layout.separator)[2].strip() for cell in paths]
    return tree_of_edges(nodes, parents, names, sheet.source, layout.several_parents)


def _parents(cells: pa.Array, nodes: pa.Array) -> list[str | None]:
    """The parents, spelt as the nodes are, with None at the top."""
    means_none = matches(cells, _NO_PARENT) & ~np.asarray(pc.is_in(cells, nodes))
    cells = pc.if_else(means_none, NO_TEXT, cells)
    # pandas writes 7 as 7.0 in a column that has an empty cell.
    if matches(cells.drop_null(), _WHOLE_AS_FLOAT).all() and not matches(nodes, _WHOLE_AS_FLOAT).any():
        cells = pc.utf8_slice_codeunits(cells, 0, -len(".0"))
    return cells.to_pylist()


def _edge_readings(
    sheet: Sheet, node: int | None, parent: int | None, levels: Sequence[int], layout: TaxonomyLayout
) -> list[TreeReading]:
    """One for each column that may hold the children; and the reading by levels, where that disputes the only one."""
    if parent is None or layout.level_cols or not layout.allows("edges"):
        return []
    columns = [node] if layout.node_col and node is not None else _columns_of_children(sheet, parent)
    readings = []
    for at in columns:
        build = partial(tree_of_edge_list, sheet, at, parent, layout)
        readings += attempt(layout, "edges", build, column=sheet.names[at] if len(columns) > 1 else None)
    if len(readings) == 1 and len(levels) > 1 and not layout.parent_col:
        readings += _rival_levels(sheet, readings[0].tree, columns[0], levels, layout)
    return readings


def _columns_of_children(sheet: Sheet, parent: int) -> list[int]:
    """The column named for nodes that holds the most parents. If none holds any, each other column that holds half."""
    parents = sheet.text(parent).drop_null().unique()

    def parents_in(column: int) -> int:
        return pc.is_in(parents, sheet.text(column).drop_null()).true_count

    named = [at for name in (*NODES, *NAMES) if (at := sheet.find(name)) is not None]
    best_named = [max(named, key=parents_in)] if named else []
    if any(map(parents_in, best_named)):
        return best_named
    others = [at for at in range(len(sheet.names)) if at != parent]
    holding = [at for at in others if len(parents) > 1 and parents_in(at) >= len(parents) / 2]
    the_only_other = others if len(others) == 1 else []
    return holding or best_named or the_only_other


def _rival_levels(
    sheet: Sheet, by_parents: Tree | None, node: int, levels: Sequence[int], layout: TaxonomyLayout
) -> list[TreeReading]:
    """The reading by levels of a table that also has parents, where those make no tree or another tree."""
    ids = sheet.text(node).to_pylist()
    readings = _level_readings(sheet, levels, ids, layout, ordered=True)
    readings = [reading for reading in readings if reading.form == "levels"]
    if by_parents is None or not trees_of(readings):
        return [replace(reading, sure=False) for reading in readings]
    if sheet.find(*NAMES) is None:  # levels hold names, so without those the trees cannot be compared
        return []
    placed_by_levels = find_paths(by_parents, _level_paths(sheet, levels))
    return readings if (placed_by_levels != by_parents.positions(ids)).any() else []


def _level_readings(
    sheet: Sheet, levels: Sequence[int], ids: Sequence[str | None] | None, layout: TaxonomyLayout, ordered: bool
) -> list[TreeReading]:
    """As whole paths, and as an outline.

    An empty first level surely means "as above" only in a table that never writes a top node out twice.
    """
    as_paths = attempt(
        layout, "levels", lambda: tree_of_paths(_level_paths(sheet, levels), layout.separator, ids, sheet.source)
    )
    tops = sheet.text(levels[0]).drop_null()
    if len(tops) == len(sheet) and layout.form != "outline":
        return as_paths
    sure = ordered and len(tops.unique()) == len(tops)
    build = partial(tree_of_outline, [sheet.strings(at) for at in levels], ids, sheet.source, layout)
    as_outline = attempt(layout, "outline", build, sure)
    return as_outline + as_paths if sure else as_paths + as_outline


def _level_columns(sheet: Sheet) -> list[int]:
    """The columns named like "level 1", "level 2", …, from the top down. They may start from 0."""
    for word in LEVEL_WORDS:
        found = [re.fullmatch(rf"{word}(\d\d?)", fold(name)) for name in sheet.names]
        numbered = sorted((int(match[1]), at) for at, match in enumerate(found) if match)
        if not numbered:
            continue
        depths, columns = zip(*numbered, strict=True)
        if depths[0] > 1 or depths[-1] - depths[0] != len(depths) - 1:
            raise InputError(
                f"{sheet.source} has the levels {quote_some(sheet.names[at] for at in columns)}, so one is "
                f"missing or repeated. Correct that, or list those to use with {option('level-cols')}."
            )
        return list(columns)
    return []


def _level_paths(sheet: Sheet, levels: Sequence[int]) -> list[list[str]]:
    paths = []
    for row, cells in enumerate(zip(*map(sheet.strings, levels), strict=True)):
        if skips_a_level(cells):
            level = sheet.names[levels[cells.index("")]]
            raise InputError(f'The level "{level}" is empty ({sheet.place(row)}). Give each row its whole path.')
        paths.append(as_path(filter(None, cells)))
    return paths


def _filled(sheet: Sheet, column: int) -> list[str]:
    """The cells of a column that may have no empty one."""
    empty = is_empty(sheet.columns[column])
    if empty.any():
        place = sheet.place(first_true(empty))
        raise InputError(f'"{sheet.names[column]}" is empty ({place}). Fill it in, or remove the row.')
    return sheet.text(column).to_pylist()
