import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from llp_spark.features.scaling import fit_scaler

RUNS = st.lists(
    st.tuples(st.floats(allow_infinity=False) | st.integers(0, 3), st.integers(1, 40)), min_size=1, max_size=6
)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(RUNS)
def test_any_column_is_scaled_to_finite_numbers_in_the_same_order(runs):
    values = np.sort(np.repeat(*map(np.array, zip(*runs, strict=True))).astype(float))[:, None]
    scaler = fit_scaler(values, np.ones(len(values)))
    scaled = np.empty((len(values), scaler.width), np.float32)
    scaler.write(values, scaled)
    assert np.isfinite(scaled).all()
    assert (np.diff(scaled[~np.isnan(values[:, 0]), 0]) >= 0).all()
