"""Finding the near copies of some rows, the probes, among all rows.

A row's near copies are its nearest rows, if a gap follows them: the next row is at twice the squared distance or more.
Rows that are alike only by chance seldom leave such a gap, so the rule needs no scale. It is applied to each text and
each sparse vector on its own and, if there are other features, to the whole row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from llp_spark.features.encoder import Category, Encoder, SparseVector, Text
from llp_spark.features.hashing import mix

MOST_COPIES = 100  # distinct rows of one item. A term in more rows of the sample is not rare

_GAP = 2.0
_CHANCE = 0.01  # in few dimensions, a gap must be so wide that chance makes it no more often
_NO_CHANCE = 1e-6  # a gap that thousands of probes would not meet by chance
_ROUNDING = 1e-4  # of a squared distance in float32, between rows of about unit scale
_BLOCK_CELLS = 2**20
_MOST_PAIRS = 2**20  # twice what the probes of a pass can keep, so sorting is seldom needed

# The distance of two texts is one less their cosine, which is half the squared distance.
_UNRELATED = 0.7  # about how near the nearest text comes that shares no rare term
_FARTHEST_COPY = 0.5
_LEAST_RARE_COSINE = 0.3  # of two texts' rare terms, for the texts to be compared at all
_USUAL_COPIES = 0.75  # the quantile of the probes' distances to their farthest copy
_USUAL_REACH = 3.0  # times that distance
_TEXT_ROWS = 2048  # compared at a time

_DIMENSIONS = 64  # more columns are added up into so many, with random signs, which keeps distances roughly
_TRIAL_PROBES = 500  # if none of so many has a copy, the others are not tried


def sparse_columns(encoder: Encoder) -> Iterator[tuple[SparseVector | Category | Text, slice]]:
    """The parts of the encoder that make sparse features, and where those lie."""
    start = 0
    for part in (*encoder.vectors, *encoder.strings):
        if isinstance(part, SparseVector | Category | Text):
            yield part, slice(start, start + len(part.kept))
            start += len(part.kept)


View: TypeAlias = sparse.csr_array | np.ndarray


def views_of(encoder: Encoder, dense: np.ndarray, wide: sparse.csr_array | None) -> list[View]:
    """The ways in which rows are compared, from what `encoder.encode` gives."""
    if wide is None:
        return [_in_few_dimensions(dense, sparse.csr_array((len(dense), 0), dtype=np.float32))] * bool(dense.shape[1])
    parts = [(part, columns) for part, columns in sparse_columns(encoder) if len(part.kept)]
    views: list[View] = [_unit_rows(wide[:, columns]) for part, columns in parts if not isinstance(part, Category)]
    if dense.shape[1] or len(views) < len(parts):
        views.append(_in_few_dimensions(dense, wide))
    return views


@dataclass(frozen=True)
class Pairs:
    """Probes, each beside a row and its squared distance. Pairs add up, keeping only the nearest rows of each probe."""

    probes: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    @staticmethod
    def join(parts: Sequence["Pairs"]) -> "Pairs":
        parts = parts or [Pairs(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.float32))]
        return Pairs(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __add__(self, other: "Pairs") -> "Pairs":
        both = Pairs.join([self, other])
        return both.nearest() if len(both.rows) > _MOST_PAIRS else both

    def take(self, pairs: np.ndarray) -> "Pairs":
        return Pairs(self.probes[pairs], self.rows[pairs], self.distances[pairs])

    def nearest(self) -> "Pairs":
        """In order of probe and distance, each pair once."""
        ordered = self.take(np.lexsort((self.rows, self.probes)))
        is_new = np.ones(len(self.rows), bool)
        is_new[1:] = (np.diff(ordered.probes) != 0) | (np.diff(ordered.rows) != 0)
        distinct = ordered.take(is_new)
        ordered = distinct.take(np.lexsort((distinct.distances, distinct.probes)))
        return ordered.take(ordered._ranks() <= MOST_COPIES)

    def _ranks(self) -> np.ndarray:
        return np.arange(len(self.probes)) - np.searchsorted(self.probes, self.probes)

    def radii(self, beyond: np.ndarray, dimensions: float = np.inf) -> np.ndarray:
        """Each probe's distance to the last row before a gap. `beyond`: that of its nearest row that is not listed."""
        pairs = self.nearest()
        is_last = np.diff(pairs.probes, append=-1) != 0
        is_cut_short = np.bincount(pairs.probes)[pairs.probes] > MOST_COPIES
        following = np.where(is_last, beyond[pairs.probes] * ~is_cut_short, np.roll(pairs.distances, -1))
        before_gaps = pairs.take(_is_gap(pairs.distances, following, pairs._ranks(), dimensions, _CHANCE))
        radii = np.zeros(len(beyond), np.float32)
        np.maximum.at(radii, before_gaps.probes, before_gaps.distances)
        return radii

    def within(self, radii: np.ndarray) -> "Pairs":
        return self.take(self.distances <= radii[self.probes])


@dataclass(frozen=True)
class TermProbes:
    """Probes in a text or sparse vector. Only rows that share rare terms with them are looked at.

    rare_terms: terms × probes, at length one.
    """

    terms: sparse.csr_array
    is_rare: np.ndarray
    rare_terms: sparse.csr_array

    @staticmethod
    def of(sample: sparse.csr_array, rows: np.ndarray) -> "TermProbes":
        is_rare = np.bincount(sample.indices, minlength=sample.shape[1]) <= MOST_COPIES
        terms = sample[rows]
        return TermProbes(terms, is_rare, _unit_rows(terms, is_rare).T.tocsr())

    def candidates(self, rows: sparse.csr_array) -> Pairs:
        found = []
        for start in range(0, rows.shape[0], _TEXT_ROWS):
            terms = rows[start : start + _TEXT_ROWS]
            shared = _unit_rows(terms, self.is_rare) @ self.rare_terms
            likely = np.flatnonzero(shared.data >= _LEAST_RARE_COSINE)
            row, probe = np.searchsorted(shared.indptr, likely, side="right") - 1, shared.indices[likely]
            distances = np.maximum(1 - (terms[row] * self.terms[probe]).sum(axis=1), 0)
            found.append(Pairs(probe, start + row, distances).take(distances < _UNRELATED))
        return Pairs.join(found)

    def copies(self, candidates: Pairs) -> Pairs:
        """Where copies are usual, a row about as near as they are is one too, though a similar item fills its gap."""
        radii = candidates.radii(np.full(self.terms.shape[0], _UNRELATED))
        usual = min(_USUAL_REACH * np.quantile(radii, _USUAL_COPIES), _FARTHEST_COPY)
        return candidates.within(np.maximum(radii, usual))


@dataclass(frozen=True)
class PointProbes:
    """Probes among whole rows. reach: each one's squared distance to the nearest sample row that is no copy of it."""

    points: np.ndarray
    reach: np.ndarray

    @staticmethod
    def with_copies(sample: np.ndarray, rows: np.ndarray) -> tuple["PointProbes", Pairs]:
        """These rows as probes, and their copies in the sample. If chance can explain those, no probe is left."""
        points, most = sample[rows], min(MOST_COPIES, len(sample) - 1)
        found, has_copies = [], False
        ranks, reach = np.arange(most), np.empty(len(rows), np.float32)
        for start, distances in _squared_distances(points, sample):
            if not most or (start >= _TRIAL_PROBES and not has_copies):
                break
            nearest = np.sort(np.partition(distances, most, axis=1)[:, : most + 1], axis=1)
            is_gap = partial(_is_gap, nearest[:, :-1], nearest[:, 1:], ranks, sample.shape[1])
            last = (is_gap(_CHANCE) * ranks).max(axis=1)
            each = np.arange(len(nearest))
            reach[start + each] = nearest[each, last + 1]
            found.append(_pairs_within(start, distances, np.where(last > 0, nearest[each, last], -1)))
            has_copies |= bool(is_gap(_NO_CHANCE)[:, 1:].any())
        kept = len(rows) if has_copies else 0
        return PointProbes(points[:kept], reach[:kept]), Pairs.join(found)

    def candidates(self, rows: np.ndarray) -> Pairs:
        blocks = _squared_distances(self.points, rows)
        return Pairs.join([_pairs_within(start, block, self.reach[start:][: len(block)]) for start, block in blocks])

    def copies(self, candidates: Pairs) -> Pairs:
        return candidates.within(candidates.radii(self.reach, self.points.shape[1]))


Probes = TermProbes | PointProbes


def probes_of(sample: View, rows: np.ndarray) -> Probes:
    return PointProbes.with_copies(sample, rows)[0] if isinstance(sample, np.ndarray) else TermProbes.of(sample, rows)


def copies_in_sample(sample: View, rows: np.ndarray) -> Pairs:
    """Each of these rows beside each of its near copies."""
    if isinstance(sample, np.ndarray):
        found = PointProbes.with_copies(sample, rows)[1]
    else:
        probes = TermProbes.of(sample, rows)
        found = probes.copies(probes.candidates(sample))
    return replace(found, probes=rows[found.probes])


def _is_gap(
    distances: np.ndarray, following: np.ndarray, ranks: np.ndarray, dimensions: float, chance: float
) -> np.ndarray:
    """Among rows spread evenly in d dimensions, the k-th neighbour is followed by a gap g with chance g^(−kd/2)."""
    beyond_chance = chance ** (-2 / (np.maximum(ranks, 1) * dimensions))
    return following > np.maximum(_GAP, beyond_chance) * distances + _ROUNDING


def _pairs_within(first_probe: int, distances: np.ndarray, radii: np.ndarray) -> Pairs:
    probe, row = np.divmod(np.flatnonzero(distances <= radii[:, None]), distances.shape[1])
    return Pairs(first_probe + probe, row, distances[probe, row])


def _squared_distances(probes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """A few probes × rows at a time, each block after the number of its first probe."""
    left = np.column_stack([-2 * probes, np.ones(len(probes), np.float32), np.square(probes).sum(axis=1)])
    right = np.vstack([rows.T, np.square(rows).sum(axis=1), np.ones(len(rows), np.float32)])
    step = max(_BLOCK_CELLS // len(rows), 1)
    for start in range(0, len(probes), step):
        distances = left[start : start + step] @ right
        yield start, np.maximum(distances, 0, out=distances)


def _unit_rows(matrix: sparse.csr_array, is_kept: np.ndarray | None = None) -> sparse.csr_array:
    """Rows of length one, in the columns that are kept."""
    unit = matrix.copy()
    if is_kept is not None:
        unit.data *= is_kept[unit.indices]
    unit.eliminate_zeros()
    sizes = np.diff(unit.indptr)
    filled = np.flatnonzero(sizes)
    lengths = np.sqrt(np.add.reduceat(np.square(unit.data, dtype=np.float64), unit.indptr[filled]))
    unit.data /= np.repeat(lengths, sizes[filled])
    return unit


def _in_few_dimensions(dense: np.ndarray, wide: sparse.csr_array) -> np.ndarray:
    width = dense.shape[1] + wide.shape[1]
    if not wide.shape[1] and width <= _DIMENSIONS:
        return dense
    columns = np.arange(width)
    signs = np.where(mix(columns.astype(np.uint64)) % 2, np.float32(1), np.float32(-1))
    folding = sparse.csr_array((signs, columns % _DIMENSIONS, np.arange(width + 1)), (width, _DIMENSIONS))
    return dense @ folding[: dense.shape[1]] + (wide @ folding[dense.shape[1] :]).toarray()
