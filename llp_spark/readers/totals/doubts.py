"""Numbers that could be read, but which the rest of the table shows to be likely the wrong ones."""

from contextlib import suppress

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.layout import COUNTS, SKIP, to_paste
from llp_spark.readers.numbers import holds_numbers, read_numbers
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.bag_lines import BagLines
from llp_spark.readers.totals.headings import is_like
from llp_spark.readers.totals.sums import is_near
from llp_spark.readers.totals.tabulation import Tabulation


def check_no_rival_total(table: Tabulation, found: BagLines) -> None:
    """A total that the user did not name, as of impressions, is in doubt if another column counts the rows."""
    sheet, listed = found.sheet, table.first_row >= 0

    def is_rows(sizes: np.ndarray) -> bool:
        return bool(2 * is_near(sizes, table.rows)[listed].sum() > listed.sum())

    if table.roles.total is None or table.layout.total_col or not table.has_rest_class or is_rows(table.total):
        return
    for at in (at for at in table.roles.others(sheet) if sheet.names[at] and holds_numbers(sheet, at)):
        cells = np.zeros(len(sheet))
        with suppress(InputError):  # a column that is not read may hold anything
            cells = np.nan_to_num(read_numbers(sheet, {at: COUNTS}, table.layout)[0].values)
        if is_rows(cells[table.first_row]) or is_rows(np.bincount(found.bags, cells, len(listed))):
            raise InputError(
                f'"{sheet.names[at]}" in {sheet.source} equals the bags\' rows. If the counts are out of it, give '
                f'{to_paste("total-col", sheet.names[at])}. If the rows are a sample of "{table.total_name}", give '
                f"{to_paste('total-col', table.total_name)}."
            )


def check_no_grand_total(table: Tabulation) -> None:
    """The data may have a bag called Total, and the table under that name the sum of all the others."""
    values = np.nan_to_num(table.values)
    sizes = values.sum(axis=1)
    at = int(np.argmax(sizes))
    is_sum = (sizes > 0).sum() > 2 and is_near(2 * values[at], values.sum(axis=0)).all()
    if is_sum and is_like(table.keys[at].as_py(), headings.LIKE_TOTAL) and 2 * table.rows[at] < table.rows.sum():
        raise table.refuse(
            np.arange(len(sizes)) == at,
            "has the sum of all the other bags' counts",
            f"If that is a grand total, put the bag's own counts there, or remove it and give "
            f"{to_paste('missing-totals', SKIP)}. If they are its own, rename the bag in the data and in the table.",
        )
