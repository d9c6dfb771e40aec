import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.features.encoders.scaling import Scaler
from llp_spark.features.raw.columns import Strings
from llp_spark.features.raw.numerals import NumberForm, find_form
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state
from tests import problems
from tests.simulate import precincts

DAYS = pd.date_range("1969-12-01", periods=90)
AMOUNTS = np.arange(30) * 125.5


def strings(values):
    return pa.array(values, pa.large_string())


def read(values):
    return find_form(strings(values), "x").read(strings(values)).values


@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        *((day, 0) for day in ("%Y-%m-%d", "%m/%d/%Y", "%d.%m.%Y", "%Y/%-m/%-d", "%b %-d, %Y")),
        *((time, 14.5) for time in ("%Y-%m-%d 14:30", "%d/%m/%Y 14:30", "%d %B %Y 2:30 PM", "%Y-%m-%d 14:30 CST")),
        ("%Y-%m-%dT14:30:00+09:00", 5.5),
    ],
)
def test_dates_keep_their_order_and_their_time(spelling, hours):
    expected = [*(np.arange(-31, 59) + hours / 24), np.nan, np.nan]
    np.testing.assert_allclose(read([*DAYS.strftime(spelling), "", "unknown"]), expected)


@pytest.mark.parametrize("spell", [str, "{:,.2f}".format, "${:,.1f}".format, lambda x: f"{x:.1f} %".replace(".", ",")])
def test_numbers_are_read_however_the_column_spells_them(spell):
    np.testing.assert_array_equal(read([*map(spell, AMOUNTS), "0", "n/a"]), [*AMOUNTS, 0, np.nan])


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ([f"{share}.5%" for share in range(30)], "0.415"),
        ([f"${amount}" for amount in AMOUNTS], "€5"),
        (list(map(str, AMOUNTS)), "0,5"),
        (DAYS.strftime("%d/%m/%Y"), "03/25/2026"),
        (DAYS.strftime("%Y-%m-%d 14:30"), "2026-03-01T14:30Z"),
    ],
)
def test_a_column_in_two_forms_is_refused(usual, odd):
    with pytest.raises(InputError, match=f'"x" holds both ".+" and "{odd}".*--category-cols'):
        read([*usual, odd])


@pytest.mark.parametrize(
    "values",
    [
        [f"{code:05d}" for code in range(100)],
        [f"A{code}" for code in range(100)],
        [f"192.168.100.{code}" for code in range(100, 200)],
        list(map(str, range(15))),
        [*map(str, range(100)), *"abcdef"],  # the words come after the first look
        [*DAYS.strftime("%Y-%m-%d"), *"abcdef"],
        [f"{month:02d}/01/{year}" for month in range(1, 13) for year in (2020, 2021, 2022)],
    ],
)
def test_codes_few_values_and_unclear_dates_stay_categories(values):
    assert find_form(strings(values), "x") is None


def test_bounds_and_words_among_numbers_are_told_apart():
    rng = np.random.default_rng(0)
    level = rng.uniform(-2, 13, 3000).round(2)
    cells = np.select([level > 10, level < 0.5], [">10", "<0.5"], level.astype(str))
    cells[:400], level[:200], level[200:400] = ["refused"] * 200 + ["not asked"] * 200, 9, 1
    assert read([*map(str, AMOUNTS), ">10", "<0.5"])[-2:].tolist() == [10, 0.5]
    frame = pd.DataFrame({"level": cells.astype(object), "label": 1 * (level > 5)})
    fitted = problems.fit(frame, frame["label"], kernel="linear")
    asked = pd.DataFrame({"level": [">10", "<0.5", "refused", "not asked"]})
    assert problems.probabilities(fitted, asked).argmax(axis=1).tolist() == [1, 0, 1, 0]


def test_a_model_of_format_2_reads_its_strings_as_it_did():
    unscaled = Scaler(np.zeros(1), np.ones(1), *[np.zeros(0, int)] * 4)
    for form, cells, expected in [
        ("%Y-%m-%d", ["1970-01-03 14:30", "3 Jan 1970"], [2, 0]),
        ("number", ["1234.5", "1,234.5", ">10"], [1234.5, 0, 0]),
    ]:
        state = {"class": "Numerals", "levels": [], "kept": np.zeros(0), "form": form, "scaler": to_state(unscaled)}
        out = np.empty((len(cells), 1), np.float32)
        from_state(state, tags.FEATURE_MAP).encode(Strings.read(strings(cells)), out)
        assert out[:, 0].tolist() == expected


def test_numbers_that_were_read_as_strings_give_the_same_model():
    frame, bags, _ = precincts(40, 50)
    frame = frame.round(4).mask(np.outer(np.arange(2000) % 50 == 0, [1, 0, 0, 0, 0]) > 0)
    text = frame.assign(**{name: frame[name].astype(str) for name in ("f0", "f1", "f2", "f3")})
    typed, spelt = (problems.fit(rows, bags, kernel="linear", penalty=1e-3) for rows in (frame, text))
    np.testing.assert_allclose(problems.probabilities(spelt, text), problems.probabilities(typed, frame), atol=2e-3)
    assert from_state(to_state(spelt.feature_map), tags.FEATURE_MAP).encoder.strings[0].form == NumberForm()


def test_whole_numbers_may_still_be_codes():
    rng = np.random.default_rng(0)
    codes, is_good = rng.integers(60, size=6000), rng.random(60) < 0.5
    frame = pd.DataFrame({"shop": codes.astype(str).astype(object), "label": 1 * is_good[codes]})
    fitted = problems.fit(frame, frame["label"], kernel_features=32)
    assert (problems.probabilities(fitted, frame).argmax(axis=1) == frame["label"]).all()
