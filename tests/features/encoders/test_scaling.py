import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llp_spark.features.encoders.scaling import fit_scaler

RUNS = st.lists(
    st.tuples(st.floats(allow_infinity=False) | st.integers(0, 3), st.integers(1, 40)), min_size=1, max_size=6
)


def scaled_by_own_fit(column, weights=None):
    values = np.array(column, float)[:, None]
    scaler = fit_scaler(values, np.ones(len(values)) if weights is None else weights)
    scaled = np.empty((len(values), scaler.width), np.float32)
    scaler.write(values, scaled)
    return scaled


def test_a_plain_column_is_standardised_under_its_weights_whatever_its_offset():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=200), rng.uniform(1, 3, 200)
    expected = (values - np.average(values, weights=weights)) / np.sqrt(np.cov(values, aweights=weights, ddof=0))
    np.testing.assert_allclose(scaled_by_own_fit(1e12 + values, weights)[:, 0], expected, atol=1e-3)


def test_a_rare_flags_values_lie_as_far_apart_as_two_categories():
    assert np.ptp(scaled_by_own_fit([3] * 5 + [10] * 995)) == pytest.approx(np.sqrt(2))


def test_amounts_that_span_orders_of_magnitude_get_nearly_their_logarithm():
    logs = np.random.default_rng(0).normal(0, 2, 2000)
    assert np.corrcoef(scaled_by_own_fit(np.exp(logs))[:, 0], logs)[0, 1] > 0.98


def test_a_gap_lies_at_the_centre_and_is_marked():
    scaled = scaled_by_own_fit([np.nan, *range(10, 30)])
    assert scaled[0].tolist() == [0, 1]
    assert not scaled[1:, 1].any()


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(RUNS)
def test_any_column_is_scaled_to_finite_numbers_in_the_same_order(runs):
    values = np.sort(np.repeat(*map(np.array, zip(*runs, strict=True))).astype(float))
    scaled = scaled_by_own_fit(values)
    assert np.isfinite(scaled).all()
    assert (np.diff(scaled[~np.isnan(values), 0]) >= 0).all()
