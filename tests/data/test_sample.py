import numpy as np
import pandas as pd
import pytest

from tests import problems


def test_the_sample_is_bounded_and_misses_no_small_bag():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50_000)})
    data = problems.dataset(frame, np.where(frame.index < 12, "trap", "inbox"), sample_rows=1000)
    trap = data.bags.keys.to_pylist().index("trap")
    assert len(data.sample_bags) <= 1500
    assert np.count_nonzero(data.sample_bags == trap) == 12
    assert data.sample_weights.sum() == pytest.approx(50_000)


def test_a_table_of_duplicates_is_held_whole_as_counts():
    frame = pd.DataFrame({"age": np.arange(60_000) % 50 * 1.0})
    data = problems.dataset(frame, np.arange(60_000) % 3, sample_rows=1000)
    assert data.complete
    assert data.sample_weights.tolist() == [400] * 150
