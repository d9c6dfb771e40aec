import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from llp_spark.features.raw.batches import whole_groups
from llp_spark.features.raw.columns import Feature, read_columns
from llp_spark.features.raw.vectors import as_dense

LENGTH = 3
CELLS = st.lists(st.sampled_from([0.0, 1.5, -2.0, np.inf]), min_size=LENGTH - 1, max_size=LENGTH + 1)
USUAL_CELLS = st.lists(st.sampled_from([0.0, 1.5, -2.0]), min_size=LENGTH, max_size=LENGTH)


def stored(cells, is_sparse):
    """A vector's values, indices and size."""
    if cells is None or not is_sparse:
        return cells, None, -1
    filled = [at for at, cell in enumerate(cells) if cell]
    return [cells[at] for at in filled], filled, len(cells)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(USUAL_CELLS | CELLS | st.none(), st.booleans()), min_size=1, max_size=4))
def test_vectors_read_the_same_however_they_are_stored_and_faulty_cells_become_zeros(vectors):
    values, indices, sizes = zip(*(stored(*vector) for vector in vectors), strict=True)
    lists = {"x0": pa.array(values, pa.list_(pa.float64())), "x0_indices": pa.array(indices, pa.list_(pa.int32()))}
    columns, faults = read_columns(pa.record_batch(lists | {"x0_size": sizes}), [Feature("v", "vector")], [LENGTH])

    rows = [cells for cells, _ in vectors]
    expected = [np.nan_to_num(cells, posinf=0) if cells and len(cells) == LENGTH else [0] * LENGTH for cells in rows]
    np.testing.assert_array_equal(as_dense(columns.vectors[0]), expected)
    masks = {
        "null": [cells is None for cells in rows],
        "length": [cells is not None and len(cells) != LENGTH for cells in rows],
        "infinite": [cells is not None and np.inf in cells for cells in rows],
    }
    found = {fault.problem: fault.rows.tolist() for fault in faults}
    assert found == {problem: mask for problem, mask in masks.items() if any(mask)}


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 4), max_size=12), st.lists(st.integers(0, 12), max_size=5))
def test_batches_are_cut_again_so_that_no_group_is_split(keys, cuts):
    keys = np.sort(np.array(keys, int))
    batches = [pa.record_batch({"key": part}) for part in np.split(keys, sorted(cuts))]
    found = [batch["key"].to_pylist() for batch in whole_groups(batches, "key")]
    assert [key for batch in found for key in batch] == keys.tolist()
    assert sum(len(set(batch)) for batch in found) == len(set(keys))
