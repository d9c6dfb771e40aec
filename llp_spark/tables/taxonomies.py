"""Taxonomies as people have them: edge lists, paths, one column per level, and OBO files."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.tables.cells import NO_TEXT, fold, is_empty, matches, text_of
from llp_spark.tables.files import SeveralFilesError, is_local_file, read_text
from llp_spark.tables.grids import HEADER_WITHIN
from llp_spark.tables.layout import option
from llp_spark.tables.sheet import Sheet, read_sheet
from llp_spark.tables.taxonomy_files import tree_of_families, tree_of_lines, tree_of_obo
from llp_spark.taxonomy.edges import SEVERAL_PARENTS, tree_of_edges
from llp_spark.taxonomy.paths import SEPARATOR, find_paths, split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NODES = ("node", "node id", "child", "child id", "unique id", "id", "category id", "code")
_PARENTS = ("parent", "parent id", "parent node", "parent code", "parent category", "parent category id")
_NAMES = ("name", "title", "category name", "category", "label")
_PATHS = ("path", "full path", "category path")
_LEVEL_WORDS = ("tier", "level", "lvl", "cat", "category", "l")
_NO_PARENT = r"null|none|na|n/a|#n/a|nan|\\N|-"
_TEXT_FILE = r".*\.(csv|tsv|txt|obo|taxonomy)(\.gz)?"
_BINARY_FILE = r".*\.(parquet|xls[xmb]?|ods)(#.+)?"
_FORMS = (
    'A taxonomy has the columns "node" and "parent", a column "path", or the columns "level 1", "level 2", …; or it '
    f'is a list of paths like "A > B". Name other columns with {option("node-col")} and {option("parent-col")} or '
    f"with {option('level-cols')}, and another way to write paths with --separator."
)

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class TaxonomyLayout:
    """How to read a taxonomy. An ordinary one needs none of this; `Taxonomy.read` describes each field."""

    node_col: str | None = None
    parent_col: str | None = None
    level_cols: Sequence[str] = ()
    separator: str = SEPARATOR
    several_parents: str = "refuse"
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.several_parents not in SEVERAL_PARENTS:
            raise InputError(f"{option('several-parents')} must be one of {quote_some(SEVERAL_PARENTS)}.")
        if self.parent_col and self.level_cols:
            raise InputError(f"Give {option('parent-col')} or {option('level-cols')}, not both.")

    @property
    def headings(self) -> list[str]:
        named = [name for name in (self.node_col, self.parent_col, *self.level_cols) if name]
        levels = [f"{word} {depth}" for word in _LEVEL_WORDS for depth in (1, 2)]
        return [*named, *_NODES, *_PARENTS, *_NAMES, *_PATHS, *levels]


def read_tree(spark: SparkSession | None, source: Any, layout: TaxonomyLayout) -> Tree:
    """Read a path, a table name, a DataFrame, an Arrow table, or a dict from child to parent."""
    if isinstance(source, Mapping):
        nodes, parents = ([(text_of(cell) or "").strip() for cell in side] for side in (source, source.values()))
        if not nodes or not all(nodes) or any(isinstance(up, list | tuple | set | dict) for up in source.values()):
            raise InputError("The taxonomy's dict must map each node to its one parent, or to None at the top.")
        return tree_of_edges(nodes, [parent or None for parent in parents], None, "the dict", layout.several_parents)
    if isinstance(source, str | os.PathLike) and (tree := _read_headless(spark, os.fspath(source), layout)):
        return tree
    return tree_of_sheet(read_sheet(spark, source, layout.headings, encoding=layout.encoding), layout)


def tree_of_sheet(sheet: Sheet, layout: TaxonomyLayout) -> Tree:
    def named(name: str | None, usual: Sequence[str]) -> int | None:
        return sheet.require(name, "Check its spelling.") if name else sheet.find(*usual)

    node, parent, path = named(layout.node_col, _NODES), named(layout.parent_col, _PARENTS), sheet.find(*_PATHS)
    levels = [sheet.require(name, "Check its spelling.") for name in layout.level_cols] or _level_columns(sheet)
    if parent is not None and not layout.level_cols:
        node = node if layout.node_col else _column_of_children(sheet, parent)
        if node is not None:
            return _tree_of_edge_list(sheet, node, parent, path, levels, layout)
    ids = None if node is None else sheet.text(node).to_pylist()
    if levels:
        return tree_of_paths(_level_paths(sheet, levels, layout.separator), layout.separator, ids, sheet.source)
    if path is None:
        bare = layout.separator.strip() or layout.separator
        with_paths = [at for at in range(len(sheet.names)) if pc.any(pc.match_substring(sheet.text(at), bare)).as_py()]
        if len(with_paths) != 1 or parent is not None:
            header = quote_some((name[:60] for name in sheet.names), limit=12)
            raise InputError(f"Cannot tell how {sheet.source} describes a tree. Its header reads {header}. {_FORMS}")
        path = with_paths[0]
    paths = [split_path(cell, layout.separator) for cell in _filled(sheet, path)]
    return tree_of_paths(paths, layout.separator, None if node == path else ids, sheet.source)


def _tree_of_edge_list(
    sheet: Sheet, node: int, parent: int, path: int | None, levels: Sequence[int], layout: TaxonomyLayout
) -> Tree:
    nodes, above = _filled(sheet, node), sheet.text(parent)
    # Databases and R write a word for the top's parent.
    above = pc.if_else(matches(above, _NO_PARENT) & ~np.asarray(pc.is_in(above, sheet.text(node))), NO_TEXT, above)
    if matches(above.drop_null(), r"\d+\.0").all() and not matches(sheet.text(node), r"\d+\.0").any():
        above = pc.utf8_slice_codeunits(above, 0, -2)  # pandas writes whole numbers so when a cell is empty
    names = nodes
    if (name := sheet.find(*_NAMES)) is not None:
        names = pc.coalesce(sheet.text(name), sheet.text(node)).to_pylist()
    elif path is not None:
        paths = pc.coalesce(sheet.text(path), sheet.text(node)).to_pylist()
        names = [cell.rpartition(layout.separator)[2].strip() for cell in paths]
    by_levels = f" Or read the level columns instead, with {option('level-cols')}." if len(levels) > 1 else ""
    try:
        tree = tree_of_edges(nodes, above.to_pylist(), names, sheet.source, layout.several_parents)
    except InputError as error:
        raise InputError(f"{error}{by_levels}") from None
    if by_levels and name is not None:
        differ = find_paths(tree, _level_paths(sheet, levels, layout.separator)) != tree.positions(nodes)
        if differ.any():
            shown = quote_some(nodes[at] for at in np.flatnonzero(differ))
            log.warning("In %s, parents and levels disagree at %s. Parents are used.%s", sheet.source, shown, by_levels)
    return tree


def _column_of_children(sheet: Sheet, parent: int) -> int | None:
    """Of the columns that could name the nodes, the first of those that hold the most parents."""
    parents = sheet.text(parent).unique()
    columns = [at for name in (*_NODES, *_NAMES) if (at := sheet.find(name)) is not None]
    return max(columns, key=lambda at: pc.is_in(parents, sheet.text(at).drop_null()).true_count, default=None)


def _level_columns(sheet: Sheet) -> list[int]:
    for word in _LEVEL_WORDS:
        found = [re.fullmatch(rf"{word}(\d\d?)", fold(name)) for name in sheet.names]
        if levels := sorted((int(match[1]), at) for at, match in enumerate(found) if match):
            if levels[0][0] > 1 or levels[-1][0] - levels[0][0] != len(levels) - 1:
                raise InputError(
                    f"{sheet.source} has the levels {quote_some(sheet.names[at] for _, at in levels)}, so one is "
                    f"missing or repeated. Correct that, or list those to use with {option('level-cols')}."
                )
            return [at for _, at in levels]
    return []


def _level_paths(sheet: Sheet, levels: Sequence[int], separator: str) -> list[list[str]]:
    paths = []
    for row, cells in enumerate(zip(*(sheet.text(at).to_pylist() for at in levels), strict=True)):
        paths.append([cell.replace(SEPARATOR, " › ") for cell in cells if cell])
        if not paths[-1] or not all(cells[: len(paths[-1])]):
            level = sheet.names[levels[cells.index(None)]]
            raise InputError(f'The level "{level}" is empty ({sheet.place(row)}). Give each row its whole path.')
    return paths


def _filled(sheet: Sheet, column: int) -> list[str]:
    for row in np.flatnonzero(is_empty(sheet.columns[column]))[:1]:
        raise InputError(f'"{sheet.names[column]}" is empty ({sheet.place(row)}). Fill it in, or remove the row.')
    return sheet.text(column).to_pylist()


def _read_headless(spark: SparkSession | None, location: str, layout: TaxonomyLayout) -> Tree | None:
    """The tree in a text file that is no table; None for any other source."""
    name = location.lower()
    if re.fullmatch(_BINARY_FILE, name) or os.path.isdir(location):
        return None
    if not is_local_file(location) and not re.fullmatch(_TEXT_FILE, name):
        return None
    try:
        text = read_text(spark, location, layout.encoding)
    except SeveralFilesError:
        return None
    if name.removesuffix(".gz").endswith((".json", ".jsonl", ".yml", ".yaml", ".xml", ".owl")):
        raise InputError(f"Cannot read a taxonomy from {location}. Save it as CSV, or give Python a dict. {_FORMS}")
    if name.endswith((".obo", ".obo.gz")):
        return tree_of_obo(text, location, layout.several_parents)
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith(("#", "```"))]
    top = [{fold(cell) for cell in re.split(r'[\t;|,"]', line)} for line in lines[:HEADER_WITHIN]]
    headings = {fold(heading) for heading in layout.headings}
    if any(len(cells & headings) > (0 if at == 0 else 1) for at, cells in enumerate(top)):
        return None
    if name.endswith((".taxonomy", ".taxonomy.gz")):
        return tree_of_families(lines, location, layout.several_parents)
    set_apart = re.match(r"\s*[^\n]+(:[ \t]*\n|\n[ \t,;]*\n)", text) is not None and text.lstrip()[0] not in "#`"
    return tree_of_lines(lines, location, layout.separator, set_apart)
