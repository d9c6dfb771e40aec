"""Which columns of a table of proportions are the key, the label, the values and the total."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from llp_spark.errors import InputError, quote_some
from llp_spark.tables import headings
from llp_spark.tables.cells import group_codes
from llp_spark.tables.layout import COUNTS, ProportionsLayout, option
from llp_spark.tables.numbers import holds_numbers
from llp_spark.tables.sheet import Sheet


@dataclass(frozen=True)
class Roles:
    """Positions of columns. A long table has a `label` and one column of `values`; a wide one has no label."""

    keys: tuple[int, ...]
    label: int | None
    values: tuple[int, ...]
    total: int | None
    others: tuple[int, ...]

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.values if self.total is None else (*self.values, self.total)


def assign_roles(sheet: Sheet, bag_names: Sequence[str], layout: ProportionsLayout) -> Roles:
    """The columns that the user named, and then those that their names and cells point to."""

    def named(name: str | None, by: str) -> int | None:
        return sheet.require(name, f"Check {option(by)}.") if name else None

    remedy = f"It needs a header with the bag column; if that has another name, give {option('proportions-bag-col')}."
    keys = tuple(sheet.require(name, remedy) for name in bag_names)
    label, count = named(layout.label_col, "label-col"), named(layout.count_col, "count-col")
    total = named(layout.total_col, "total-col")
    values = [sheet.require(name, f"Check {option('class-cols')}.") for name in layout.class_cols or ()]
    taken = [at for at in (*keys, label, count, total, *values) if at is not None]
    for at in taken:
        if taken.count(at) > 1:
            raise InputError(f'The column "{sheet.names[at]}" of {sheet.source} is named for two roles. Give it one.')
    free = [at for at in range(len(sheet.names)) if at not in taken]
    numeric = [at for at in free if holds_numbers(sheet, at) and not _is_row_number(sheet, at)]

    if label is None and not values:
        found = sheet.find(*headings.LABEL_NAMES)
        only_numbers = count is None and numeric == [found]  # each bag's mean label is a rate
        label = found if found in free and not only_numbers else None
    numeric = [at for at in numeric if at != label]
    if label is not None and count is None:
        count = _value_column(sheet, numeric, layout)
    if count is not None:
        values, numeric = [count], [at for at in numeric if at != count]
    if total is None and len(values) + len(numeric) > 1:
        total = _total_column(sheet, numeric, values) if label is None else _total_of_long(sheet, numeric, keys)
    values = values or [at for at in numeric if at != total]
    _check_value_names(sheet, values, layout)
    return Roles(keys, label, tuple(values), total, tuple(sorted(set(free).difference([label, total], values))))


def _is_row_number(sheet: Sheet, at: int) -> bool:
    cells = sheet.columns[at]
    return at == 0 and headings.is_index(sheet.names[at]) and len(cells.unique()) >= len(cells) - cells.null_count


def _value_column(sheet: Sheet, numeric: Sequence[int], layout: ProportionsLayout) -> int:
    usual = ("count", "votes", "proportion") if layout.units in (None, COUNTS) else ("proportion", "count")
    found = sheet.find(*usual)
    if found is not None and found in numeric:
        return found
    choices = [at for at in numeric if not headings.is_stray(sheet.names[at])]
    choices = [at for at in choices if not headings.is_total(sheet.names[at])] or choices
    if len(choices) == 1:
        return choices[0]
    listed = f"could be any of {quote_some(sheet.names[at] for at in choices)}" if choices else "are in no column"
    raise InputError(
        f"{sheet.source} is read as a long table, with a row for each bag and class. Its values {listed}. "
        f"Name their column with {option('count-col')} or, if it is wide, its classes with {option('class-cols')}."
    )


def _total_of_long(sheet: Sheet, numeric: Sequence[int], keys: Sequence[int]) -> int | None:
    """A bag's total is the same in each of its rows; an "n" that varies counts the class."""

    def varies(at: int) -> bool:
        parts = [sheet.text(key) for key in keys]
        return group_codes([*parts, sheet.text(at)]).max() > group_codes(parts).max()

    return _only(sheet, [at for at in numeric if headings.is_total(sheet.names[at]) and not varies(at)])


def _total_column(sheet: Sheet, numeric: Sequence[int], values: Sequence[int]) -> int | None:
    """The total of a wide table, among the `numeric` columns. `values` are those that the user named, if any."""
    names = sheet.names
    totals = [at for at in numeric if headings.is_total(names[at])]
    crowds = [at for at in numeric if headings.is_crowd(names[at], [])]
    if plain := [at for at in totals if headings.is_plain_total(names[at])]:
        return _only(sheet, plain)
    if values:
        return _only(sheet, crowds if len(values) == 1 and totals else totals)
    if any(names[at].casefold() in ("y", "yes", "p") for at in numeric):
        totals = [at for at in totals if names[at].casefold() != "n"]
    if len(numeric) == 2 and not totals:  # such as conversions and clicks
        totals = [at for at, other in (numeric, numeric[::-1]) if _is_out_of(names[other], names[at])]
    return totals[0] if len(totals) == 1 else None


def _is_out_of(part: str, whole: str) -> bool:
    return (headings.is_event(part) or headings.names_shares(part)) and headings.is_crowd(whole, [part])


def _only(sheet: Sheet, totals: Sequence[int]) -> int | None:
    if len(totals) > 1:
        raise InputError(
            f"Any of {quote_some(sheet.names[at] for at in totals)} could be the total in {sheet.source}. "
            f"Name it with {option('total-col')}."
        )
    return totals[0] if totals else None


def _check_value_names(sheet: Sheet, values: Sequence[int], layout: ProportionsLayout) -> None:
    if not values:
        raise InputError(
            f"{sheet.source} has no column of numbers beside the bag's. Its header reads {quote_some(sheet.names)}. "
            "Give a column for each class, or one of positives."
        )
    repeats = Counter(sheet.names)
    for name in (sheet.names[at] for at in values):
        if not name:
            raise InputError(f"A column of numbers in {sheet.source} has no name. Name it, in a header of one row.")
        if repeats[name] > 1:
            raise InputError(f'{sheet.source} has {repeats[name]} columns called "{name}". Rename all but one.')
        if headings.is_per_thousands(name) and not layout.units:
            raise InputError(
                f'"{name}" in {sheet.source} is not named like a count, a fraction or a percentage. Divide it down '
                f"to one of those and give --units, or leave it out with {option('class-cols')}."
            )
