"""From the hashes of a batch's labels and predictions to their nodes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.taxonomy.risk import Cells


class NodeIndex:
    """For each of the columns `node0`, `node1`, …: the hashes that it holds, and their positions in the tree."""

    def __init__(self, hashes: Sequence[np.ndarray], positions: Sequence[np.ndarray]) -> None:
        orders = [np.argsort(column) for column in hashes]
        self._hashes = [column[order] for column, order in zip(hashes, orders, strict=True)]
        self._positions = [column[order].astype(np.int32) for column, order in zip(positions, orders, strict=True)]

    def __call__(self, batch: pa.RecordBatch) -> np.ndarray:
        """rows × columns."""
        return np.column_stack([self._find(at, batch[f"node{at}"].to_numpy()) for at in range(len(self._hashes))])

    def cells(self, batch: pa.RecordBatch) -> Cells:
        """The batch's rows, with its columns `rows` and `group` where it has them."""
        nodes, names = self(batch), batch.schema.names
        rows = batch["rows"].to_numpy() if "rows" in names else np.ones(len(batch))
        return Cells(nodes[:, 0], nodes[:, 1:], rows, batch["group"].to_numpy() if "group" in names else None)

    def _find(self, at: int, hashes: np.ndarray) -> np.ndarray:
        found = np.searchsorted(self._hashes[at][:-1], hashes)
        if (self._hashes[at][found] != hashes).any():
            raise InputError("The data gained a node after they were checked. Store them first, then run this again.")
        return self._positions[at][found].astype(np.intp)
