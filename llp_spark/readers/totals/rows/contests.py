"""Long tables that hold several contests at once: refuse them, and name the column that tells them apart."""

from collections.abc import Sequence

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.grammar.patterns import matches
from llp_spark.readers.cells import first_rows
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import vocabulary
from llp_spark.readers.totals.roles import Roles
from llp_spark.readers.totals.rows.filters import filters_by, keep_commonest, keep_filled
from llp_spark.readers.totals.vocabulary import is_like


def check_one_contest(sheet: Sheet, roles: Roles, columns: Sequence[int], bags: np.ndarray, where: str | None) -> None:
    """Refuse a long table in which one of the `columns` splits a bag's classes into separate questions."""
    assert roles.label is not None
    if not columns:
        return
    is_class = ~matches(sheet.text(roles.label), vocabulary.LIKE_TOTAL)
    if not is_class.any():
        return
    sheet = sheet.filter(is_class)
    for at in columns:
        name = sheet.names[at]
        if not name or is_like(name, vocabulary.LIKE_PARTY) or filters_by(where, name):
            continue
        is_named_so = is_like(name, vocabulary.LIKE_CONTEST) and at not in roles.parts
        if _splits_into_contests(sheet, at, roles.label, bags[is_class], is_named_so):
            raise InputError(
                f'{sheet.source} holds several contests, told apart by the column "{name}": '
                f"{quote_some(sheet.text(at).drop_null().unique().to_pylist())}. Their shares cannot be pooled: "
                f"pick one, as with {keep_commonest(sheet, at)}. If they are one contest, give {keep_filled(name)}."
            )


def _splits_into_contests(sheet: Sheet, column: int, label: int, bags: np.ndarray, is_named_so: bool) -> bool:
    """The column splits each bag into groups of rows. A group that holds several classes is a contest.

    If the column is named like one of contests, a contest beside any other group is enough. Otherwise it takes two
    contests in one bag, and each class must always have the same cell in the column.
    """
    groups = sheet.groups([column], within=bags)
    row_of_each_class = first_rows(sheet.groups([label], within=groups))
    classes_in_group = np.bincount(groups[row_of_each_class])
    bag_of_group = bags[first_rows(groups)]
    contests_in_bag = np.bincount(bag_of_group, classes_in_group > 1)
    if is_named_so:
        groups_in_bag = np.bincount(bag_of_group)
        return bool(((groups_in_bag > 1) & (contests_in_bag > 0)).any())
    return contests_in_bag.max() > 1 and sheet.groups([label, column]).max() == sheet.groups([label]).max()
