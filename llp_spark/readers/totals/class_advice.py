"""The options to offer where nothing confirms a wide table's classes. All of this is guessed, so it only suggests."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.readers.cells import PART_JOINER, fold
from llp_spark.readers.layout import to_paste
from llp_spark.readers.totals import headings
from llp_spark.readers.totals.headings import is_like
from llp_spark.readers.totals.sums import WHOLE, is_near, is_whole, telling_bags

_SEARCHED_COLUMNS = 50
_SEARCHED_BAGS = 100
_ROWS = -1
_STEPS = (1, 2, 4)  # each class may be followed by its margin of error, and by both as percentages


class _Sum(NamedTuple):
    """Columns that add up to a `target`: another column, _ROWS or, if less, a whole. The greater is more telling."""

    is_of_rows: bool
    size: int
    width: int
    columns: list[int]
    target: int


def class_advice(names: list[str], values: np.ndarray, rows: np.ndarray, known: Collection[str]) -> str:
    """`values`: bags × names. `known`: those of the names that a model or a class order has."""
    if len(known) > 1:
        return f"To read only the known classes, give {_as_classes([name for name in names if name in known])}."
    bags, likely = telling_bags(values)[:_SEARCHED_BAGS], _likely_columns(names)
    names, values = [names[at] for at in likely], np.nan_to_num(values[bags][:, likely])
    return _by_sums(names, values, rows[bags]) or _by_halves(names, values) or _by_sizes(names, values, rows[bags])


def _as_classes(names: list[str]) -> str:
    return to_paste("class-cols", *names)


def _likely_columns(names: list[str]) -> list[int]:
    # Under a header of several rows, classes end alike: "Red / votes" and "Blue / votes", but not "Blue / %".
    ends = [name.partition(PART_JOINER)[2] for name in names]
    usual = next((end for end, times in Counter(ends).items() if end and times > 1), None)
    alike = [at for at, end in enumerate(ends) if usual in (None, end)]
    return [at for at in alike if not is_like(names[at], headings.LIKE_FIGURE)] or alike


def _by_sums(names: list[str], values: np.ndarray, rows: np.ndarray) -> str | None:
    sums = list(_sums_among(values, rows))
    if not sums:
        return None
    subtotals = {found.target for found in sums}
    finest = [found for found in sums if subtotals.isdisjoint(found.columns)]  # parties, not valid and invalid votes
    best = max(finest or sums)
    classes = [names[at] for at in best.columns]
    target, total = "the bags' rows" if best.is_of_rows else "the whole", ""
    if best.target >= 0:
        target, total = f'"{names[best.target]}"', f" and {to_paste('total-col', names[best.target])}"
    shown = quote_some(classes, limit=12)
    return f"{shown} add up to {target}. If those are the classes, give {_as_classes(classes)}{total}."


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
    if len(names) == 1:
        return f"If one column has the positives, name it, as in {to_paste('count-col', *names)}."
    columns = dict(zip(names, values.T, strict=True))
    of_rows = [name for name in names if 2 * is_near(columns[name], rows).sum() > len(rows)]
    largest = next((name for name in names if (2 * columns[name] >= values.sum(axis=1)).all()), None)
    others = [name for name in names if name != largest]
    crowds = [name for name in names if name in (largest, *of_rows) or is_like(name, headings.LIKE_CROWD)]
    rest = [name for name in others if name not in crowds] or others
    positives = rest if len(rest) == 1 else [name for name in others if fold(name) in headings.VALUE_NAMES]
    totals = [name for name in crowds if positives and name != positives[0]]
    if totals := [name for name in totals if (columns[name] >= columns[positives[0]]).all()]:
        totals.sort(key=lambda name: (name not in of_rows, columns[name].sum()))
        choices = " or ".join(
            to_paste("total-col", name) + ", which equals the bags' rows," * (name in of_rows) for name in totals
        )
        as_classes = f" If nobody is counted in both, give {_as_classes(names)}." if len(names) == 2 else ""
        return (
            f'If "{positives[0]}" has the positives, give {to_paste("count-col", positives[0])} and what they are out '
            f"of: {choices.rstrip(',')}.{as_classes}"
        )
    if positives:
        return f'If "{positives[0]}" has the positives, give {to_paste("count-col", positives[0])}.'

    whole = [name for name in others if is_whole(columns[name])]
    counts = [name for name in whole if not is_like(name, headings.LIKE_CROWD)]
    classes = counts if len(counts) > 1 else others
    advice = f"Give {_as_classes(classes)}, less any column that does not count individuals of its own."
    if largest:
        advice += f' "{largest}" outnumbers those in every bag: add it only if it counts other individuals.'
    return advice


def _sums_among(values: np.ndarray, rows: np.ndarray) -> Iterator[_Sum]:
    """Try each run of evenly spaced columns, and all columns but one."""
    width = values.shape[1]
    if width > _SEARCHED_COLUMNS or len(values) < 2:
        return
    targets = np.column_stack([values, *(np.full(len(rows), whole) for whole in WHOLE.values()), rows])
    slack = np.array([0] * width + [whole / 100 for whole in WHOLE.values()] + [0])
    kinds = [[at for at in range(width) if is_whole(values[:, at]) == whole] for whole in (True, False)]
    kinds += [[*range(first, width, step)] for step in _STEPS for first in range(step)]
    runs = [kind[start:stop] for kind in kinds for start, stop in combinations(range(len(kind) + 1), 2)]
    for columns in runs + [list(rest) for rest in combinations(range(width), width - 1)]:
        sums = values[:, columns].sum(axis=1)
        for at in np.flatnonzero(2 * is_near(sums[:, None], targets, slack).sum(axis=0) > len(rows)):
            if len(columns) > 1 and at not in columns and sums.all():
                target = int(at if at < width else at - targets.shape[1])
                yield _Sum(target == _ROWS, round(float(sums.mean())), len(columns), columns, target)
