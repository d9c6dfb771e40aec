"""The one reader of label proportions: any table of totals in, `Totals` out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.proportions.bags.totals import Totals
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import COUNTS, SKIP, ProportionsLayout, option
from llp_spark.readers.sheet import MAX_ROWS, Sheet, read_sheet
from llp_spark.readers.totals.bag_lines import MISSING_REMEDY, find_bag_rows, show_keys
from llp_spark.readers.totals.classes import Known, confirm_classes, with_total_labels
from llp_spark.readers.totals.dicts import as_table
from llp_spark.readers.totals.doubts import check_no_grand_total, check_no_rival_total
from llp_spark.readers.totals.roles import Roles, named_roles, with_numbers
from llp_spark.readers.totals.shares import check_values, compute_shares
from llp_spark.readers.totals.tabulation import Tabulation, plain_names, sort_classes, tabulate
from llp_spark.readers.totals.tally import Tally, rate_note
from llp_spark.readers.totals.units import settle_units

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class Job:
    """What the job knows beside the table.

    check_bags_are_whole: refuses data that lack some rows of a bag. It is called if counts are out of those rows.
    """

    known_classes: Known = lambda _: ()
    check_bags_are_whole: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class TableReading:
    """How a table was read. The parts of a large one share all of it but the `tally`.

    names: its reported classes. column_notes: what the user should know of its columns.
    """

    roles: Roles
    names: tuple[str, ...]
    units: str
    is_out_of_rows: bool
    column_notes: tuple[str, ...]
    tally: Tally

    def notes(self, table_rows: int, totals: Totals, counts: np.ndarray) -> tuple[str, ...]:
        """`counts`: of each class, over all bags."""
        rate = [rate_note(totals, counts)] if self.is_out_of_rows else []
        return (*self.column_notes, *self.tally.notes(table_rows), *rate)


@dataclass(frozen=True)
class ReportedProportions:
    """A table of proportions that waits for the data's bags.

    If `sheet` is a part of the table, `labels`, `listed_bags` and `listed_rows` are the whole's, and `settled` is the
    first part's.
    """

    sheet: Sheet
    fields: Sequence[KeyField]
    layout: ProportionsLayout
    roles: Roles
    job: Job = Job()
    labels: Sequence[str] = ()
    listed_bags: int | None = None
    listed_rows: int | None = None
    settled: TableReading | None = None

    def match(self, keys: pa.Array, rows: np.ndarray) -> Totals:
        """The totals of the data's bags, given their distinct keys and their rows, in the order of `keys`."""
        return self.read(keys, rows)[0]

    def read(self, keys: pa.Array, rows: np.ndarray) -> tuple[Totals, TableReading]:
        keys, layout, settled = _checked_keys(keys, rows), self.layout, self.settled

        # 1. Find the rows that are bags, and add them up.
        found = find_bag_rows(self.sheet, self.roles, self.fields, keys, layout, is_part=settled is not None)
        roles = settled.roles if settled else with_numbers(self.roles, found.sheet, self.sheet, layout)
        listed = tabulate(found, roles, keys, rows.astype(float), layout, self._more_labels(found.sheet))
        skipped = _without_totals(listed)
        table = listed.of_bags(~skipped)

        # 2. Settle the classes and the unit.
        if settled:
            table = with_total_labels(table, [name for name in table.names if name not in settled.names])
            notes = list(settled.column_notes)
        else:
            check_no_rival_total(listed, found)
            check_no_grand_total(listed)
            table, notes = confirm_classes(table, self.job.known_classes)
        units = settled.units if settled else settle_units(table)
        is_out_of_rows = units == COUNTS and table.has_rest_class and bool(np.isnan(table.total).any())
        if is_out_of_rows:
            self.job.check_bags_are_whole()

        # 3. Check the numbers, and turn them into shares.
        miscounted = check_values(table, units)
        totals = _totals(table, units, keys, rows, skipped)
        blank = np.isnan(totals.shares).all(axis=1) & ~totals.is_withheld & ~skipped
        if (blank | skipped).all() and not settled:
            raise InputError(f"Every bag that has rows has only zeros in {self.sheet.source}. Check its columns.")

        # 4. Say what was done.
        for bags, finding in ((skipped, "have no totals"), (blank, "count nobody")):
            if bags.any():
                log.info("These bags %s: %s.", finding, show_keys(keys.filter(bags)))
        tally = Tally(
            listed=(listed.first_row >= 0).sum(),
            table_rows=found.rows,
            respelt=found.respelt,
            miscounted=miscounted,
            skipped=skipped.sum(),
            skipped_rows=rows[skipped].sum(),
            blank=blank.sum(),
            withheld=totals.is_withheld.sum(),
            absent=(table.first_row < 0).sum(),
        )
        reading = TableReading(table.roles, table.names, units, is_out_of_rows, tuple(notes), tally)
        unused = found.unused_bags if self.listed_bags is None else self.listed_bags - int(tally.listed)
        told = reading.notes(self.listed_rows or len(self.sheet), totals, totals.rough_counts(totals.known))
        return replace(totals, unused_bags=unused, notes=told), reading

    def _more_labels(self, of_bags: Sheet) -> Sequence[str]:
        """A label that only other rows have is a class if the job knows it."""
        if self.roles.label is None or self.settled:
            return self.labels
        in_table = self.sheet.text(self.roles.label).drop_null().unique().to_pylist()
        others = sorted(set(in_table).difference(of_bags.text(self.roles.label).unique().to_pylist()))
        names = plain_names(others)
        known = self.job.known_classes(names) if others else ()
        return [*self.labels, *(label for label, name in zip(others, names, strict=True) if name in known)]


def read_proportions(
    cluster: Cluster | None,
    source: Any,
    fields: Sequence[KeyField],
    layout: ProportionsLayout = ProportionsLayout(),  # noqa: B008 (frozen)
    job: Job = Job(),
    most_collected: int = MAX_ROWS,
) -> ReportedProportions:
    """Open a path, a table name, a Spark or pandas DataFrame, or a dict, and find the columns that were named.

    `fields` are the data's bag columns: their names find the table's key, and their types say how to spell it.
    """
    bag_names = key_names(fields, layout)
    source, layout = as_table(source, bag_names, layout)
    named = [
        layout.label_col,
        layout.count_col,
        *(layout.count_col or "").split(","),
        layout.total_col,
        *(layout.class_cols or ()),
        *(layout.add_up_over or ()),
    ]
    sheet = read_sheet(
        cluster,
        source,
        [name for name in named if name],
        keys=bag_names,
        where=layout.where,
        encoding=layout.encoding,
        most_collected=most_collected,
    )
    return ReportedProportions(sheet, fields, layout, named_roles(sheet, bag_names, layout), job)


def key_names(fields: Sequence[KeyField], layout: ProportionsLayout) -> list[str]:
    bag_names = list(layout.bag_cols or (field.name for field in fields))
    if len(bag_names) != len(fields):
        raise InputError(
            f"The data's bag key has {len(fields)} columns, but {option('proportions-bag-col')} names "
            f"{len(bag_names)}. Name one for each, in the same order."
        )
    return bag_names


def _checked_keys(keys: pa.Array, rows: np.ndarray) -> pa.Array:
    if not len(keys):
        raise InputError("The data has no rows. Check its location and --where.")
    if keys.null_count:
        nulls = rows[keys.is_null().to_numpy(zero_copy_only=False)].sum()
        raise InputError(f"{nulls:,.0f} rows have a null bag. Give them one, or filter them out with --where.")
    return (keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys).cast(pa.string())


def _without_totals(table: Tabulation) -> np.ndarray:
    """The bags to skip. Where counts are withheld, empty cells are those; so is an absent bag, unless it is skipped."""
    layout = table.layout
    if layout.suppressed_below:
        return (table.first_row < 0) & (layout.missing_totals == SKIP)
    blank = np.asarray(np.isnan(table.values).all(axis=1))
    if blank.any() and layout.missing_totals != SKIP:
        raise table.refuse(blank, "has rows but no proportions, only empty cells", MISSING_REMEDY)
    return blank


def _totals(table: Tabulation, units: str, keys: pa.Array, rows: np.ndarray, skipped: np.ndarray) -> Totals:
    """`table` has the bags that are not `skipped`."""
    layout, columns = table.layout, _class_of_each_column(table)
    classes, found = sort_classes(columns), compute_shares(table, units)
    shares, population = np.zeros((len(keys), len(classes))), rows.astype(float)
    suppressed, taught = np.zeros(shares.shape, bool), ~skipped if skipped.any() else slice(None)
    for at, name in enumerate(columns):  # the remainder may join a class that is also reported
        shares[taught, classes.index(name)] += found.values[:, at]
        suppressed[taught, classes.index(name)] |= found.suppressed[:, at]
    shares[skipped], population[taught] = np.nan, found.population
    derived = classes.index(columns[-1]) if table.has_rest_class else None
    if derived is not None:
        suppressed[:, derived] = False
    marks = suppressed if layout.suppressed_below else None
    return Totals(classes, keys, rows, shares, population, marks, layout.suppressed_below, layout.noise_scale, derived)


def _class_of_each_column(table: Tabulation) -> tuple[str, ...]:
    """The reported classes and then, if there is one, the class of the remainder."""
    if table.layout.rest_label:
        columns = (*table.names, str(table.layout.rest_label))
    else:
        columns = ("1", "0") if len(table.names) == 1 and table.roles.label is None else table.names
    if len(set(columns)) < 2:
        raise InputError(
            f'{table.sheet.source} has only one class, "{"".join(columns[:1])}". Give each class a row of its own. If '
            f"the table counts no others, name the remainder with {option('rest-label')}."
        )
    return columns
