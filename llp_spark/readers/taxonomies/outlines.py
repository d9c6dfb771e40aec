"""Outlines: a row belongs under the last row above it that starts further left."""

import re
from collections.abc import Sequence
from functools import partial

from llp_spark.errors import InputError
from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.paths import MAX_LEVELS, SEPARATOR, SEPARATOR_IN_NAME, tree_of_paths
from llp_spark.taxonomy.tree import Tree

_INDENT = re.compile(r"(?:\s|[-*+•│├└─]+\s)*")


def column_outline_readings(rows: CellGrid, layout: TaxonomyLayout, ordered: bool) -> list[TreeReading]:
    """The leading columns, if each row fills exactly one of them."""
    skip = int(rows.header is None and all(cells[0] for cells in rows.columns[:2]))
    filled = [0] * (len(rows.columns[0]) - skip)
    for width, cells in enumerate(rows.columns, 1):
        filled = [count + bool(cell) for count, cell in zip(filled, cells[skip:], strict=True)]
        if set(filled) == {1} and width > 1:
            levels = [cells[skip:] for cells in rows.columns[:width]]
            return attempt(layout, "outline", partial(tree_of_outline, levels, None, rows.source, layout), ordered)
        if any(filled) and min(filled) > 0:
            break
    return []


def indented_readings(lines: Sequence[str], source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    """Lines that are indented by spaces, tabs or bullets. Sure where most are, as no slip does that."""
    indents = [len(line) - len(_INDENT.sub("", line, count=1)) for line in lines]
    if min(indents) < indents[0] or max(indents) == indents[0]:
        return []

    def build() -> Tree:
        paths: list[list[str]] = [[]]
        open_indents: list[int] = []
        for line, indent in zip(lines, indents, strict=True):
            open_indents = [*(outer for outer in open_indents if outer < indent), indent]
            if len(open_indents) > MAX_LEVELS:
                raise InputError(f"{source} has over {MAX_LEVELS} levels. Give an edge list.")
            paths.append([*paths[-1][: len(open_indents) - 1], line[indent:].strip()])
        return tree_of_names(paths[1:], source, layout.separator)

    plain = not any("\t" in line.strip() or layout.separator in line.strip() for line in lines)
    return attempt(layout, "outline", build, sure=plain and 2 * indents.count(indents[0]) <= len(lines))


def tree_of_outline(
    levels: Sequence[Column], ids: Sequence[str | None] | None, source: str, layout: TaxonomyLayout
) -> Tree:
    """Level columns in which the empty cells at the start of a row mean "as above"."""
    paths: list[list[str]] = [[]]
    for cells in zip(*levels, strict=True):
        start = next((at for at, cell in enumerate(cells) if cell), len(cells))
        own = [cell for cell in cells if cell]
        if not own or start > len(paths[-1]) or not all(cells[start : start + len(own)]):
            shown = ", ".join(cells)[:200]
            raise InputError(f'In {source}, the row "{shown}" skips a level. Fill it in, or give its parent a row.')
        paths.append(paths[-1][:start] + own)
    return tree_of_names(paths[1:], source, layout.separator, ids)


def tree_of_names(
    paths: Sequence[Sequence[str]], source: str, separator: str, ids: Sequence[str | None] | None = None
) -> Tree:
    """Without `ids`, a node goes by its own name if no two nodes share one, and otherwise by its path."""
    paths = [[name.replace(SEPARATOR, SEPARATOR_IN_NAME) for name in path] for path in paths]
    tree = tree_of_paths(paths, separator, ids, source)
    return Tree(tree.names, tree.parents, tree.names) if not ids and len(set(tree.names)) == len(tree) else tree
