import numpy as np
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.taxonomy.risk.node_index import NodeIndex


@pytest.mark.parametrize("spread", [50_000, 2**63 - 1])
def test_hashes_are_found_even_when_they_share_a_prefix(spread):
    random = np.random.default_rng(0)
    hashes = random.permutation(np.setdiff1d(random.integers(-spread, spread, 1000), [-1]))
    known, every = hashes[:500], np.arange(500)
    index, picked = NodeIndex(known, every, every[::-1]), random.integers(500, size=2000)
    cells = index.cells(pa.record_batch({"node0": known[picked], "node1": known[picked // 2]}))
    assert np.array_equal(cells.predictions[:, 0], picked // 2)
    assert np.array_equal(cells.labels, 499 - picked)
    assert all(index.known_cells(pa.record_batch({"node0": known[:1], "node1": [new]})) is None for new in hashes[500:])
    with pytest.raises(InputError, match="gained a node"):
        index.cells(pa.record_batch({"node0": hashes}))
