"""Rows of a table of proportions that are no bag: footnotes, section titles, repeated headers and totals."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.tables import headings
from llp_spark.tables.cells import is_empty, matches
from llp_spark.tables.roles import Roles
from llp_spark.tables.sheet import Sheet

_FOOTNOTE = r"(?:sources?|notes?):(?: .*)?"


def without_remarks(sheet: Sheet, roles: Roles) -> Sheet:
    """Drop footnotes, section titles, which fill one cell, and the header where a later page repeats it."""
    filled = sum((~is_empty(column)).astype(np.int16) for column in sheet.columns)
    valueless = np.all([is_empty(sheet.columns[at]) for at in roles.numbers], axis=0)
    sheet = sheet.filter(~(valueless & (filled == 1)) & ~_any_cell(sheet, [0], _FOOTNOTE))

    header = _repeats_names(sheet, roles.keys)
    if header.any():
        same = _repeats_names(sheet, roles.values)
        header &= same | _any_cell(sheet, roles.values, r"\pL.*")  # with numbers, it is a bag named like its column
        for row in np.flatnonzero(header & ~same)[:1]:
            raise InputError(f"A second table starts under another header ({sheet.place(row)}). Keep one in the file.")
    return sheet.filter(~header)


def total_rows(sheet: Sheet, roles: Roles) -> np.ndarray:
    """The rows whose key says Total; or that have no key, and say it in another column."""
    keyless = np.any([is_empty(sheet.columns[at]) for at in roles.keys], axis=0)
    if keyless.any():
        keyless &= _any_cell(sheet, range(len(sheet.names)), headings.TOTAL_ROW)
    return keyless | _any_cell(sheet, roles.keys, headings.TOTAL_ROW)


def percent_rows(sheet: Sheet, roles: Roles, among: np.ndarray) -> np.ndarray:
    """Which of the rows `among` have a percent sign."""
    found = among.copy()
    found[among] = _any_cell(sheet.filter(among), roles.numbers, ".*%")
    return found


def ends_in_sums(sheet: Sheet, roles: Roles, values: np.ndarray) -> bool:
    """Whether the last row has no key and adds up those above it, as a spreadsheet's sum formula does."""
    if len(sheet) < 3 or any(sheet.columns[at][-1].is_valid for at in roles.keys):
        return False
    return np.allclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-9)


def _repeats_names(sheet: Sheet, columns: Iterable[int]) -> np.ndarray:
    found = np.ones(len(sheet), bool)
    for at in columns:
        cells = sheet.columns[at]
        found &= pa.types.is_string(cells.type) and np.asarray(pc.equal(cells, sheet.names[at]).fill_null(False))
    return found


def _any_cell(sheet: Sheet, columns: Iterable[int], pattern: str) -> np.ndarray:
    found = np.zeros(len(sheet), bool)
    for at in columns:
        if pa.types.is_string(sheet.columns[at].type):
            found |= matches(sheet.columns[at], pattern)
    return found
