"""Codes that spell their own ancestors, as ICD, NAICS and COFOG do."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.cells import fold
from llp_spark.readers.taxonomies.grid import CellGrid, Column
from llp_spark.readers.taxonomies.layout import NAMES, NODES, TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, same_tree
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import MAX_LEVELS, tree_of_paths
from llp_spark.taxonomy.tree import ROOT, Tree

_CODE = re.compile(rf"\S{{1,{MAX_LEVELS}}}")
_RANGE = re.compile(r"([^-–]+)[-–]([^-–]+)")
_LAST_CHARACTER = chr(0x10FFFF)


def code_readings(rows: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """For each column of codes, the trees that its dots and its prefixes make. Where they differ, neither is sure."""
    found = {at: readings for at in _candidates(rows, layout) if (readings := _readings_of(rows, at, layout))}
    if len(found) == 1:
        return found.popitem()[1]
    return [replace(reading, column=rows.name_of(at)) for at, readings in found.items() for reading in readings]


def _candidates(rows: CellGrid, layout: TaxonomyLayout) -> list[int]:
    everything = range(len(rows.columns))
    return [at for at in everything if not layout.node_col or fold(rows.name_of(at)) == fold(layout.node_col)]


def _readings_of(rows: CellGrid, at: int, layout: TaxonomyLayout) -> list[TreeReading]:
    skip = int(rows.header is None and _is_heading(rows.columns[at]))
    codes = rows.columns[at][skip:]
    names = _names_beside(rows, at)[skip:]
    if not all(map(_CODE.fullmatch, codes)) or len(set(zip(codes, names, strict=True))) > len(set(codes)):
        return []
    name_of = dict(zip(codes, names, strict=True))
    is_key = at == 0 or bool(layout.node_col) or fold(rows.name_of(at)) in map(fold, NODES)
    numbered = 2 * sum(bool(re.search(r"\d", code)) for code in codes) >= len(codes)
    if not is_key and (len(name_of) < len(codes) or not numbered):
        return []
    dotted, prefixed = [], []
    if any("." in code.strip(".") for code in codes):
        dotted = attempt(layout, "dotted-codes", partial(_dotted_tree, name_of, rows.source), sure=False)
    wanted = layout.form == "prefix-codes" or (layout.form is None and numbered)  # words begin with each other too
    if wanted and any((parent_of := _prefix_parents(name_of)).values()):
        prefixed = attempt(layout, "prefix-codes", partial(_prefix_tree, parent_of, name_of, rows.source), sure=False)
    trees = [reading.tree for reading in (*prefixed, *dotted) if reading.tree]
    if prefixed and prefixed[0].tree and same_tree(trees[0], trees[-1]):
        return [replace(prefixed[0], sure=bool(dotted) or _is_regular(trees[0]))]
    return prefixed + dotted


def _is_heading(cells: Column) -> bool:
    first = cells[0]
    is_word = len(first) > 1 and not re.search(r"[\d.]", first)
    return not _CODE.fullmatch(first) or (is_word and not any(cell.startswith(first) for cell in cells[1:]))


def _names_beside(rows: CellGrid, at: int) -> Column:
    """The column of names, or else a neighbour that holds words."""
    titles = [fold(name) for name in (*NAMES, "description")]
    others = {fold(rows.name_of(other)): cells for other, cells in enumerate(rows.columns) if other != at}
    neighbours = [rows.columns[other] for other in (at + 1, at - 1) if 0 <= other < len(rows.columns)]
    beside = [cells for cells in neighbours if not any(map(str.isdigit, cells))]
    return [*(others[title] for title in titles if title in others), *beside, rows.columns[at]][0]


def _dotted_tree(name_of: dict[str, str], source: str) -> Tree:
    tree = tree_of_paths([code.rstrip(".").split(".") for code in name_of], ".", list(name_of), source)
    return replace(tree, names=tuple(name_of.get(code) or code for code in tree.nodes))


def _prefix_parents(name_of: dict[str, str]) -> dict[str, str | None]:
    """Each code's longest listed prefix or else the narrowest range, such as 31-33, that holds it."""
    spans = _ranges(list(name_of))
    plain = set(name_of) - set(spans)
    # A code with no name in a range only points to it: NAICS puts 311 straight under 31-33, not under 31.
    heads = {code for code in plain if name_of[code]} if spans else plain
    parent_of = {
        code: next((code[:end] for end in range(len(code) - 1, 0, -1) if code[:end] in heads), None) for code in name_of
    }
    if spans:
        spans |= {code: (code, code) for code in plain if parent_of[code] is None}
        around: list[str] = []
        for code in sorted(sorted(spans, key=lambda code: spans[code][1], reverse=True), key=lambda c: spans[c][0]):
            while around and spans[around[-1]][1] < spans[code][1]:
                around.pop()
            parent_of[code] = around[-1] if around else None
            around += [] if code in plain else [code]
    return parent_of


def _ranges(codes: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The first and last code that each range holds; none unless every code with a dash is a range."""
    ends = {code: _RANGE.fullmatch(code) for code in codes if "-" in code or "–" in code}
    spans = {
        code: (match[1], match[2] + _LAST_CHARACTER)
        for code, match in ends.items()
        if match and len(match[1]) == len(match[2]) and match[1] <= match[2]
    }
    return spans if len(spans) == len(ends) else {}


def _prefix_tree(parent_of: dict[str, str | None], name_of: dict[str, str], source: str) -> Tree:
    """Letters that no code starts with, such as ISIC's sections, head the numbered codes listed below them."""
    tops = [code for code, parent in parent_of.items() if parent is None]
    sections = {code for code in tops if code.isalpha()} - set(parent_of.values())
    if sections and all(code in sections or code[0].isdigit() for code in tops):
        parent_of, section = dict(parent_of), None
        for code in tops:
            parent_of[code], section = (None, code) if code in sections else (section, section)
        if tops[0] not in sections or not sections <= set(parent_of.values()):
            raise InputError(
                f'In {source}, no code starts with "{min(sections)}", and the rows are not in an order that shows '
                'which belong under it. Add a column "parent".'
            )
    return tree_of_edges(list(parent_of), list(parent_of.values()), [name_of[c] or c for c in parent_of], source)


def _is_regular(tree: Tree) -> bool:
    """Whether the prefixes are no accident: all top codes are of one length, and each is extended."""
    tops = np.flatnonzero(tree.parents == 0) if tree.nodes[0] == ROOT else np.zeros(1, int)
    stems = [re.split("[-–]", tree.nodes[at])[0] for at in tops]
    if len(set(map(len, stems))) > 1 or tree.is_leaf[tops].any():
        return False
    starts = [start for start, _ in _ranges(tree.nodes).values()]
    ranges_in_doubt = len(set(starts)) < len(starts)  # 01-02 and 01-03 may as well be parts of 01
    has_sections = any(stem.isalpha() for stem in stems) and any(code[0].isdigit() for code in tree.nodes)
    return not (ranges_in_doubt or has_sections or _may_be_serial([code for code in tree.nodes if code != ROOT]))


def _may_be_serial(codes: Sequence[str]) -> bool:
    """Serial numbers begin with each other too, as 10 does with 1. They start from one digit, or leave few gaps."""
    matched = [match for code in codes if (match := re.fullmatch(r"(\D*)(0|[1-9]\d*)", code))]
    if len(matched) < len(codes) or len({match[1] for match in matched}) > 1:
        return False
    numbers = [int(match[2]) for match in matched]
    return len(str(min(numbers))) == 1 or 2 * len(numbers) > max(numbers) - min(numbers)
