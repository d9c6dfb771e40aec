"""The first, cheap pass: check the rows, count the bags and the sparse columns, and take the sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy import sparse

from llp_spark.data.sample import NO_CUT, Sample
from llp_spark.errors import InputError
from llp_spark.features.columns import Feature, Matrix, Strings
from llp_spark.features.privacy import ANYONE, Holders, join_bits, row_bits
from llp_spark.features.respelling import ValueCounts
from llp_spark.features.rows import BAD_WEIGHT, Fingerprint, Rows, count_bad_weights
from llp_spark.features.text import HASH_WIDTH, count_found, find_terms

MAX_BAGS = 10_000_000
MAX_VECTOR_LENGTH = 2**24
ALWAYS_DENSE_LENGTH = 256

_PROBLEMS = {
    "infinite": 'Feature column "{name}" is infinite in {rows}. Replace those values with null, or leave the rows out',
    "null": 'Feature column "{name}" is null in {rows}, and a vector cannot be missing. Leave those rows out',
    "length": 'Feature column "{name}" holds vectors of different lengths. Give them one length, or leave some out',
    "long": 'Feature column "{name}" is longer than ' + f"{MAX_VECTOR_LENGTH:,}. Hash it to fewer columns",
    "bag": "The {role} is null in {rows}. Fill it in, or leave those rows out",
    "weight": BAD_WEIGHT + " in {rows}. Correct it, or leave those rows out",
    "bags": f"The data have more than {MAX_BAGS:,} " + "{role}s. Use a coarser key, or leave some out",
}


@dataclass
class BagCounts:
    """Per bag: its individuals, their weight, and the least and greatest hash of any group. Merged now and then."""

    keys: list[pa.Array]
    sums: list[np.ndarray]
    group_ranges: list[np.ndarray]

    @staticmethod
    def of(rows: Rows, groups: np.ndarray | None) -> "BagCounts":
        sums = np.column_stack([rows.bags.counts(rows.heads), rows.bags.counts(rows.weights)])
        ranges = np.zeros((len(rows), 0), np.uint64) if groups is None else np.column_stack([groups, ~groups])
        return BagCounts([rows.bags.values], [sums], [_least_by(rows.bags, ranges)])

    def __add__(self, other: "BagCounts") -> "BagCounts":
        both = BagCounts(self.keys + other.keys, self.sums + other.sums, self.group_ranges + other.group_ranges)
        return (
            both.merged() if len(both.keys) > 500 or sum(map(len, both.keys)) > 2 * len(both.keys[0]) + 10**5 else both
        )

    def merged(self) -> "BagCounts":
        if len(self.keys) == 1:
            return self
        keys = Strings.read(pa.concat_arrays(self.keys))
        sums = np.column_stack([keys.counts(column) for column in np.concatenate(self.sums).T])
        return BagCounts([keys.values], [sums], [_least_by(keys, np.concatenate(self.group_ranges))])


@dataclass
class Survey:
    """What the first pass learns. Surveys add up. In their counts, a row counts as the individuals that it is.

    values, terms: per string column, the rows that hold each hashed value and, as 1 × HASH_WIDTH, each term.
    cells: per vector column, 2 × length: the rows where a cell is not zero, and the sum of its squares.
    term_holders, cell_holders: per string and per vector column, whether enough rows hold a term or cell to store it.
    thinned_cut: the lowest row cut of the sample that came from `thin`, and not from the budget.
    """

    bags: BagCounts
    sample: Sample
    fingerprint: Fingerprint
    values: list[ValueCounts]
    terms: list[sparse.csr_array]
    cells: list[sparse.csr_array]
    vector_names: list[str]
    term_holders: list[Holders] = field(default_factory=list)
    cell_holders: list[Holders] = field(default_factory=list)
    thinned_cut: np.uint64 = NO_CUT

    def __add__(self, other: "Survey | Problems") -> "Survey | Problems":
        if isinstance(other, Problems):
            return other
        for name, mine, theirs in zip(self.vector_names, self.cells, other.cells, strict=True):
            if mine.shape != theirs.shape:
                return Problems(Counter({("length", name): 1}))
        bags = self.bags + other.bags
        if len(bags.keys[0]) > MAX_BAGS:
            return Problems(Counter({("bags", ""): 1}))
        return Survey(
            bags,
            self.sample + other.sample,
            self.fingerprint + other.fingerprint,
            _add_each(self.values, other.values),
            _add_each(self.terms, other.terms),
            _add_each(self.cells, other.cells),
            self.vector_names,
            _add_each(self.term_holders, other.term_holders),
            _add_each(self.cell_holders, other.cell_holders),
            min(self.thinned_cut, other.thinned_cut),
        )

    @property
    def individuals(self) -> float:
        return float(sum(sums[:, 0].sum() for sums in self.bags.sums))

    def thin(self, partition: int) -> "Survey":
        """Shrink one partition's survey before it travels.

        Partition number p is one of at least p + 1, so it rarely holds more than 4 / (p + 1) of the final sample.
        Sending just that much makes the traffic grow with the logarithm of the number of partitions.
        """
        self.bags = self.bags.merged()
        self.values = [counts.pruned() for counts in self.values]
        self.term_holders = [holders.merged() for holders in self.term_holders]
        self.cell_holders = [holders.merged() for holders in self.cell_holders]
        self.sample.compact()
        share = max(4 / (partition + 1), 2000 / self.sample.budget)
        if share < 1:
            before = self.sample.row_cut
            self.sample.compact(share)
            self.thinned_cut = self.sample.row_cut if self.sample.row_cut < before else NO_CUT
        return self

    def lost_rows_to_thinning(self) -> bool:
        self.sample.compact()
        return bool(self.thinned_cut == self.sample.row_cut != NO_CUT)


@dataclass(frozen=True)
class Problems:
    """Counts of unusable rows by (problem, column). They take the survey's place, and only the counting goes on."""

    counts: Counter[tuple[str, str]]

    def __add__(self, other: "Survey | Problems") -> "Problems":
        return Problems(self.counts + other.counts) if isinstance(other, Problems) else self

    def error(self, role: str) -> InputError:
        lines = [
            _PROBLEMS[problem].format(name=name, rows=f"{rows:,} row{'s' * (rows > 1)}", role=role) + " with --where."
            for (problem, name), rows in sorted(self.counts.items())[:5]
        ]
        return InputError("\n".join(lines))


def survey_batch(batch: pa.RecordBatch, features: Sequence[Feature], budget: int, seed: int) -> Survey | Problems:
    rows, faults = Rows.read(batch, features)
    vector_names = [feature.name for feature in features if feature.kind == "vector"]
    problems = Counter[tuple[str, str]]({(fault.problem, fault.feature): int(fault.rows.sum()) for fault in faults})
    problems["bag", ""] = batch.column("bag").null_count
    problems["weight", ""] = count_bad_weights(rows.weights)
    for name, matrix in zip(vector_names, rows.columns.vectors, strict=True):
        problems["long", name] = int(matrix.shape[1] > MAX_VECTOR_LENGTH)
    if +problems:
        return Problems(+problems)

    grouped = "group" in batch.schema.names
    groups = Strings.read(batch.column("group")).hashes() if grouped else None
    strings, heads, bits = rows.columns.strings, rows.heads, row_bits(rows)
    terms = [_tally_terms(column, heads, bits) for column in strings]
    return Survey(
        BagCounts.of(rows, groups),
        Sample.of(rows, budget, seed),
        Fingerprint.of(rows),
        [ValueCounts.of(column.values, column.counts(heads)) for column in strings],
        [counts for counts, _ in terms],
        [_tally_cells(matrix, heads) for matrix in rows.columns.vectors],
        vector_names,
        [holders for _, holders in terms],
        [_cell_holders(matrix, bits) for matrix in rows.columns.vectors],
    )


def _add_each(mine: list, theirs: list) -> list:
    return [first + second for first, second in zip(mine, theirs, strict=True)]


def _least_by(keys: Strings, values: np.ndarray) -> np.ndarray:
    least = np.full((values.shape[1], len(keys.values)), NO_CUT)
    for position, column in enumerate(values.T):
        np.minimum.at(least[position], keys.codes, column)
    return least.T


def _tally(columns: np.ndarray, amounts: np.ndarray, width: int) -> sparse.csr_array:
    if 50 * len(columns) > width:
        sums = np.bincount(columns, amounts, minlength=width)
        filled = np.flatnonzero(sums != 0).astype(np.int32)
        return sparse.csr_array((sums[filled], filled, np.array([0, len(filled)], np.int32)), shape=(1, width))
    return sparse.csr_array((amounts.astype(np.float64), (np.zeros_like(columns), columns)), shape=(1, width))


def _tally_terms(column: Strings, heads: np.ndarray, bits: np.ndarray) -> tuple[sparse.csr_array, Holders]:
    texts, terms = find_terms(column.values)
    counts = count_found(texts, terms, len(column.values))
    tally = _tally(counts.indices, np.repeat(column.counts(heads), np.diff(counts.indptr)), HASH_WIDTH)

    words, stems, pairs = terms
    of_text = join_bits(column.codes, bits, len(column.values))
    of_term = join_bits(pairs, of_text.take(texts), HASH_WIDTH)
    of_term[words] = of_term[stems] = ANYONE  # without pairs, words make no sentence
    return tally, Holders(HASH_WIDTH, [(tally.indices, of_term.take(tally.indices))])


def _cell_holders(matrix: Matrix, bits: np.ndarray) -> Holders:
    length = matrix.shape[1]
    if length <= ALWAYS_DENSE_LENGTH:
        return Holders.of(bits[:0])
    if isinstance(matrix, np.ndarray):
        filled = np.abs(matrix) > 0
        return Holders.of(np.bitwise_or.reduce(np.broadcast_to(bits[:, None], matrix.shape), where=filled))
    of_cell = np.repeat(bits, np.diff(matrix.indptr))
    if np.isnan(matrix.data).any():
        of_cell[np.isnan(matrix.data)] = 0
    return Holders.of(join_bits(matrix.indices, of_cell, length))


def _tally_cells(matrix: Matrix, heads: np.ndarray) -> sparse.csr_array:
    with np.errstate(over="ignore"):
        if isinstance(matrix, np.ndarray):
            matrix = np.nan_to_num(matrix) if np.isnan(matrix).any() else matrix
            return sparse.csr_array(np.stack([heads @ (matrix != 0), heads @ np.square(matrix)]))
        values = np.nan_to_num(matrix.data) if np.isnan(matrix.data).any() else matrix.data
        counts = np.repeat(heads, np.diff(matrix.indptr)) * (values != 0)
        tallies = [_tally(matrix.indices, amounts, matrix.shape[1]) for amounts in (counts, counts * values**2)]
    return sparse.vstack(tallies, format="csr")
