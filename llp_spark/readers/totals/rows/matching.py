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
from llp_spark.readers.cells import encode, first_true, is_empty
from llp_spark.readers.keys import KeyField, locate, spell_keys
from llp_spark.readers.layout import SKIP, ProportionsLayout, option, to_paste
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import vocabulary
from llp_spark.readers.totals.roles import Roles
from llp_spark.readers.totals.rows.lookalikes import lookalikes, taken_twins

MISSING_REMEDY = (
    f"Fill them in, or let their rows teach nothing with {to_paste('missing-totals', SKIP)}. But if they are missing "
    f"because small counts are withheld, give {option('suppressed-below')}: 1 if only zeros are."
)
_NUMERAL = r"\PL*\d.*"  # a cell with a digit before any letter
_WORD = r"\pL.*"  # a cell that starts with a letter
_SHOWN_KEYS = 5

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class BagRows:
    """The rows of a table that are bags of the data.

    bags: for each row of `sheet`, its position among the data's keys.
    rows: how many rows named a bag, with those that only head a section.
    respelt: how many bags were spelt another way.
    unused_bags: how many of the table's bags the data lack.
    """

    sheet: Sheet
    bags: np.ndarray
    rows: int
    respelt: int
    unused_bags: int


def find_bag_rows(
    sheet: Sheet, roles: Roles, fields: Sequence[KeyField], keys: pa.Array, layout: ProportionsLayout, is_part: bool
) -> BagRows:
    """Match the table's rows to the data's `keys`. `is_part`: these are only some bags, so it may list none of them."""
    # `listed` has the table's distinct keys, and `codes` each row's position among them.
    listed, codes = encode(spell_keys([sheet.columns[at] for at in roles.keys], fields, keys, sheet.place))
    positions, respelt = locate(keys, listed, fields)
    is_found = positions >= 0
    bag_of_listed = np.full(len(listed), -1)
    bag_of_listed[positions[is_found]] = np.flatnonzero(is_found)
    is_taken = bag_of_listed >= 0
    bags = bag_of_listed[codes]
    is_bag = is_taken[codes]

    if not is_bag.all():
        _check_one_table(sheet, roles, is_bag)
        if roles.within_bag:
            _check_keys_are_filled(sheet, roles, bags)
            _check_one_spelling(sheet, roles, listed, codes, taken_twins(listed, is_taken)[codes])

    absent = keys.filter(~is_found)
    unused = listed.filter(~is_taken).drop_null()
    may_be_absent = layout.bags_may_be_absent and (is_part or is_found.any())
    if len(absent) and not may_be_absent:
        raise _absent_bags(sheet.source, absent, len(keys), unused)
    _check_no_lookalikes(sheet.source, absent, listed, is_taken)
    if len(unused):
        log.info("The rows of %s for %s name no bag of the data.", sheet.source, show_keys(unused))

    kept = is_bag & ~_heads_a_section(sheet, roles, codes)
    unused_bags = _count_bags(sheet.filter(~is_bag), roles, listed, codes[~is_bag])
    return BagRows(sheet.filter(kept).check(), bags[kept], int(is_bag.sum()), respelt, unused_bags)


def show_keys(keys: pa.Array) -> str:
    return quote_some(map(show_key, keys[:_SHOWN_KEYS].to_pylist()), len(keys), _SHOWN_KEYS)


def _beside_keys(sheet: Sheet, roles: Roles) -> list[int]:
    return [at for at in range(len(sheet.names)) if at not in roles.keys]


def _heads_a_section(sheet: Sheet, roles: Roles, codes: np.ndarray) -> np.ndarray:
    """The rows that hold only a key, of which other rows hold more."""
    is_filled = np.zeros(len(sheet), bool)
    for at in _beside_keys(sheet, roles):
        is_filled |= ~is_empty(sheet.columns[at])
    return ~is_filled & (np.bincount(codes, is_filled)[codes] > 0)


def _count_bags(rows: Sheet, roles: Roles, listed: pa.Array, codes: np.ndarray) -> int:
    """How many of these rows' keys are bags: not a footnote, which has no numbers, and not a grand total."""
    has_numbers = np.zeros(len(rows), bool)
    for at in _beside_keys(rows, roles):
        has_numbers |= matches(rows.text(at), _NUMERAL)
    keys = listed.take(np.unique(codes[has_numbers])).drop_null()
    return int((~matches(keys, vocabulary.TOTAL)).sum())


def _absent_bags(source: str, absent: pa.Array, all_bags: int, unused: pa.Array) -> InputError:
    hint = f" Its bags that have no rows are {show_keys(unused)}." if len(unused) else ""
    remedy = MISSING_REMEDY if len(absent) < all_bags else f"Check the table and {option('bag-col')}."
    return InputError(
        f"{len(absent):,} of the data's {all_bags:,} bags have rows but no proportions in {source}: "
        f"{show_keys(absent)}.{hint} {remedy}"
    )


def _check_no_lookalikes(source: str, absent: pa.Array, listed: pa.Array, is_taken: np.ndarray) -> None:
    if twins := lookalikes(absent, listed, is_taken):
        ours, theirs = map(show_key, twins[0])
        raise InputError(
            f'The bag "{ours}" is absent from {source}, which has "{theirs}". Bags that are spelt so nearly '
            f"alike ({len(twins):,} here) are not taken for withheld or missing. Spell them the same way or, if they "
            "are other bags, list them in the table with empty cells."
        )


def _check_one_table(sheet: Sheet, roles: Roles, is_bag: np.ndarray) -> None:
    """Between bags, a row that names the key columns and renames another starts a table with other columns."""
    if sheet.has_parts:  # no one row repeats such a header
        return
    bags_so_far = np.cumsum(is_bag)
    between = sheet.filter(~is_bag & (bags_so_far > 0) & (bags_so_far < is_bag.sum()))
    names_keys = np.ones(len(between), bool)
    renames = np.zeros(len(between), bool)
    for at, name in enumerate(sheet.names):
        cells = between.text(at)
        repeats_name = np.asarray(pc.equal(pc.utf8_lower(cells).fill_null(""), name.lower()))
        renames |= matches(cells, _WORD) & ~repeats_name
        if at in roles.keys:
            names_keys &= repeats_name
    if (names_keys & renames).any():
        place = between.place(first_true(names_keys & renames))
        raise InputError(f"A second table starts under another header ({place}). Keep one in the file.")


def _check_one_spelling(sheet: Sheet, roles: Roles, listed: pa.Array, codes: np.ndarray, twins: np.ndarray) -> None:
    """Rows that hold just what a bag lacks, under nearly its key, are likely its own.

    codes: each row's key, as a position in `listed`. twins: that of the bag it resembles, or else its own.
    """
    is_lookalike = twins != codes
    if not is_lookalike.any():
        return
    slots = sheet.groups(roles.within_bag, within=twins)
    bag_fills_slot = np.bincount(slots, ~is_lookalike)[slots] > 0
    key_overlaps_bag = np.bincount(codes, bag_fills_slot)[codes] > 0
    completes_bag = is_lookalike & ~key_overlaps_bag & ~is_empty(sheet.columns[roles.within_bag[0]])
    if completes_bag.any():
        row = first_true(completes_bag)
        theirs = show_key(listed[codes[row]].as_py())
        ours = show_key(listed[twins[row]].as_py())
        raise InputError(
            f'"{theirs}" ({sheet.place(row)}) seems to be the bag "{ours}" in another letter case or with other '
            f"spaces or marks. Spell them the same way or, if it is another bag, leave it out with "
            f"{option('proportions-where')}."
        )


def _check_keys_are_filled(sheet: Sheet, roles: Roles, bags: np.ndarray) -> None:
    """Where a bag needs several rows, but each has one and then rows with no key, those may be the bag's too."""
    is_bag = bags >= 0
    if is_bag.sum() < 2 or np.bincount(bags[is_bag]).max() > 1:
        return
    lacks_key = np.any([is_empty(sheet.columns[at]) for at in roles.keys], axis=0)
    follows_bag = np.append(False, is_bag[:-1])
    goes_on = follows_bag & lacks_key & ~is_empty(sheet.columns[roles.within_bag[0]])
    if goes_on.sum() > is_bag.sum() / 2:
        raise InputError(
            f"A bag's key seems to stand only in its first row ({sheet.place(first_true(goes_on))} has none). "
            "Fill it in on every row."
        )
