"""Edge lists that do not say which column is the parent."""

from dataclasses import replace
from functools import partial

from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.tree import ROOT, Tree

PAIR_FORMS = ("parent-child", "child-parent")
_SMALLEST_FAMILY = 1.5  # children a parent, on average. Below that, the rows are ids beside names, a few of them alike


def pair_readings(rows: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """The first column and its partner, either way round. Sure only where they lead every row and make one tree."""
    if len(rows.columns) < 2:
        return []
    partner = referring_column(rows) or 1
    left, right = rows.columns[0], rows.columns[partner]
    if rows.header is not None and {rows.header[0], rows.header[partner]} & ({*left, *right} - {""}):
        left, right = [rows.header[0], *left], [rows.header[partner], *right]  # a node called "name" made it a header
    distinct = {"child-parent": set(left) - {""}, "parent-child": set(right) - {""}}
    fewer, more = sorted(map(len, distinct.values()))
    chained = not distinct["child-parent"].isdisjoint(distinct["parent-child"])
    has_families = _SMALLEST_FAMILY * fewer <= sum(map(bool, right))
    are_phrases = not rows.delimited and any(" " in cell for cell in right)  # cut after their first word
    if layout.form is None and not chained and (are_phrases or not has_families):
        return []
    readings = []
    for form, children, parents in zip(PAIR_FORMS, (right, left), (left, right), strict=True):
        # In a tree no child comes twice, so the side with fewer different cells cannot be the children.
        if layout.form == form or (layout.form is None and len(distinct[form]) == more):
            skip = int(rows.header is None and _starts_with_header(children, parents))
            plain = partner == 1 and rows.header is None and not skip
            build = partial(_tree_of_pairs, children[skip:], parents[skip:], rows.source, layout)
            for reading in attempt(layout, form, build):
                joined = reading.tree is None or reading.tree.nodes[0] != ROOT or "" in parents
                readings.append(replace(reading, sure=plain and chained and joined, partial=len(rows.columns) > 2))
    return [reading for reading in readings if reading.tree or chained or layout.form]


def referring_column(rows: CellGrid) -> int | None:
    """The first column that pairs at least half of the rows with other rows' ids, as parents or as children."""
    ids = set(rows.columns[0]) - {""}
    for at, cells in enumerate(rows.columns[1:], 1):
        others = [cell for node, cell in zip(rows.columns[0], cells, strict=True) if cell and cell != node]
        shared = len(ids.intersection(others))
        if 2 * len(others) >= len(cells) and 2 * shared >= min(len(ids), len(set(others))) > 0:
            return at
    return None


def _starts_with_header(children: Column, parents: Column) -> bool:
    """Whether the first row names two things that no other row does, while the other rows have one root."""
    below = set(children[1:])
    above = set(parents[1:]) - {""}
    first = {children[0], parents[0]}
    return "" not in first and first.isdisjoint(below | above) and len(above) > 0 and len(above - below) <= 1


def _tree_of_pairs(children: Column, parents: Column, source: str, layout: TaxonomyLayout) -> Tree:
    """Whatever is nobody's child is a top node."""
    pairs = [(child, parent) for child, parent in zip(children, parents, strict=True) if child and child != parent]
    placed = {child for child, _ in pairs}
    tops = [node for node in dict.fromkeys(parents) if node and node not in placed]
    nodes = tops + [child for child, _ in pairs]
    above = [None] * len(tops) + [parent or None for _, parent in pairs]
    return tree_of_edges(nodes, above, None, source, layout.several_parents)
