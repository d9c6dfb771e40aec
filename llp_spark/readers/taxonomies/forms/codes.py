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
from llp_spark.readers.taxonomies.readings import TreeReading, attempt, same_tree, trees_of
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import MAX_LEVELS, tree_of_paths
from llp_spark.taxonomy.tree import ROOT, Tree

_CODE = re.compile(rf"\S{{1,{MAX_LEVELS}}}")
_RANGE = re.compile(r"([^-–]+)[-–]([^-–]+)")
_SERIAL = re.compile(r"(?P<stem>\D*)(?P<number>0|[1-9]\d*)")
_LAST_CHARACTER = chr(0x10FFFF)  # after a code, it sorts behind every code that starts with that one


def code_readings(grid: CellGrid, layout: TaxonomyLayout) -> list[TreeReading]:
    """For each column of codes, the trees that its dots and its prefixes make. Where they differ, neither is sure."""
    found = {}
    for at, name in enumerate(grid.names):
        if layout.node_col and fold(name) != fold(layout.node_col):
            continue
        if readings := _readings_of(grid, at, layout):
            found[at] = readings
    if len(found) == 1:
        return next(iter(found.values()))
    return [replace(reading, column=grid.names[at]) for at, readings in found.items() for reading in readings]


def _readings_of(grid: CellGrid, at: int, layout: TaxonomyLayout) -> list[TreeReading]:
    first_row = 1 if grid.header is None and _starts_with_header(grid.columns[at]) else 0
    codes = grid.columns[at][first_row:]
    names = _names_beside(grid, at)[first_row:]
    if not all(map(_CODE.fullmatch, codes)):
        return []
    name_of = dict(zip(codes, names, strict=True))
    if len(set(zip(codes, names, strict=True))) > len(name_of):  # a code has two names
        return []
    is_key = at == 0 or bool(layout.node_col) or fold(grid.names[at]) in map(fold, NODES)
    are_numbered = sum(bool(re.search(r"\d", code)) for code in codes) >= len(codes) / 2
    if not is_key and (len(name_of) < len(codes) or not are_numbered):
        return []

    dotted = _dotted_readings(name_of, grid.source, layout)
    try_prefixes = layout.form == "prefix-codes" or (layout.form is None and are_numbered)  # words have prefixes too
    prefixed = _prefix_readings(name_of, grid.source, layout) if try_prefixes else []
    tree = prefixed[0].tree if prefixed else None
    if tree and all(same_tree(tree, other) for other in trees_of(dotted)):
        return [replace(prefixed[0], sure=bool(dotted) or _is_regular(tree))]
    return prefixed + dotted


def _dotted_readings(name_of: dict[str, str], source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    if not any("." in code.strip(".") for code in name_of):
        return []
    return attempt(layout, "dotted-codes", partial(_dotted_tree, name_of, source), sure=False)


def _prefix_readings(name_of: dict[str, str], source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    parent_of = _prefix_parents(name_of)
    if not any(parent_of.values()):
        return []
    return attempt(layout, "prefix-codes", partial(_prefix_tree, parent_of, name_of, source), sure=False)


def _starts_with_header(cells: Column) -> bool:
    """Whether the first cell is no code, or is a word that no code starts with."""
    first = cells[0]
    is_word = len(first) > 1 and not re.search(r"[\d.]", first)
    return not _CODE.fullmatch(first) or (is_word and not any(cell.startswith(first) for cell in cells[1:]))


def _names_beside(grid: CellGrid, at: int) -> Column:
    """The column that is called so, or else a neighbour that holds words, or else the codes themselves."""
    position_of = {fold(name): other for other, name in enumerate(grid.names) if other != at}
    for title in map(fold, (*NAMES, "description")):
        if title in position_of:
            return grid.columns[position_of[title]]
    for other in (at + 1, at - 1):
        if 0 <= other < len(grid.columns) and not any(map(str.isdigit, grid.columns[other])):
            return grid.columns[other]
    return grid.columns[at]


def _dotted_tree(name_of: dict[str, str], source: str) -> Tree:
    tree = tree_of_paths([code.rstrip(".").split(".") for code in name_of], ".", list(name_of), source)
    return replace(tree, names=tuple(name_of.get(code) or code for code in tree.nodes))


def _prefix_parents(name_of: dict[str, str]) -> dict[str, str | None]:
    """Each code's longest listed prefix or else the narrowest range, such as 31-33, that holds it."""
    ranges = _ranges(list(name_of))
    plain = set(name_of) - set(ranges)
    # A code with no name in a range only points to it: NAICS puts 311 straight under 31-33, not under 31.
    possible_parents = {code for code in plain if name_of[code]} if ranges else plain
    parent_of = {code: _longest_prefix(code, possible_parents) for code in name_of}
    if ranges:
        parent_of |= _range_parents(ranges, [code for code in plain if parent_of[code] is None])
    return parent_of


def _longest_prefix(code: str, among: set[str]) -> str | None:
    return next((code[:end] for end in range(len(code) - 1, 0, -1) if code[:end] in among), None)


def _range_parents(ranges: dict[str, tuple[str, str]], codes: Sequence[str]) -> dict[str, str | None]:
    """For each range and each of the plain `codes`, the narrowest range that holds it."""
    spans = ranges | {code: (code, code) for code in codes}
    first = {code: start for code, (start, _) in spans.items()}
    last = {code: end for code, (_, end) in spans.items()}
    widest_first = sorted(spans, key=last.__getitem__, reverse=True)
    parent_of: dict[str, str | None] = {}
    open_ranges: list[str] = []
    for code in sorted(widest_first, key=first.__getitem__):  # so that a range comes before all that it holds
        while open_ranges and last[open_ranges[-1]] < last[code]:
            open_ranges.pop()
        parent_of[code] = open_ranges[-1] if open_ranges else None
        if code in ranges:
            open_ranges.append(code)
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
    parent_of = parent_of | _section_parents(parent_of, source)
    names = [name_of[code] or code for code in parent_of]
    return tree_of_edges(list(parent_of), list(parent_of.values()), names, source)


def _section_parents(parent_of: dict[str, str | None], source: str) -> dict[str, str | None]:
    """Letters that no code starts with, such as ISIC's sections, head the numbered top codes listed below them."""
    tops = [code for code, parent in parent_of.items() if parent is None]
    sections = {code for code in tops if code.isalpha()} - set(parent_of.values())
    if not sections or not all(code in sections or code[0].isdigit() for code in tops):
        return {}
    section_of: dict[str, str | None] = {}
    section = None
    for code in tops:
        if code in sections:
            section = code
        else:
            section_of[code] = section
    if set(section_of.values()) != sections:  # a code stands above the first section, or a section is empty
        raise InputError(
            f'In {source}, no code starts with "{min(sections)}", and the rows are not in an order that shows '
            'which belong under it. Add a column "parent".'
        )
    return section_of


def _is_regular(tree: Tree) -> bool:
    """Whether the prefixes are no accident: all top codes are of one length, and each is extended."""
    tops = np.flatnonzero(tree.parents == 0) if tree.nodes[0] == ROOT else np.array([0])
    stems = [re.split("[-–]", tree.nodes[at])[0] for at in tops]
    if len(set(map(len, stems))) > 1 or tree.is_leaf[tops].any():
        return False
    starts = [start for start, _ in _ranges(tree.nodes).values()]
    ranges_in_doubt = len(set(starts)) < len(starts)  # 01-02 and 01-03 may as well be parts of 01
    has_sections = any(stem.isalpha() for stem in stems) and any(code[0].isdigit() for code in tree.nodes)
    return not (ranges_in_doubt or has_sections or _may_be_serial([code for code in tree.nodes if code != ROOT]))


def _may_be_serial(codes: Sequence[str]) -> bool:
    """Serial numbers begin with each other too, as 10 does with 1. They start from one digit, or leave few gaps."""
    matched = [match for code in codes if (match := _SERIAL.fullmatch(code))]
    if len(matched) < len(codes) or len({match["stem"] for match in matched}) > 1:
        return False
    numbers = [int(match["number"]) for match in matched]
    starts_from_one_digit = len(str(min(numbers))) == 1
    return starts_from_one_digit or len(numbers) > (max(numbers) - min(numbers)) / 2
