"""The rows of a table of proportions that are bags of the data. No other row is read."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.proportions.bags.totals import show_key
from llp_spark.readers.cells import encode, group_codes, is_empty
from llp_spark.readers.keys import KeyField, locate, spell_keys
from llp_spark.readers.layout import SKIP, ProportionsLayout, option, to_paste
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.lookalikes import lookalikes, taken_twins
from llp_spark.readers.totals.roles import Roles

MISSING_REMEDY = (
    f"Fill them in, or let their rows teach nothing with {to_paste('missing-totals', SKIP)}. But if they are missing "
    f"because small counts are withheld, give {option('suppressed-below')}: 1 if only zeros are."
)
_NUMERAL = r"\PL*\d.*"

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class BagLines:
    """bags: for each row of `sheet`, its position among the data's keys.

    rows: how many rows named a bag. respelt: the bags that were spelt another way. unused_bags: the table's others.
    """

    sheet: Sheet
    bags: np.ndarray
    rows: int
    respelt: int
    unused_bags: int


def find_bag_rows(
    sheet: Sheet, roles: Roles, fields: Sequence[KeyField], keys: pa.Array, layout: ProportionsLayout, is_part: bool
) -> BagLines:
    """`is_part`: these are only some of the data's bags, so it may be that none is listed."""
    listed, codes = encode(spell_keys([sheet.columns[at] for at in roles.keys], fields, keys, sheet.place))
    found, respelt = locate(keys, listed, fields)
    bag_of_listed = np.full(len(listed), -1)
    bag_of_listed[found[found >= 0]] = np.flatnonzero(found >= 0)
    bags, absent, unused = bag_of_listed[codes], keys.filter(found < 0), listed.filter(bag_of_listed < 0).drop_null()

    if not (bags >= 0).all():
        _check_one_table(sheet, roles, bags >= 0)
    if not (bags >= 0).all() and roles.within_bag:
        _check_keys_are_filled(sheet, roles, bags)
        _check_one_spelling(sheet, roles, listed, codes, taken_twins(listed, bag_of_listed >= 0)[codes])
    may_be_absent = layout.bags_may_be_absent and (is_part or len(absent) < len(keys))
    if len(absent) and not may_be_absent:
        hint = f" Its bags that have no rows are {show_keys(unused)}." if len(unused) else ""
        remedy = MISSING_REMEDY if len(absent) < len(keys) else f"Check the table and {option('bag-col')}."
        raise InputError(
            f"{len(absent):,} of the data's {len(keys):,} bags have rows but no proportions in {sheet.source}: "
            f"{show_keys(absent)}.{hint} {remedy}"
        )
    if twins := lookalikes(absent, listed, bag_of_listed >= 0):
        ours, theirs = map(show_key, twins[0])
        raise InputError(
            f'The bag "{ours}" is absent from {sheet.source}, which has "{theirs}". Bags that are spelt so nearly '
            f"alike ({len(twins):,} here) are not taken for withheld or missing. Spell them the same way or, if they "
            "are other bags, list them in the table with empty cells."
        )

    if len(unused):
        log.info("The rows of %s for %s name no bag of the data.", sheet.source, show_keys(unused))
    others = sheet.filter(bags < 0)
    cells = [at for at in range(len(sheet.names)) if at not in roles.keys]
    has_numbers = np.any([matches(others.text(at), _NUMERAL) for at in cells], axis=0)
    other_bags = listed.take(np.unique(codes[bags < 0][np.flatnonzero(has_numbers)])).drop_null()

    # A key alone heads a section, unless it is all that the table has of a bag.
    kept = (bags >= 0) & np.any([~is_empty(sheet.columns[at]) for at in cells], axis=0)
    kept |= (bags >= 0) & (np.bincount(codes, kept)[codes] == 0)
    unused_bags = int((~matches(other_bags, headings.TOTAL)).sum())
    return BagLines(sheet.filter(kept).check(), bags[kept], len(sheet) - len(others), respelt, unused_bags)


def show_keys(keys: pa.Array) -> str:
    return quote_some(map(show_key, keys[:5].to_pylist()), len(keys))


def _check_one_table(sheet: Sheet, roles: Roles, is_bag: np.ndarray) -> None:
    """Between bags, a row that names the key columns and renames another starts a table with other columns."""
    rows = np.flatnonzero(is_bag)
    between = ~is_bag & (np.cumsum(is_bag) > 0) & (np.cumsum(is_bag) < len(rows))
    others = sheet.filter(between)
    cells = [pc.utf8_lower(others.text(at)).fill_null("") for at in range(len(sheet.names))]
    same = [np.asarray(pc.equal(cell, name.lower())) for cell, name in zip(cells, sheet.names, strict=True)]
    renamed = [matches(others.text(at), r"\pL.*") & ~is_same for at, is_same in enumerate(same) if not sheet.has_parts]
    for row in np.flatnonzero(np.all([same[at] for at in roles.keys], axis=0) & np.any(renamed, axis=0))[:1]:
        raise InputError(f"A second table starts under another header ({others.place(row)}). Keep one in the file.")


def _check_one_spelling(sheet: Sheet, roles: Roles, listed: pa.Array, codes: np.ndarray, twins: np.ndarray) -> None:
    """Rows that hold just what a bag lacks, under nearly its key, are likely its own. `codes`, `twins`: in `listed`."""
    is_other = twins != codes
    if not is_other.any():
        return
    cells = group_codes([pa.array(twins), *map(sheet.text, roles.within_bag)])
    bag_has_it = np.bincount(cells, ~is_other)[cells] > 0
    completes = is_other & (np.bincount(codes, bag_has_it)[codes] == 0) & ~is_empty(sheet.columns[roles.within_bag[0]])
    for row in np.flatnonzero(completes)[:1]:
        theirs, ours = (show_key(listed[at].as_py()) for at in (codes[row], twins[row]))
        raise InputError(
            f'"{theirs}" ({sheet.place(row)}) seems to be the bag "{ours}" in another letter case or with other '
            f"spaces or marks. Spell them the same way or, if it is another bag, leave it out with "
            f"{option('proportions-where')}."
        )


def _check_keys_are_filled(sheet: Sheet, roles: Roles, bags: np.ndarray) -> None:
    """Where a bag needs several rows, but each has one and then rows with no key, those may be the bag's too."""
    rows = np.flatnonzero(bags >= 0)
    telling = roles.within_bag
    if len(rows) < 2 or np.bincount(bags[rows]).max() > 1:
        return
    goes_on = np.any([is_empty(sheet.columns[at]) for at in roles.keys], axis=0) & ~is_empty(sheet.columns[telling[0]])
    following = rows[np.append(goes_on, False)[rows + 1]] + 1
    if 2 * len(following) > len(rows):
        raise InputError(
            f"A bag's key seems to stand only in its first row ({sheet.place(following[0])} has none). "
            "Fill it in on every row."
        )
