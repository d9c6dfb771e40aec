"""Numbers that could be read, but which the rest of the table shows to be likely the wrong ones."""

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.cells import mostly
from llp_spark.readers.layout import COUNTS, SKIP, to_paste
from llp_spark.readers.numbers import holds_numbers, read_numbers
from llp_spark.readers.totals import vocabulary
from llp_spark.readers.totals.rows.matching import BagRows
from llp_spark.readers.totals.sums import is_near
from llp_spark.readers.totals.tabulation import Tabulation
from llp_spark.readers.totals.vocabulary import is_like


def check_no_rival_total(table: Tabulation, found: BagRows) -> None:
    """A total that the user did not name, as of impressions, is in doubt if another column counts the rows."""
    if table.roles.total is None or table.layout.total_col or not table.has_rest_class:
        return
    if _equal_rows(table, table.total):
        return
    sheet = found.sheet
    for at in table.roles.others(sheet):
        if sheet.names[at] and holds_numbers(sheet, at) and _counts_rows(table, found, at):
            raise InputError(
                f'"{sheet.names[at]}" in {sheet.source} equals the bags\' rows. If the counts are out of it, give '
                f'{to_paste("total-col", sheet.names[at])}. If the rows are a sample of "{table.total_name}", give '
                f"{to_paste('total-col', table.total_name)}."
            )


def _counts_rows(table: Tabulation, found: BagRows, column: int) -> bool:
    """Whether a column gives each bag's rows, in its first line or added up over its lines."""
    try:
        sizes = np.nan_to_num(read_numbers(found.sheet, {column: COUNTS}, table.layout)[0].values)
    except InputError:  # a column that is not read may hold anything
        return False
    added_up = np.bincount(found.bags, sizes, len(table.rows))
    return _equal_rows(table, sizes[table.first_row]) or _equal_rows(table, added_up)


def _equal_rows(table: Tabulation, sizes: np.ndarray) -> bool:
    return mostly(is_near(sizes, table.rows)[table.is_listed])


def check_no_grand_total(table: Tabulation) -> None:
    """The data may have a bag called Total, and the table under that name the sum of all the others."""
    values = np.nan_to_num(table.values)
    sizes = values.sum(axis=1)
    largest = int(np.argmax(sizes))
    is_sum_of_others = (sizes > 0).sum() > 2 and is_near(2 * values[largest], values.sum(axis=0)).all()
    has_too_few_rows = table.rows[largest] < table.rows.sum() / 2
    if is_sum_of_others and has_too_few_rows and is_like(table.keys[largest].as_py(), vocabulary.LIKE_TOTAL):
        raise table.refuse(
            np.arange(len(sizes)) == largest,
            "has the sum of all the other bags' counts",
            f"If that is a grand total, put the bag's own counts there, or remove it and give "
            f"{to_paste('missing-totals', SKIP)}. If they are its own, rename the bag in the data and in the table.",
        )
