"""Edge lists that do not say which column is the parent."""

from dataclasses import replace
from functools import partial

from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, trees_of
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.tree import ROOT, Tree

PAIR_FORMS = ("parent-child", "child-parent")
_SMALLEST_FAMILY = 1.5  # children a parent, on average. Below that, the rows are ids beside names, a few of them alike


def pair_readings(grid: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """The first column and its partner, either way round. Sure only where they lead every row and make one tree."""
    if len(grid.columns) < 2:
        return []
    partner = referring_column(grid) or 1
    left, right = _pair_of_columns(grid, partner)
    left_nodes = set(left) - {""}
    right_nodes = set(right) - {""}
    share_nodes = not left_nodes.isdisjoint(right_nodes)
    if layout.form is None and not share_nodes:  # then they make one level at most, and may be ids and names
        has_families = _SMALLEST_FAMILY * min(len(left_nodes), len(right_nodes)) <= sum(map(bool, right))
        are_phrases = not grid.delimited and any(" " in cell for cell in right)  # cut after their first word
        if are_phrases or not has_families:
            return []

    # In a tree no child comes twice, so the side with fewer different cells cannot be the children.
    may_be_sure = share_nodes and partner == 1 and grid.header is None
    readings = []
    if layout.form or len(right_nodes) >= len(left_nodes):
        readings += _one_way_round("parent-child", right, left, grid, layout, may_be_sure)
    if layout.form or len(left_nodes) >= len(right_nodes):
        readings += _one_way_round("child-parent", left, right, grid, layout, may_be_sure)
    return [reading for reading in readings if reading.tree or share_nodes or layout.form]


def referring_column(grid: CellGrid) -> int | None:
    """The first column that pairs at least half of the rows with other rows' ids, as parents or as children."""
    ids = set(grid.columns[0]) - {""}
    for at, cells in enumerate(grid.columns[1:], 1):
        partners = [cell for node, cell in zip(grid.columns[0], cells, strict=True) if cell and cell != node]
        could_be_shared = min(len(ids), len(set(partners)))
        are_ids = could_be_shared > 0 and len(ids.intersection(partners)) >= could_be_shared / 2
        if are_ids and len(partners) >= len(cells) / 2:
            return at
    return None


def are_chained(left: Column, right: Column) -> bool:
    """Whether one row ends with what another starts with, as the rows of an edge list do."""
    return not set(left).isdisjoint(end for start, end in zip(left, right, strict=True) if end != start)


def goes_below_pairs(grid: CellGrid) -> bool:
    """Whether the third column tells apart rows that start alike, so that to read only pairs would drop a level."""
    pairs = set(zip(*grid.columns[:2], strict=True))
    triples = set(zip(*grid.columns[:3], strict=True))
    return len(triples) > len(pairs)


def _pair_of_columns(grid: CellGrid, partner: int) -> tuple[Column, Column]:
    """With their header as a first row if it names a node: one called "name" is enough to make a row the header."""
    left = grid.columns[0]
    right = grid.columns[partner]
    if grid.header is not None and {grid.header[0], grid.header[partner]} & ({*left, *right} - {""}):
        return [grid.header[0], *left], [grid.header[partner], *right]
    return left, right


def _one_way_round(
    form: str, children: Column, parents: Column, grid: CellGrid, layout: TaxonomyLayout, may_be_sure: bool
) -> list[TreeReading]:
    has_header = grid.header is None and _starts_with_header(children, parents)
    first_row = 1 if has_header else 0
    build = partial(_tree_of_pairs, children[first_row:], parents[first_row:], grid.source, layout)
    readings = attempt(layout, form, build)
    # A root had to be added, though no empty parent says that there are several top nodes.
    falls_apart = any(tree.nodes[0] == ROOT for tree in trees_of(readings)) and "" not in parents
    sure = may_be_sure and not has_header and not falls_apart
    return [replace(reading, sure=sure, partial=len(grid.columns) > 2) for reading in readings]


def _starts_with_header(children: Column, parents: Column) -> bool:
    """Whether the first row names two things that no other row does, while the other rows have one root."""
    later_children = set(children[1:])
    later_parents = set(parents[1:]) - {""}
    first = {children[0], parents[0]}
    stands_alone = "" not in first and first.isdisjoint(later_children | later_parents)
    return stands_alone and len(later_parents) > 0 and len(later_parents - later_children) <= 1


def _tree_of_pairs(children: Column, parents: Column, source: str, layout: TaxonomyLayout) -> Tree:
    """Whatever is nobody's child is a top node."""
    pairs = [(child, parent) for child, parent in zip(children, parents, strict=True) if child and child != parent]
    placed = {child for child, _ in pairs}
    tops = [node for node in dict.fromkeys(parents) if node and node not in placed]
    nodes = tops + [child for child, _ in pairs]
    above = [None] * len(tops) + [parent or None for _, parent in pairs]
    return tree_of_edges(nodes, above, None, source, layout.several_parents)
