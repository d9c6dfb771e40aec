"""The options to offer where nothing confirms a wide table's classes. All of this is guessed, so it only suggests."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.readers.cells import PART_JOINER, fold, mostly
from llp_spark.readers.layout import to_paste
from llp_spark.readers.totals import vocabulary
from llp_spark.readers.totals.sums import WHOLE, is_near, is_whole, telling_bags
from llp_spark.readers.totals.vocabulary import is_like

# The search for sums tries thousands of sets of columns, so it looks at no more than this.
_SEARCHED_COLUMNS = 50
_SEARCHED_BAGS = 100
_STEPS = (1, 2, 4)  # each class may be followed by its margin of error, and by both as percentages
_ROUNDING = 0.01  # of the whole
_SHOWN_COLUMNS = 12
_NO_COLUMN = -1


class _Sum(NamedTuple):
    """Columns that add up to the bags' rows, to the column `total`, or else to 1 or 100.

    The fields are in the order in which they make a sum telling. `size` is its mean over the bags.
    """

    is_of_rows: bool
    size: int
    width: int
    columns: list[int]
    total: int


def class_advice(names: list[str], values: np.ndarray, rows: np.ndarray, known: Collection[str]) -> str:
    """`values`: bags × names. `known`: those of the names that a model or a class order has."""
    if len(known) > 1:
        return f"To read only the known classes, give {_as_classes([name for name in names if name in known])}."
    bags = telling_bags(values)[:_SEARCHED_BAGS]
    likely = _likely_columns(names)
    names = [names[at] for at in likely]
    values = np.nan_to_num(values[bags][:, likely])
    return _by_sums(names, values, rows[bags]) or _by_halves(names, values) or _by_sizes(names, values, rows[bags])


def _as_classes(names: list[str]) -> str:
    return to_paste("class-cols", *names)


def _likely_columns(names: list[str]) -> list[int]:
    # Under a header of several rows, classes end alike: "Red / votes" and "Blue / votes", but not "Blue / %".
    ends = [name.partition(PART_JOINER)[2] for name in names]
    usual = next((end for end, times in Counter(ends).items() if end and times > 1), None)
    alike = [at for at, end in enumerate(ends) if usual in (None, end)]
    return [at for at in alike if not is_like(names[at], vocabulary.LIKE_FIGURE)] or alike


def _by_sums(names: list[str], values: np.ndarray, rows: np.ndarray) -> str | None:
    sums = list(_sums_among(values, rows))
    if not sums:
        return None
    subtotals = {found.total for found in sums}
    finest = [found for found in sums if subtotals.isdisjoint(found.columns)]  # parties, not valid and invalid votes
    best = max(finest or sums)
    classes = [names[at] for at in best.columns]
    total_option = ""
    if best.total == _NO_COLUMN:
        target = "the bags' rows" if best.is_of_rows else "the whole"
    else:
        target = f'"{names[best.total]}"'
        total_option = f" and {to_paste('total-col', names[best.total])}"
    shown = quote_some(classes, limit=_SHOWN_COLUMNS)
    return f"{shown} add up to {target}. If those are the classes, give {_as_classes(classes)}{total_option}."


def _sums_among(values: np.ndarray, rows: np.ndarray) -> Iterator[_Sum]:
    """The sets of columns that add up to something in most bags."""
    bags, width = values.shape
    if width > _SEARCHED_COLUMNS or bags < 2:
        return
    # What they may add up to: each column, then 1 and 100, and last the rows.
    wholes = list(WHOLE.values())
    targets = np.column_stack([values, np.tile(wholes, (bags, 1)), rows])
    slack = np.array([0] * width + [_ROUNDING * whole for whole in wholes] + [0])
    for columns in _sets_of_columns(values):
        sums = values[:, columns].sum(axis=1)
        if len(columns) < 2 or not sums.all():
            continue
        bags_that_fit = is_near(sums[:, None], targets, slack).sum(axis=0)
        for at in np.flatnonzero(bags_that_fit > bags / 2).tolist():
            if at not in columns:
                is_of_rows = at == targets.shape[1] - 1
                total = at if at < width else _NO_COLUMN
                yield _Sum(is_of_rows, round(float(sums.mean())), len(columns), columns, total)


def _sets_of_columns(values: np.ndarray) -> Iterator[list[int]]:
    """Each run among the columns of integers, among the others, and among evenly spaced ones; and all but one."""
    width = values.shape[1]
    of_integers = [at for at in range(width) if is_whole(values[:, at])]
    of_decimals = [at for at in range(width) if at not in of_integers]
    evenly_spaced = [list(range(first, width, step)) for step in _STEPS for first in range(step)]
    for series in (of_integers, of_decimals, *evenly_spaced):
        for start, stop in combinations(range(len(series) + 1), 2):
            yield series[start:stop]
    yield from map(list, combinations(range(width), width - 1))


def _by_halves(names: list[str], values: np.ndarray) -> str | None:
    """Two questions side by side, such as race and party."""
    for cut in range(2, min(len(names), _SEARCHED_COLUMNS) - 1):
        if is_near(values[:, :cut].sum(axis=1), values[:, cut:].sum(axis=1)).all():
            return (
                f"{quote_some(names[:cut])} add up to the others, so they count the same individuals. Give either "
                f"{_as_classes(names[:cut])} or {_as_classes(names[cut:])}."
            )
    return None


def _by_sizes(names: list[str], values: np.ndarray, rows: np.ndarray) -> str:
    """Where nothing adds up: tell the crowds, which count a whole bag, from what may be positives or classes."""
    if len(names) == 1:
        return f"If one column has the positives, name it, as in {to_paste('count-col', *names)}."
    columns = dict(zip(names, values.T, strict=True))
    equal_rows = [name for name in names if mostly(is_near(columns[name], rows))]
    largest = next((name for name in names if (columns[name] >= values.sum(axis=1) / 2).all()), None)
    crowds = [name for name in names if name in (largest, *equal_rows) or is_like(name, vocabulary.LIKE_CROWD)]
    others = [name for name in names if name != largest]

    left = [name for name in others if name not in crowds] or others
    positives = left if len(left) == 1 else [name for name in others if fold(name) in vocabulary.VALUE_NAMES]
    if positives:
        return _as_positives(positives[0], columns, crowds, equal_rows)

    counts = [name for name in others if is_whole(columns[name]) and not is_like(name, vocabulary.LIKE_CROWD)]
    classes = counts if len(counts) > 1 else others
    advice = f"Give {_as_classes(classes)}, less any column that does not count individuals of its own."
    if largest:
        advice += f' "{largest}" outnumbers those in every bag: add it only if it counts other individuals.'
    return advice


def _as_positives(positives: str, columns: dict[str, np.ndarray], crowds: list[str], equal_rows: list[str]) -> str:
    """Offer one column as the positives, out of any of the `crowds` that is never smaller."""
    advice = f'If "{positives}" has the positives, give {to_paste("count-col", positives)}'
    totals = [name for name in crowds if name != positives and (columns[name] >= columns[positives]).all()]
    if not totals:
        return f"{advice}."
    totals.sort(key=lambda name: (name not in equal_rows, columns[name].sum()))
    choices = [
        to_paste("total-col", name) + (", which equals the bags' rows," if name in equal_rows else "")
        for name in totals
    ]
    advice += f" and what they are out of: {' or '.join(choices).rstrip(',')}."
    if len(columns) == 2:
        advice += f" If nobody is counted in both, give {_as_classes(list(columns))}."
    return advice
