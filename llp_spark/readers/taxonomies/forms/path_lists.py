"""Paths, on lines of their own or in a column that has no name of ours, with or without ids.

A source is `contested` if another form also makes a tree of it. A few separators in it then prove nothing.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from llp_spark.errors import InputError
from llp_spark.readers.cells import fold
from llp_spark.readers.taxonomies.forms.pairs import are_chained, pair_readings
from llp_spark.readers.taxonomies.grid import CellGrid
from llp_spark.readers.taxonomies.layout import NODES, TaxonomyLayout
from llp_spark.readers.taxonomies.lines import only_cell
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, has_sure_tree, shown
from llp_spark.taxonomy.paths import split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

# Google writes `7 - A > B`, and Shopify `gid://7 : A > B`. After a number, a space is enough.
_ID_AND_PATH = re.compile(r"(?P<id>[^\s,;|>]+?)(?P<mark>\s+[-–—:]|:|(?<=\d)(?!\s+>))\s+(?P<path>.+)")

Paths = Sequence[Sequence[str]]


def path_line_readings(
    lines: Sequence[str], grid: CellGrid, layout: TaxonomyLayout, contested: bool
) -> list[TreeReading]:
    """One path a line, perhaps after an id; or a column of paths in the `grid` that the lines were cut into."""
    lines = list(map(only_cell, lines))
    if not any(layout.separator.strip() in line for line in lines):
        return []
    paths = [split_path(line, layout.separator) for line in lines]
    if max(map(len, paths)) == 1:
        return []

    as_pairs = _pair_readings(paths, grid.source, layout)
    with_ids = _id_readings(lines, grid.source, layout, contested)
    if has_sure_tree(with_ids) and not as_pairs:
        return with_ids
    if grid.delimited and not with_ids:
        in_columns = path_column_readings(grid, layout, contested)
        if in_columns and _starts_with_other_text(paths):
            return in_columns
        with_ids = [reading for reading in in_columns if reading.form == "id-paths"]

    sure = not as_pairs and not with_ids and (not contested or _mostly_paths(paths))
    plain = attempt(layout, "paths", partial(tree_of_paths, paths, layout.separator, None, grid.source), sure)
    return [*as_pairs, *with_ids, *plain]


def path_column_readings(grid: CellGrid, layout: TaxonomyLayout, contested: bool) -> list[TreeReading]:
    """Each column that holds paths. Ids are in the column named for them or, with no header, in the first."""
    mark = layout.separator.strip() or layout.separator
    holding = [at for at, cells in enumerate(grid.columns) if any(mark in cell for cell in cells)]
    node = _node_column(grid, layout)
    if layout.node_col and node in holding:
        holding = [node]
    is_the_only_one = len(holding) == 1

    readings = []
    for at in holding:
        paths = [split_path(cell, layout.separator) for cell in grid.columns[at]]
        form = "paths"
        ids = None
        if grid.header is not None:
            ids = None if node is None or node == at else grid.columns[node]
        elif _starts_with_other_text(paths) and not _are_numbered(grid.columns[0][:1]):
            paths = paths[1:]  # the first row is a header after all
        else:
            form = "id-paths"
            ids = grid.columns[0]
            if at == 0 or len(set(ids)) < len(ids) or not is_the_only_one:
                continue  # what the lines were cut at is part of a name

        sure = _mostly_paths(paths) or (is_the_only_one and not contested)
        if form == "id-paths":
            sure = sure and _are_ids(grid.columns[0], paths)
        given_ids = None if ids is None else [cell or None for cell in ids]
        build = partial(tree_of_paths, paths, layout.separator, given_ids, grid.source)
        readings += attempt(layout, form, build, sure, column=None if is_the_only_one else grid.names[at])
    return readings


def _node_column(grid: CellGrid, layout: TaxonomyLayout) -> int | None:
    names = list(map(fold, grid.header or ()))
    wanted = map(fold, [layout.node_col] if layout.node_col else NODES)
    return next((names.index(name) for name in wanted if name in names), None)


def _pair_readings(paths: Paths, source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    """Lines that are all like `A > B` may be the pairs of an edge list. That is never sure."""
    if set(map(len, paths)) != {2}:
        return []
    left, right = zip(*paths, strict=True)
    if not layout.form and not are_chained(left, right):
        return []
    return [replace(reading, sure=False) for reading in pair_readings(CellGrid(source, [left, right]), layout)]


def _id_readings(lines: Sequence[str], source: str, layout: TaxonomyLayout, contested: bool) -> list[TreeReading]:
    """Where most lines are an id and then a path."""
    matched = [match for line in lines if (match := _ID_AND_PATH.fullmatch(line))]
    ids = [match["id"] for match in matched]
    paths = [split_path(match["path"], layout.separator) for match in matched]
    mostly_differ = len(set(ids)) > (len(ids) + 1) / 2
    may_be_ids = layout.form == "id-paths" or _are_numbered(ids) or mostly_differ
    if len(matched) <= len(lines) / 2 or not may_be_ids or not _tops(paths):
        return []
    # With only a space after it, a number may start a name, as in `2024 Models > Vans`.
    are_marked = any(match["mark"] for match in matched)
    if not are_marked and len(set(ids)) < len(ids):
        return []
    tops_have_ids = _tops(paths) <= {path[0] for path in paths if len(path) == 1}
    sure = (are_marked or tops_have_ids) and _are_ids(ids, paths) and (not contested or _mostly_paths(paths))

    def build() -> Tree:
        if bare := next((line for line in lines if not _ID_AND_PATH.fullmatch(line)), None):
            raise InputError(
                f'In {source}, the line "{shown(bare)}" has no id. Add one or, for a remark, start it with #.'
            )
        return tree_of_paths(paths, layout.separator, ids, source)

    return attempt(layout, "id-paths", build, sure)


def _are_ids(ids: Sequence[str], paths: Paths) -> bool:
    """Whether these are no part of the paths: they hold digits, or the paths meet only once they are taken off."""
    return _are_numbered(ids) or len({path[0] for path in paths}) < len(paths)


def _are_numbered(ids: Sequence[str]) -> bool:
    return all(re.search(r"^\S*\d\S*$", node) for node in ids)


def _tops(paths: Paths) -> set[str]:
    """The names that start a path of two or more."""
    return {path[0] for path in paths if len(path) > 1}


def _starts_with_other_text(paths: Paths) -> bool:
    """Whether the first is a lone name that starts no path, as a header is."""
    return paths[0][0] not in _tops(paths)


def _mostly_paths(paths: Paths) -> bool:
    """One name such as "Age > 65" does not make a column of paths."""
    tops = _tops(paths)
    return sum(path[0] in tops for path in paths) > len(paths) / 2
