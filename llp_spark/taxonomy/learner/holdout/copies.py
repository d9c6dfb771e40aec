"""Finding the near copies of some rows, the probes, among all rows.

A row's near copies are its nearest rows, if a gap follows them: the next row is at twice the squared distance or more.
Rows that are alike only by chance seldom leave such a gap, so the rule needs no scale. It is applied in each view.

Probes find their `candidates` in any batch of rows. Those add up, and the sum settles the probes' `copies`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from llp_spark.features.raw.batches import rows_within, spans
from llp_spark.features.raw.vectors import rows_of_cells
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.holdout.views import View, unit_rows

_ROUNDING = 1e-4  # of a squared distance in float32, between rows of about unit scale
_BLOCK_CELLS = 2**20  # distances that are computed at a time
_BLOCK_TEXTS = 2048  # texts that are compared at a time
_MOST_PAIRS = 2**20  # twice what the probes of a pass can keep, so sorting is seldom needed
_NO_RADIUS = -1  # no row lies within it


@dataclass(frozen=True)
class Pairs:
    """Probes, each beside a row and its distance. Pairs add up, keeping only the nearest rows of each probe."""

    probes: np.ndarray
    rows: np.ndarray
    distances: np.ndarray

    @staticmethod
    def join(parts: Sequence["Pairs"]) -> "Pairs":
        if not parts:
            return Pairs(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.float32))
        return Pairs(
            np.concatenate([part.probes for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.distances for part in parts]),
        )

    def __add__(self, other: "Pairs") -> "Pairs":
        both = Pairs.join([self, other])
        return both.nearest() if len(both.rows) > _MOST_PAIRS else both

    def take(self, pairs: np.ndarray) -> "Pairs":
        return Pairs(self.probes[pairs], self.rows[pairs], self.distances[pairs])

    def nearest(self) -> "Pairs":
        """Each probe's nearest rows, once each, in order of probe and distance."""
        by_row = self.take(np.lexsort((self.rows, self.probes)))
        is_new = np.ones(len(self.rows), bool)
        is_new[1:] = (np.diff(by_row.probes) != 0) | (np.diff(by_row.rows) != 0)
        distinct = by_row.take(is_new)
        by_distance = distinct.take(np.lexsort((distinct.distances, distinct.probes)))
        return by_distance.take(by_distance._neighbour_numbers() <= tuning.MOST_COPIES)

    def _neighbour_numbers(self) -> np.ndarray:
        """For sorted pairs: 0 for a probe's nearest row, which is itself, 1 for the next, and so on."""
        return np.arange(len(self.probes)) - np.searchsorted(self.probes, self.probes)

    def radii(self, beyond: np.ndarray, dimensions: float = np.inf) -> np.ndarray:
        """Each probe's distance to the last row before a gap.

        beyond: for each probe, the distance of its nearest row that is not listed.
        """
        pairs = self.nearest()
        is_last = np.diff(pairs.probes, append=-1) != 0
        is_cut_short = np.bincount(pairs.probes)[pairs.probes] > tuning.MOST_COPIES
        after_last = beyond[pairs.probes] * ~is_cut_short  # where rows were dropped, no gap is known
        following = np.where(is_last, after_last, np.roll(pairs.distances, -1))
        is_before_gap = _is_gap(pairs.distances, following, pairs._neighbour_numbers(), dimensions, tuning.GAP_CHANCE)
        radii = np.zeros(len(beyond), np.float32)
        np.maximum.at(radii, pairs.probes[is_before_gap], pairs.distances[is_before_gap])
        return radii

    def within(self, radii: np.ndarray) -> "Pairs":
        return self.take(self.distances <= radii[self.probes])


@dataclass(frozen=True)
class TermProbes:
    """Probes in a text or sparse vector. Only rows that share rare terms with them are looked at.

    terms: probes × terms. is_rare: for each term. rare_terms: terms × probes, only the rare ones, at length one.
    """

    terms: sparse.csr_array
    is_rare: np.ndarray
    rare_terms: sparse.csr_array

    @staticmethod
    def of(sample: sparse.csr_array, rows: np.ndarray) -> "TermProbes":
        is_rare = np.bincount(sample.indices, minlength=sample.shape[1]) <= tuning.MOST_COPIES
        terms = sample[rows]
        return TermProbes(terms, is_rare, unit_rows(terms, is_rare).T.tocsr())

    def candidates(self, view: sparse.csr_array) -> Pairs:
        found = []
        for block in spans(view.shape[0], _BLOCK_TEXTS):
            terms = view[block]
            rare_cosines = unit_rows(terms, self.is_rare) @ self.rare_terms  # rows × probes
            likely = np.flatnonzero(rare_cosines.data >= tuning.LEAST_RARE_COSINE)
            rows = rows_of_cells(rare_cosines.indptr, likely)
            probes = rare_cosines.indices[likely]
            cosines = (terms[rows] * self.terms[probes]).sum(axis=1)
            distances = np.maximum(1 - cosines, 0)
            found.append(Pairs(probes, block.start + rows, distances).take(distances < tuning.UNRELATED_DISTANCE))
        return Pairs.join(found)

    def copies(self, candidates: Pairs) -> Pairs:
        """Where copies are usual, a row about as near as they are is one too, though a similar item fills its gap."""
        radii = candidates.radii(beyond=np.full(self.terms.shape[0], tuning.UNRELATED_DISTANCE))
        usual_distance = np.quantile(radii, tuning.USUAL_QUANTILE)
        least_radius = min(tuning.USUAL_REACH * usual_distance, tuning.FARTHEST_USUAL_COPY)
        return candidates.within(np.maximum(radii, least_radius))


@dataclass(frozen=True)
class PointProbes:
    """Probes among whole rows.

    points: probes × dimensions. reach: each one's squared distance to the nearest sample row that is no copy of it.
    """

    points: np.ndarray
    reach: np.ndarray

    @staticmethod
    def with_copies(sample: np.ndarray, rows: np.ndarray) -> tuple["PointProbes", Pairs]:
        """These rows as probes, and their copies in the sample. If chance can explain those, no probe is left."""
        points = sample[rows]
        dimensions = sample.shape[1]
        neighbours = min(tuning.MOST_COPIES, len(sample) - 1)
        numbers = np.arange(neighbours)
        reach = np.empty(len(rows), np.float32)
        found = []
        has_copies = False
        for block, distances in _squared_distances(points, sample):
            if not neighbours or (block.start >= tuning.TRIAL_PROBES and not has_copies):
                break
            # Each probe's least distances, in order. The first is to itself.
            nearest = np.sort(np.partition(distances, neighbours, axis=1)[:, : neighbours + 1], axis=1)
            is_gap = _is_gap(nearest[:, :-1], nearest[:, 1:], numbers, dimensions, tuning.GAP_CHANCE)
            is_sure_gap = _is_gap(nearest[:, :-1], nearest[:, 1:], numbers, dimensions, tuning.SURE_GAP_CHANCE)
            has_copies |= bool(is_sure_gap[:, 1:].any())

            last_copy = (is_gap * numbers).max(axis=1)
            probes = np.arange(len(nearest))
            reach[block] = nearest[probes, last_copy + 1]
            radii = np.where(last_copy > 0, nearest[probes, last_copy], _NO_RADIUS)
            found.append(_pairs_within(block.start, distances, radii))
        kept = len(rows) if has_copies else 0
        return PointProbes(points[:kept], reach[:kept]), Pairs.join(found)

    def candidates(self, view: np.ndarray) -> Pairs:
        blocks = _squared_distances(self.points, view)
        return Pairs.join([_pairs_within(block.start, distances, self.reach[block]) for block, distances in blocks])

    def copies(self, candidates: Pairs) -> Pairs:
        return candidates.within(candidates.radii(self.reach, dimensions=self.points.shape[1]))


Probes = TermProbes | PointProbes


def probes_of(sample: View, rows: np.ndarray) -> Probes:
    """These rows of the sample, ready to look for their copies in other rows."""
    if isinstance(sample, np.ndarray):
        probes, _ = PointProbes.with_copies(sample, rows)
        return probes
    return TermProbes.of(sample, rows)


def copies_in_sample(sample: View, rows: np.ndarray) -> Pairs:
    """Each of these rows beside each of its near copies, both as positions in the sample."""
    if isinstance(sample, np.ndarray):
        _, found = PointProbes.with_copies(sample, rows)
    else:
        probes = TermProbes.of(sample, rows)
        found = probes.copies(probes.candidates(sample))
    return replace(found, probes=rows[found.probes])


def _is_gap(
    distances: np.ndarray, following: np.ndarray, neighbour_numbers: np.ndarray, dimensions: float, chance: float
) -> np.ndarray:
    """Whether each following distance leaves a gap that is wide, and that has at most this chance of being luck.

    Among rows spread evenly in d dimensions, the k-th neighbour is followed by a gap g with chance g^(−kd/2).
    """
    unlikely_gap = chance ** (-2 / (np.maximum(neighbour_numbers, 1) * dimensions))
    return following > np.maximum(tuning.GAP, unlikely_gap) * distances + _ROUNDING


def _pairs_within(first_probe: int, distances: np.ndarray, radii: np.ndarray) -> Pairs:
    """From some probes × rows, the pairs that lie within their probe's radius."""
    probes, rows = np.divmod(np.flatnonzero(distances <= radii[:, None]), distances.shape[1])
    return Pairs(first_probe + probes, rows, distances[probes, rows])


def _squared_distances(probes: np.ndarray, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """A few probes at a time, and their squared distances to all rows, as one product: −2 p·r + ‖r‖² + ‖p‖²."""
    left = np.column_stack([-2 * probes, np.ones(len(probes), np.float32), np.square(probes).sum(axis=1)])
    right = np.vstack([rows.T, np.square(rows).sum(axis=1), np.ones(len(rows), np.float32)])
    for block in spans(len(probes), rows_within(_BLOCK_CELLS, len(rows))):
        distances = left[block] @ right
        yield block, np.maximum(distances, 0, out=distances)
