"""Paths, on lines of their own or in a column that has no name of ours, with or without ids."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from llp_spark.errors import InputError
from llp_spark.readers.cells import fold
from llp_spark.readers.taxonomies.grid import CellGrid
from llp_spark.readers.taxonomies.layout import NODES, TaxonomyLayout
from llp_spark.readers.taxonomies.pairs import pair_readings
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.paths import split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

# Google writes `7 - A > B`, and Shopify `gid://7 : A > B`. After a number, a space is enough.
_ID_AND_PATH = re.compile(r"(?P<id>[^\s,;|>]+?)(?P<mark>\s+[-–—:]|:|(?<=\d)(?!\s+>))\s+(?P<path>.+)")

Paths = Sequence[Sequence[str]]


def only_cell(line: str) -> str:
    """A line without the quotes and the empty columns that a spreadsheet adds."""
    line = line.rstrip(",;\t ").strip()
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', line) else line


def line_readings(lines: Sequence[str], rows: CellGrid, layout: TaxonomyLayout, contested: bool) -> list[TreeReading]:
    """One path a line, or a column of them among the `rows` that the lines were cut into.

    contested: the lines can be read in another way, so a few separators in them prove nothing.
    """
    lines = list(map(only_cell, lines))
    if not any(layout.separator.strip() in line for line in lines):
        return []
    paths = [split_path(line, layout.separator) for line in lines]
    if max(map(len, paths)) == 1:
        return []
    pairs = []
    if set(map(len, paths)) == {2} and (layout.form or _are_chained(paths)):
        pairs = pair_readings(CellGrid(rows.source, list(zip(*paths, strict=True))), layout)
    with_ids = _id_readings(lines, rows.source, layout, contested)
    if not pairs and any(reading.sure and reading.tree for reading in with_ids):
        return with_ids
    in_columns = column_readings(rows, layout, contested) if rows.delimited and not with_ids else []
    if in_columns and paths[0][0] not in _tops(paths):
        return in_columns
    with_ids += [reading for reading in in_columns if reading.form == "id-paths"]
    sure = not pairs and not with_ids and (not contested or _mostly_paths(paths))
    plain = attempt(layout, "paths", partial(tree_of_paths, paths, layout.separator, None, rows.source), sure)
    return [*(replace(reading, sure=False) for reading in pairs), *with_ids, *plain]


def column_readings(rows: CellGrid, layout: TaxonomyLayout, contested: bool) -> list[TreeReading]:
    """Each column that holds paths. Ids are in the column named for them or, with no header, in the first."""
    mark = layout.separator.strip() or layout.separator
    holding = [at for at, cells in enumerate(rows.columns) if any(mark in cell for cell in cells)]
    names = [fold(rows.name_of(at)) for at in range(len(rows.columns))]
    wanted = [fold(name) for name in ([layout.node_col] if layout.node_col else NODES)]
    node = next((names.index(name) for name in wanted if name in names and rows.header is not None), None)
    holding = [node] if layout.node_col and node in holding else holding
    readings = []
    for at in holding:
        paths = [split_path(cell, layout.separator) for cell in rows.columns[at]]
        form, ids = "paths", None if node in (None, at) else rows.columns[node or 0]
        if rows.header is None and paths[0][0] not in _tops(paths) and not _are_numbered(rows.columns[0][:1]):
            paths = paths[1:]
        elif rows.header is None:
            form, ids = "id-paths", rows.columns[0]
            if at == 0 or len(set(ids)) < len(ids) or len(holding) > 1:
                continue  # the delimiter is part of a name
        sure = _mostly_paths(paths) or (len(holding) == 1 and not contested)
        sure &= form == "paths" or _are_ids(rows.columns[0], paths)
        build = partial(tree_of_paths, paths, layout.separator, ids and [cell or None for cell in ids], rows.source)
        readings += attempt(layout, form, build, sure, rows.name_of(at) if len(holding) > 1 else None)
    return readings


def _id_readings(lines: Sequence[str], source: str, layout: TaxonomyLayout, contested: bool) -> list[TreeReading]:
    matched = [match for line in lines if (match := _ID_AND_PATH.fullmatch(line))]
    ids = [match["id"] for match in matched]
    vary = layout.form == "id-paths" or _are_numbered(ids) or 2 * len(set(ids)) > len(ids) + 1
    paths = [split_path(match["path"], layout.separator) for match in matched]
    if 2 * len(matched) <= len(lines) or not vary or not _tops(paths):
        return []
    # With only a space after it, a number may start a name, as in `2024 Models > Vans`.
    marked = any(match["mark"] for match in matched)
    if not marked and len(set(ids)) < len(ids):
        return []
    tops_have_ids = _tops(paths) <= {path[0] for path in paths if len(path) == 1}
    sure = (marked or tops_have_ids) and _are_ids(ids, paths) and (not contested or _mostly_paths(paths))

    def build() -> Tree:
        if bare := next((line for line in lines if not _ID_AND_PATH.fullmatch(line)), None):
            raise InputError(
                f'In {source}, the line "{bare[:200]}" has no id. Add one or, for a remark, start it with #.'
            )
        return tree_of_paths(paths, layout.separator, ids, source)

    return attempt(layout, "id-paths", build, sure)


def _are_ids(ids: Sequence[str], paths: Paths) -> bool:
    """Whether these are no part of the paths: they hold digits, or the paths meet only once they are taken off."""
    return _are_numbered(ids) or len({path[0] for path in paths}) < len(paths)


def _are_numbered(ids: Sequence[str]) -> bool:
    return all(re.search(r"^\S*\d\S*$", node) for node in ids)


def _tops(paths: Paths) -> set[str]:
    return {path[0] for path in paths if len(path) > 1}


def _mostly_paths(paths: Paths) -> bool:
    """One name such as "Age > 65" does not make a column of paths."""
    tops = _tops(paths)
    return 2 * sum(path[0] in tops for path in paths) > len(paths)


def _are_chained(pairs: Paths) -> bool:
    """Whether one line ends with what another starts with, as the lines of an edge list do."""
    return not _tops(pairs).isdisjoint(second for first, second in pairs if first != second)
