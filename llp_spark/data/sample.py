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

from llp_spark.features import tuning
from llp_spark.features.raw.hashing import mix
from llp_spark.features.raw.rows import Rows

NO_CUT = np.uint64(2**64 - 1)  # a cut above every hash
_MOST_WAITING_BUDGETS = 2  # a sample is compacted once its pieces cost this many times its budget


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


@dataclass(frozen=True)
class _FullBags:
    """The sorted hashes of the bags that have used up their top-up, and the hash of the last row that each got.

    Both end in `NO_CUT`, so that every search finds an entry.
    """

    bag_hashes: np.ndarray = field(default_factory=lambda: np.array([NO_CUT]))
    last_row_hashes: np.ndarray = field(default_factory=lambda: np.array([NO_CUT]))

    def have_no_room_for(self, piece: Piece) -> np.ndarray:
        nearest = np.searchsorted(self.bag_hashes, piece.bag_hashes)
        is_in_full_bag = self.bag_hashes[nearest] == piece.bag_hashes
        return is_in_full_bag & (piece.hashes > self.last_row_hashes[nearest])


@dataclass
class Sample:
    """Every row with a hash under `row_cut` is held, and so are the first rows of the bags under `bag_cut`.

    Samples add up, in place. The cuts only ever fall, so a row that was dropped would never have been wanted.
    """

    budget: float
    pieces: list[Piece]
    row_cut: np.uint64 = NO_CUT
    bag_cut: np.uint64 = NO_CUT
    _compacted: bool = False
    _full_bags: _FullBags = field(default_factory=_FullBags)

    @staticmethod
    def of(rows: Rows, budget: int, seed: int) -> "Sample":
        """A sample that still holds all of these rows."""
        individuals = rows.per_head()
        piece = Piece(
            individuals,
            hashes=individuals.hashes(seed),
            bag_hashes=mix(rows.bags.hashes(), seed),
            costs=rows.columns.row_bytes(least=tuning.UNIT_BYTES) / tuning.UNIT_BYTES,
            copies=rows.heads.astype(np.int64),
        )
        return Sample(budget, [piece])

    @property
    def complete(self) -> bool:
        """Whether it holds every row."""
        return bool(self.row_cut == NO_CUT)

    def __add__(self, other: "Sample") -> "Sample":
        self.row_cut = min(self.row_cut, other.row_cut)
        self.bag_cut = min(self.bag_cut, other.bag_cut)
        for piece in other.pieces:
            wanted = np.flatnonzero(self._may_keep(piece))
            if len(wanted):
                self.pieces.append(piece.take(wanted))
        if sum(piece.costs.sum() for piece in self.pieces) > _MOST_WAITING_BUDGETS * self.budget:
            self.compact()
        return self

    def _may_keep(self, piece: Piece) -> np.ndarray:
        may_top_up = (piece.bag_hashes < self.bag_cut) & ~self._full_bags.have_no_room_for(piece)
        return (piece.hashes < self.row_cut) | may_top_up

    def compact(self, share: float = 1.0) -> Piece:
        """Cut down to one piece, in hash order. The part that stands for the table gets `share` of its budget."""
        all_hashes = np.concatenate([piece.hashes for piece in self.pieces])
        hashes, firsts, copy_of = np.unique(all_hashes, return_index=True, return_inverse=True)
        copies = np.bincount(copy_of, np.concatenate([piece.copies for piece in self.pieces])).astype(np.int64)
        bag_hashes = np.concatenate([piece.bag_hashes for piece in self.pieces])[firsts]
        costs = np.concatenate([piece.costs for piece in self.pieces])[firsts]

        self.row_cut = min(self.row_cut, _cut(hashes, costs, share * self.budget))
        tops_up = self._top_up(hashes, bag_hashes, costs)
        kept = np.flatnonzero((hashes < self.row_cut) | tops_up)
        rows = self._gather(firsts[kept])
        self.pieces = [Piece(rows, hashes[kept], bag_hashes[kept], costs[kept], copies[kept])]
        self._compacted = True
        return self.pieces[0]

    def _gather(self, wanted: np.ndarray) -> Rows:
        """The rows at these positions in the pieces, laid end to end.

        Each piece is let go once it is read, which halves the peak of memory.
        """
        if len(self.pieces) == 1:
            rows = self.pieces[0].rows
            is_unchanged = self._compacted and len(wanted) == len(rows)
            return rows if is_unchanged else rows.take(wanted)
        ascending = np.sort(wanted)
        parts = []
        start = 0
        while self.pieces:
            rows = self.pieces.pop(0).rows
            first, end = np.searchsorted(ascending, [start, start + len(rows)])
            parts.append(rows.take(ascending[first:end] - start))
            start += len(rows)
        rows = Rows.concatenate(parts)
        parts.clear()
        return rows.take(np.searchsorted(ascending, wanted))

    def _top_up(self, hashes: np.ndarray, bag_hashes: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Which of these rows, in hash order, top up their bags. This also lowers `bag_cut` to fit the budget."""
        by_bag = np.argsort(bag_hashes, kind="stable")
        costs = costs[by_bag]
        bags, starts, sizes = np.unique(bag_hashes[by_bag], return_index=True, return_counts=True)

        # Each bag's first rows, until its allowance is spent.
        allowance = min(tuning.BAG_UNITS, tuning.BAG_BUDGET_SHARE * self.budget)
        spent_before = np.cumsum(costs) - costs
        spent_in_bag = spent_before - np.repeat(spent_before[starts], sizes)
        is_allowed = spent_in_bag < allowance

        # The first bags, until the top-ups' budget is spent.
        bag_costs = np.minimum(np.add.reduceat(costs, starts), allowance)
        self.bag_cut = min(self.bag_cut, _cut(bags, bag_costs, tuning.TOP_UP_BUDGET_SHARE * self.budget))
        is_held = bags < self.bag_cut

        is_full = is_held & (bag_costs == allowance)
        allowed_rows = np.add.reduceat(is_allowed.astype(np.int64), starts)
        last_hashes = hashes[by_bag[starts + allowed_rows - 1]]
        self._full_bags = _FullBags(np.append(bags[is_full], NO_CUT), np.append(last_hashes[is_full], NO_CUT))

        tops_up = np.empty(len(hashes), bool)
        tops_up[by_bag] = is_allowed & np.repeat(is_held, sizes)
        return tops_up


def _cut(sorted_hashes: np.ndarray, costs: np.ndarray, budget: float) -> np.uint64:
    """The first hash that the budget does not reach. The first item is always kept."""
    affordable = int(np.searchsorted(np.cumsum(costs), budget, side="right"))
    kept = max(affordable, 1)
    return sorted_hashes[kept] if kept < len(sorted_hashes) else NO_CUT
