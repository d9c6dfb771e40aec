"""From the hashes of a batch's labels and predictions to their nodes."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.taxonomy.risk.exact import Cells

CHANGED = "The data gained a node after they were checked. Store them first, then run this again."
_HASH_BITS = 64
_SPARE_BITS = 2  # a prefix has this many more bits than the number of hashes, so few hashes share one


class NodeIndex:
    """Reads the columns `node0` (the label), `node1`, … and, where a batch has them, `rows` and `group`.

    hashes, positions: the 64-bit hash of each value, and its node. leaves: for each node, where it goes as a label.
    """

    def __init__(self, hashes: np.ndarray, positions: np.ndarray, leaves: np.ndarray) -> None:
        ordered, first = np.unique(hashes.view(np.uint64), return_index=True)
        self._hashes = np.append(ordered, np.uint64(2**_HASH_BITS - 1))  # where every search ends
        self._positions = np.append(positions[first], -1).astype(np.int32)
        self._leaves = leaves.astype(np.int32)
        prefix_bits = len(ordered).bit_length() + _SPARE_BITS
        self._shift = np.uint64(_HASH_BITS - prefix_bits)

    def cells(self, batch: pa.RecordBatch) -> Cells:
        """The batch's rows as nodes. Every value must be in the index."""
        cells = self.known_cells(batch)
        if cells is None:
            raise InputError(CHANGED)
        return cells

    def known_cells(self, batch: pa.RecordBatch) -> Cells | None:
        """The batch's rows as nodes; None if a value is not in the index."""
        hashes = np.array([batch[name].to_numpy() for name in batch.schema.names if name.startswith("node")])
        nodes = np.tile(self._find(hashes[0]), (len(hashes), 1))
        differing = np.flatnonzero(hashes != hashes[0])  # most predictions are the label
        np.put(nodes, differing, self._find(hashes.take(differing)))
        if (nodes < 0).any():
            return None
        rows = batch["rows"].to_numpy() if "rows" in batch.schema.names else np.ones(len(batch))
        groups = batch["group"].to_numpy() if "group" in batch.schema.names else None
        return Cells(self._leaves[nodes[0]].astype(np.intp), nodes[1:].T, rows, groups)

    def _find(self, hashes: np.ndarray) -> np.ndarray:
        """The node of each hash, or -1. A search starts at the hash's prefix, and steps up the sorted hashes."""
        hashes = hashes.view(np.uint64)
        found = self._starts[self._prefixes(hashes)].astype(np.intp)
        is_known = np.ones(len(hashes), bool)
        searching = np.flatnonzero(self._hashes[found] != hashes)
        while len(searching):
            here = self._hashes[found[searching]]
            is_known[searching[here > hashes[searching]]] = False
            searching = searching[here < hashes[searching]]
            found[searching] += 1
        return np.where(is_known, self._positions[found], np.intp(-1))

    def _prefixes(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> self._shift).view(np.intp)

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first hash with each prefix. Few prefixes have two, so this beats a binary search several times over."""
        sizes = np.bincount(self._prefixes(self._hashes)).astype(np.int32)
        return np.cumsum(sizes, dtype=np.int32) - sizes
