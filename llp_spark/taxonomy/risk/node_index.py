"""From the hashes of a batch's labels and predictions to their nodes."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.taxonomy.risk.exact import Cells

CHANGED = "The data gained a node after they were checked. Store them first, then run this again."


class NodeIndex:
    """Reads the columns `node0` (the label), `node1`, … and, where a batch has them, `rows` and `group`.

    hashes, positions: the 64-bit hash of each value, and its node. leaves: for each node, where it goes as a label.
    """

    def __init__(self, hashes: np.ndarray, positions: np.ndarray, leaves: np.ndarray) -> None:
        ordered, first = np.unique(hashes.view(np.uint64), return_index=True)
        self._hashes = np.append(ordered, np.uint64(2**64 - 1))  # where every search ends
        self._positions = np.append(positions[first], -1).astype(np.int32)
        self._leaves = leaves.astype(np.int32)
        self._shift = np.uint64(62 - len(ordered).bit_length())

    def cells(self, batch: pa.RecordBatch) -> Cells:
        cells = self.known_cells(batch)
        if cells is None:
            raise InputError(CHANGED)
        return cells

    def known_cells(self, batch: pa.RecordBatch) -> Cells | None:
        """None if a value is not in the index."""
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
        hashes = hashes.view(np.uint64)
        found = self._starts[(hashes >> self._shift).view(np.intp)].astype(np.intp)
        searching, wanted = np.flatnonzero(self._hashes[found] != hashes), np.ones(len(hashes), bool)
        while len(searching):
            here = self._hashes[found[searching]]
            wanted[searching[here > hashes[searching]]] = False
            searching = searching[here < hashes[searching]]
            found[searching] += 1
        return np.where(wanted, self._positions[found], np.intp(-1))

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first hash with each prefix. Few prefixes have two, so this beats a binary search several times over."""
        sizes = np.bincount((self._hashes >> self._shift).view(np.intp)).astype(np.int32)
        return np.cumsum(sizes, dtype=np.int32) - sizes
