"""Which columns of a table of proportions are the key, the label, the values and the total."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import fold, group_codes
from llp_spark.readers.layout import COUNTS, NO_TOTAL, PER, ProportionsLayout, option
from llp_spark.readers.numbers import holds_numbers
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.headings import is_like


@dataclass(frozen=True)
class Roles:
    """Positions of columns. A long table has a `label`, and its `values` add up to one count; a wide one has none.

    parts: the columns to add up over.
    total_is_guess: `total` only resembles one, so the numbers have yet to confirm it.
    total_per: the columns that have one total each, if the user says.
    """

    keys: tuple[int, ...]
    label: int | None
    parts: tuple[int, ...]
    values: tuple[int, ...]
    total: int | None
    total_is_guess: bool = False
    total_per: tuple[int, ...] = ()

    @property
    def numbers(self) -> tuple[int, ...]:
        return self.values if self.total is None else (*self.values, self.total)

    @property
    def part_columns(self) -> list[int]:
        """Those of `parts` that name a part. A key or the label among them only asks to add up what repeats."""
        return [at for at in self.parts if at not in (*self.keys, self.label)]

    @property
    def within_bag(self) -> tuple[int, ...]:
        """The columns that tell the rows of one bag apart."""
        return self.parts if self.label is None else (self.label, *self.parts)

    def others(self, sheet: Sheet) -> list[int]:
        taken = {*self.keys, self.label, *self.parts, *self.numbers}
        return [at for at in range(len(sheet.names)) if at not in taken]


def named_roles(sheet: Sheet, bag_names: Sequence[str], layout: ProportionsLayout) -> Roles:
    """The columns that the user named, and the label."""

    def named(by: str, *names: str | None) -> tuple[int, ...]:
        return tuple(sheet.require(name, f"Check {option(by)}.") for name in names if name)

    remedy = f"It needs a header with the bag column; if that has another name, give {option('proportions-bag-col')}."
    keys = tuple(sheet.require(name, remedy) for name in bag_names)
    label = named("label-col", layout.label_col)
    values = named("count-col", *_count_names(sheet, layout.count_col)) + named("class-cols", *layout.class_cols or ())
    total_names = _total_names(sheet, layout.total_col)
    total, total_per = named("total-col", *total_names[:1]), named("total-col", *total_names[1:])
    for at, times in Counter((*keys, *label, *values, *total)).items():
        if times > 1:
            raise InputError(f'The column "{sheet.names[at]}" of {sheet.source} is named for two roles. Give it one.')
    parts = named("add-up-over", *layout.add_up_over or ())
    roles = Roles(keys, next(iter(label), None), parts, values, next(iter(total), None), total_per=total_per)

    found = None if label or layout.class_cols else sheet.find(*headings.LABEL_NAMES)
    if found not in roles.others(sheet):
        return roles
    is_mean = not values and _numeric(sheet, roles.others(sheet)) == [found]  # each bag's mean label is a rate
    return roles if is_mean else replace(roles, label=found)


def _count_names(sheet: Sheet, given: str | None) -> list[str]:
    """One column, or several with commas between them, whose numbers are to be added up."""
    if not given:
        return []
    return [given] if sheet.find(given) is not None else [name.strip() for name in given.split(",")]


def _total_names(sheet: Sheet, given: str | None) -> list[str]:
    """The total column and, after "per", the columns that have one total each."""
    if not given or given == NO_TOTAL:
        return []
    name, _, per = given.rpartition(PER)
    return [name, *per.split(",")] if name and sheet.find(given) is None else [given]


def with_numbers(roles: Roles, sheet: Sheet, whole: Sheet, layout: ProportionsLayout) -> Roles:
    """Add the values and the total. `sheet` has the rows of the `whole` table that are bags."""
    others = roles.others(sheet)
    is_empty = [column.null_count == len(sheet) for column in sheet.columns]
    numeric = [at for at in others if _numeric(whole if is_empty[at] else sheet, [at])]
    if roles.label is not None:
        _check_no_further_blocks(sheet, [at for at in numeric if not is_empty[at]], roles.label)
    if roles.total is None and layout.total_col != NO_TOTAL and len(roles.values) + len(numeric) > 1:
        roles = _with_total(roles, sheet, numeric)
    numeric = [at for at in numeric if at != roles.total]
    if not roles.values:
        roles = replace(roles, values=tuple(numeric) if roles.label is None else _long_values(sheet, numeric, layout))
    _check_value_names(sheet, roles.values)
    return roles


def _numeric(sheet: Sheet, columns: Sequence[int]) -> list[int]:
    return [
        at for at in columns if (at or not is_like(sheet.names[0], headings.ROW_NUMBERS)) and holds_numbers(sheet, at)
    ]


def _with_total(roles: Roles, sheet: Sheet, numeric: Sequence[int]) -> Roles:
    names = {at: fold(sheet.names[at]) for at in numeric}
    defined = [at for at in numeric if names[at] in headings.TOTAL_NAMES]
    alike = [at for at in numeric if is_like(sheet.names[at], headings.LIKE_SIZE)]
    if not roles.values and {"y", "yes", "p"}.intersection(names.values()):  # then "n" may be a class
        defined = [at for at in defined if names[at] != "n"]
    if roles.label is not None:
        defined, alike = ([at for at in found if _is_one_per_part(sheet, roles, at)] for found in (defined, alike))
    defined = [at for at in defined if names[at] == "total"] or defined
    if len(defined) > 1:
        raise InputError(
            f"Any of {quote_some(sheet.names[at] for at in defined)} could be the total in {sheet.source}. "
            f"Name it with {option('total-col')}."
        )
    found = defined or (alike[:1] if roles.values else alike)
    return replace(roles, total=found[0], total_is_guess=not defined) if len(found) == 1 else roles


def _is_one_per_part(sheet: Sheet, roles: Roles, column: int) -> bool:
    """A total is the same for each class; an "n" that varies counts the class."""
    parts = [sheet.text(at) for at in (*roles.keys, *roles.parts)]
    return group_codes([*parts, sheet.text(column)]).max() == group_codes(parts).max()


def _long_values(sheet: Sheet, numeric: Sequence[int], layout: ProportionsLayout) -> tuple[int, ...]:
    usual = headings.VALUE_NAMES if layout.units in (None, COUNTS) else headings.VALUE_NAMES[::-1]
    choices = [at for name in usual for at in numeric if fold(sheet.names[at]) == name][:1] or numeric
    if len(choices) == 1:
        return tuple(choices)
    listed = f"could be any of {quote_some(sheet.names[at] for at in choices)}" if choices else "are in no column"
    raise InputError(
        f"{sheet.source} is read as a long table, with a row for each bag and class. Its values {listed}. "
        f"Name their column with {option('count-col')}; if several hold parts of each count, such as voting modes, "
        f"name them all, with commas. If the table is wide, name its classes with {option('class-cols')}."
    )


def _check_no_further_blocks(sheet: Sheet, numeric: Sequence[int], label: int) -> None:
    if any(at > label and not sheet.names[at] for at in numeric):
        raise InputError(
            f'{sheet.source} has unnamed columns of numbers, which may repeat "{sheet.names[label]}" and its values '
            "for further classes. Give each class a row of its own or, if they are something else, name them."
        )


def _check_value_names(sheet: Sheet, values: Sequence[int]) -> None:
    if not values:
        raise InputError(
            f"{sheet.source} has no column of numbers beside the bag's. {sheet.describe_header()} "
            "Give a column for each class, or one of positives."
        )
    repeats = Counter(sheet.names)
    for name in (sheet.names[at] for at in values):
        if not name:
            raise InputError(
                f"A column of numbers in {sheet.source} has no name. Name it or, if such columns repeat earlier ones "
                "for further classes, give each class a row of its own."
            )
        if repeats[name] > 1:
            raise InputError(f'{sheet.source} has {repeats[name]} columns called "{name}". Rename all but one.')
