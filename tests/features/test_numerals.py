import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks import local_fit
from llp_spark.features.numerals import find_form, read_numerals
from llp_spark.features.state import from_state, to_state
from tests.simulate import precincts

DAYS = pd.date_range("1969-12-01", periods=90)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%Y 14:00", "%Y/%-m/%-d"])
def test_dates_keep_their_order(spelling):
    values = pa.array([*DAYS.strftime(spelling), "", "unknown"], pa.large_string())
    np.testing.assert_array_equal(read_numerals(values, find_form(values)), [*range(-31, 59), np.nan, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        [f"{code:05d}" for code in range(100)],
        [f"A{code}" for code in range(100)],
        list(map(str, range(15))),
        [f"{month:02d}/01/{year}" for month in range(1, 13) for year in (2020, 2021, 2022)],
    ],
)
def test_codes_few_values_and_unclear_dates_stay_categories(values):
    assert find_form(pa.array(values, pa.large_string())) is None


def test_numbers_that_were_read_as_strings_give_the_same_model():
    frame, bags, _ = precincts(40, 50)
    frame = frame.round(4).mask(np.outer(np.arange(2000) % 50 == 0, [1, 0, 0, 0, 0]) > 0)
    text = frame.assign(**{name: frame[name].astype(str) for name in ("f0", "f1", "f2", "f3")})
    typed, spelt = (local_fit.fit(rows, bags, kernel="linear", penalty=1e-3) for rows in (frame, text))
    np.testing.assert_allclose(local_fit.probabilities(spelt, text), local_fit.probabilities(typed, frame), atol=2e-3)
    assert from_state(to_state(spelt.feature_map)).encoder.strings[0].form == "number"


def test_whole_numbers_may_still_be_codes():
    rng = np.random.default_rng(0)
    codes, is_good = rng.integers(60, size=6000), rng.random(60) < 0.5
    frame = pd.DataFrame({"shop": codes.astype(str).astype(object), "label": 1 * is_good[codes]})
    fitted = local_fit.fit(frame, frame["label"], kernel_features=32)
    assert (local_fit.probabilities(fitted, frame).argmax(axis=1) == frame["label"]).all()
