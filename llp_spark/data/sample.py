"""A bounded sample of the rows that does not depend on their order or partitioning.

It is the union of two parts, both picked by seeded hashes of content:

- the distinct rows with the smallest hashes, which stand for the whole table;
- the bags with the smallest hashes, each with its own first rows. That tops up small bags when bags are few, and
  keeps bags whole when they are many.

Equal rows are kept once, with their count, and so is a row whose weight is a head count. A row costs one unit of the
budget, or one per KiB if it is larger.
"""

from dataclasses import dataclass, field

import numpy as np

from llp_spark.features.hashing import mix
from llp_spark.features.rows import Rows

NO_CUT = np.uint64(2**64 - 1)
_UNIT_BYTES = 1024
_BAG_UNITS = 128


@dataclass(frozen=True)
class Piece:
    """Rows, each with its hash, its bag's hash, its cost and the number of its copies."""

    rows: Rows
    hashes: np.ndarray
    bag_hashes: np.ndarray
    costs: np.ndarray
    copies: np.ndarray

    def take(self, rows: np.ndarray) -> "Piece":
        return Piece(
            self.rows.take(rows), self.hashes[rows], self.bag_hashes[rows], self.costs[rows], self.copies[rows]
        )


@dataclass
class Sample:
    """Samples add up. Every row with a hash under `row_cut` is held, and the first rows of bags under `bag_cut`."""

    budget: float
    pieces: list[Piece]
    row_cut: np.uint64 = NO_CUT
    bag_cut: np.uint64 = NO_CUT
    _compacted: bool = False
    _full_bags: np.ndarray = field(default_factory=lambda: np.array([NO_CUT]))
    _last_hash_of_full_bag: np.ndarray = field(default_factory=lambda: np.array([NO_CUT]))

    @staticmethod
    def of(rows: Rows, budget: int, seed: int) -> "Sample":
        costs = rows.columns.row_bytes(_UNIT_BYTES) / _UNIT_BYTES
        single, copies = rows.per_head(), rows.heads.astype(np.int64)
        return Sample(budget, [Piece(single, single.hashes(seed), mix(rows.bags.hashes(), seed), costs, copies)])

    @property
    def complete(self) -> bool:
        return bool(self.row_cut == NO_CUT)

    def __add__(self, other: "Sample") -> "Sample":
        self.row_cut, self.bag_cut = min(self.row_cut, other.row_cut), min(self.bag_cut, other.bag_cut)
        for piece in other.pieces:
            wanted = np.flatnonzero(self._may_keep(piece))
            if len(wanted):
                self.pieces.append(piece.take(wanted))
        if sum(piece.costs.sum() for piece in self.pieces) > 2 * self.budget:
            self.compact()
        return self

    def _may_keep(self, piece: Piece) -> np.ndarray:
        position = np.searchsorted(self._full_bags, piece.bag_hashes)
        past_its_bag = (self._full_bags[position] == piece.bag_hashes) & (
            piece.hashes > self._last_hash_of_full_bag[position]
        )
        return (piece.hashes < self.row_cut) | ((piece.bag_hashes < self.bag_cut) & ~past_its_bag)

    def compact(self, share: float = 1.0) -> Piece:
        """Cut down to one piece, in hash order. The part that stands for the table gets `share` of its budget."""
        hashes, first, copy_of = np.unique(
            np.concatenate([piece.hashes for piece in self.pieces]), return_index=True, return_inverse=True
        )
        copies = np.bincount(copy_of, np.concatenate([piece.copies for piece in self.pieces])).astype(np.int64)
        bag_hashes = np.concatenate([piece.bag_hashes for piece in self.pieces])[first]
        costs = np.concatenate([piece.costs for piece in self.pieces])[first]

        self.row_cut = min(self.row_cut, _cut(hashes, costs, share * self.budget))
        keep = np.flatnonzero((hashes < self.row_cut) | self._top_up(hashes, bag_hashes, costs))
        rows = self._gather(first[keep])
        self.pieces = [Piece(rows, hashes[keep], bag_hashes[keep], costs[keep], copies[keep])]
        self._compacted = True
        return self.pieces[0]

    def _gather(self, wanted: np.ndarray) -> Rows:
        """Those of the pieces' rows. Each piece is let go once it is read, which halves the peak of memory."""
        if len(self.pieces) == 1:
            rows = self.pieces[0].rows
            return rows if self._compacted and len(wanted) == len(rows) else rows.take(wanted)
        ascending, parts, start = np.sort(wanted), [], 0
        while self.pieces:
            rows = self.pieces.pop(0).rows
            own = ascending[np.searchsorted(ascending, start) : np.searchsorted(ascending, start + len(rows))]
            parts.append(rows.take(own - start))
            start += len(rows)
        rows = Rows.concatenate(parts)
        parts.clear()
        return rows.take(np.searchsorted(ascending, wanted))

    def _top_up(self, hashes: np.ndarray, bag_hashes: np.ndarray, costs: np.ndarray) -> np.ndarray:
        order = np.argsort(bag_hashes, kind="stable")
        bags, starts, sizes = np.unique(bag_hashes[order], return_index=True, return_counts=True)
        spent_before = np.cumsum(costs[order]) - costs[order]
        allowance = min(_BAG_UNITS, self.budget / 8)
        leading = spent_before - np.repeat(spent_before[starts], sizes) < allowance
        bag_costs = np.minimum(np.add.reduceat(costs[order], starts), allowance)
        self.bag_cut = min(self.bag_cut, _cut(bags, bag_costs, self.budget / 2))

        full = (bag_costs == allowance) & (bags < self.bag_cut)
        last_leading = order[starts + np.add.reduceat(leading.astype(np.int64), starts) - 1]
        self._full_bags = np.append(bags[full], NO_CUT)
        self._last_hash_of_full_bag = np.append(hashes[last_leading[full]], NO_CUT)
        keep = np.empty(len(hashes), bool)
        keep[order] = leading & np.repeat(bags < self.bag_cut, sizes)
        return keep


def _cut(sorted_hashes: np.ndarray, costs: np.ndarray, budget: float) -> np.uint64:
    """The first hash that the budget does not reach. The first item is always kept."""
    kept = max(int(np.searchsorted(np.cumsum(costs), budget, side="right")), 1)
    return sorted_hashes[kept] if kept < len(sorted_hashes) else NO_CUT
