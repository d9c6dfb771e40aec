"""Valid tables of totals whose shares are known, and the ways in which people write them down."""

import csv
import io
import random
from dataclasses import dataclass

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

BAGS = "abcdefgh"
CLASSES = ("Ann Lee", "Bo, Jr.", "Müller", "no", "yes")
NO_BAGS = (["Total", 11, 9], ["", 3, "n/a"], ["Missing", -1, "*"], ["Source: the agency"], [])


@dataclass
class Table:
    header: list
    lines: list
    layout: dict
    rows: np.ndarray
    classes: tuple
    shares: np.ndarray
    population: np.ndarray


@st.composite
def tables(draw):
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    form = draw(st.sampled_from(["wide", "long", "by mode", "positives"]))
    whole = None if form == "by mode" else draw(st.sampled_from([None, 1, 100]))
    width = 2 if form == "positives" else draw(st.integers(2, len(CLASSES)))
    counts = generator.integers(3, draw(st.sampled_from([30, 3000, 3_000_000])), (draw(st.integers(2, 8)), width))
    sizes = counts.sum(axis=1)
    assume((np.abs(sizes - 100) > 5).all())  # such counts may be rounded percentages
    shares = counts / sizes[:, None]
    values = (counts if whole is None else whole * shares).tolist()
    is_sample = draw(st.booleans())
    has_total = is_sample and (form == "positives" or draw(st.booleans()))
    name = {None: "count", 1: "proportion", 100: "pct"}[whole]

    classes, layout = CLASSES[:width], {}
    if form == "wide":
        header, of_bags = list(classes), [[line] for line in values]
        layout = {"class_cols": classes} if is_sample and not has_total and whole is None else {}
    elif form == "positives":
        header, of_bags, classes = [name], [[line[1:]] for line in values], ("0", "1")
    elif form == "long":
        header, of_bags = ["label", name], [list(zip(classes, line, strict=True)) for line in values]
    else:
        header, layout, has_total = ["label", "mode", name], {"add_up_over": ["mode"]}, False
        repeats_total = draw(st.booleans())
        of_bags = [_by_mode(classes, line, repeats_total) for line in values]
    lines = [
        [bag, *line, *[size] * has_total]
        for bag, size, own in zip(BAGS, sizes.tolist(), of_bags, strict=False)
        for line in own
    ]
    rows = sizes // 3 if is_sample else sizes
    population = sizes if whole is None or has_total else rows
    return Table(["bag", *header, *["total"] * has_total], lines, layout, rows, classes, shares, population)


def _by_mode(classes, counts, repeats_total):
    return [
        (label, mode, part)
        for label, count in zip(classes, counts, strict=True)
        for mode, part in [("post", count // 3), ("day", count - count // 3), *[("TOTAL", count)] * repeats_total]
    ]


@dataclass
class Writing:
    separator: str
    decimal_mark: str
    thousands: str
    quoting: int
    line_end: str
    padding: str
    title: str
    upper_case: bool
    extras: list
    seed: int

    def text(self, header, lines):
        """With the rows and the columns in any order, and other rows among them."""
        shuffler = random.Random(self.seed)
        order = shuffler.sample(range(len(header)), len(header))
        header = [name.upper() if self.upper_case and name not in CLASSES else name for name in header]
        others = [[*extra, *[""] * len(header)] for extra in self.extras]
        body = [*lines, *others, *[header] * (len(others) > 1)]
        shuffler.shuffle(body)
        file = io.StringIO()
        writer = csv.writer(file, delimiter=self.separator, quoting=self.quoting, lineterminator=self.line_end)
        writer.writerows([self.padding + self._cell(line[at]) for at in order] for line in [header, *body])
        return self.title + file.getvalue()

    def _cell(self, value):
        if isinstance(value, str):
            return value
        is_taken = self.thousands == self.decimal_mark or (self.thousands == "." and self.separator != ";")
        marks = {".": self.decimal_mark, ",": " " if is_taken else self.thousands}
        return (f"{value:,}" if isinstance(value, int) else f"{value:.9f}").translate(str.maketrans(marks))


def writings():
    return st.builds(
        Writing,
        separator=st.sampled_from(",;\t|"),
        decimal_mark=st.sampled_from(".,"),
        thousands=st.sampled_from(["", ",", ".", "\u00a0", "'"]),
        quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        line_end=st.sampled_from(["\n", "\r\n", "\r"]),
        padding=st.sampled_from(["", " "]),
        title=st.sampled_from(["", "\ufeff", "Results, by bag\n\n", 'Report\n"March 1, 2026"\n']),
        upper_case=st.booleans(),
        extras=st.lists(st.sampled_from(NO_BAGS), max_size=3),
        seed=st.integers(0, 99),
    )
