"""A value scores the same however it arrives and whatever its neighbours are, or it is refused."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

import llp_spark
from llp_spark import InputError, LlpSparkError

BAGS = np.arange(1200) % 20
IS_HIGH = np.arange(1200) // 20 < 3 * BAGS  # and then the label is one
MARCH = pd.Timestamp("2026-03-01")
MONTHS = pd.to_datetime(np.where(IS_HIGH, "2026-03-01", "2026-01-01"))
EVENING = datetime(2026, 3, 1, 18)


def fit(cells, **options):
    rates = pd.Series(IS_HIGH).groupby(BAGS).mean().to_dict()
    rows = pd.DataFrame({"bag": BAGS, "c": cells})
    options = {"feature_cols": "c", "kernel": "linear", "method": "mean-map", "reg_param": 1e-3} | options
    return llp_spark.fit(rows, proportions=rates, bag_col="bag", **options)


def chance(model, cell):
    return model.predict_proba({"c": cell})[0, 1]


@pytest.mark.parametrize("missing_at_fit", [0, 1])
def test_a_missing_band_changes_no_other(missing_at_fit):
    ages = np.where(IS_HIGH, 60, 30)
    ages[:missing_at_fit] = 0
    model = fit(pd.cut(ages, [17, 40, 90]))
    for batch in ([60, 30], [60, 30, 0]):
        found = model.predict_proba(pd.DataFrame({"c": pd.cut(batch, [17, 40, 90])}))[:2, 1]
        assert found == pytest.approx([chance(model, "(40, 90]"), chance(model, "(17, 40]")])
        assert found[0] > 0.95 > 0.05 > found[1]


@pytest.mark.parametrize(
    ("cells", "spellings", "refused"),
    [
        (MONTHS, [MARCH, "2026-03-01T00:00:00", "2026-03-01", np.datetime64("2026-03-01T00")], [MARCH.date(), 1]),
        (MONTHS.date, [MARCH.date(), "2026-03-01T00:00:00.000", np.datetime64("2026-03-01")], [MARCH, "March"]),
        (
            MONTHS.tz_localize("America/New_York"),
            [pd.Timestamp("2026-03-01 05:00", tz="UTC"), "2026-03-01T00:00:00-05:00"],
            [MARCH, "2026-03-01"],
        ),
        (IS_HIGH, [True, "true", "1"], [1]),
        (IS_HIGH.astype(int), [1, 1.0, "01"], [True]),
        (np.where(IS_HIGH, 0.7, 0.1).astype("float32"), [np.float32(0.7), 0.7, float(np.float32(0.7)), "0.7"], [True]),
    ],
    ids=["times", "dates", "zoned times", "flags", "whole numbers", "float32"],
)
def test_a_code_is_known_in_any_type_or_refused(cells, spellings, refused):
    model = fit(cells, category_cols="c")
    assert min(chance(model, cell) for cell in spellings) > 0.95
    for cell in refused:
        with pytest.raises(InputError, match=r'"c" held'):
            chance(model, cell)


@pytest.mark.parametrize(
    ("cells", "kinds"),
    [
        ([EVENING.date(), EVENING], "a date at position 0 and a time without a zone at position 1"),
        ([EVENING, None, EVENING.replace(tzinfo=UTC)], "a time with a zone at position 2"),
        ([40.5, True], "a number at position 0 and true or false at position 1"),
    ],
)
def test_the_first_cell_does_not_force_its_type_on_the_others(cells, kinds):
    model = fit(MONTHS if isinstance(cells[0], date) else 50.0 * IS_HIGH)
    for rows in ([{"c": cell} for cell in cells], pd.DataFrame({"c": pd.Series(cells, dtype=object)})):
        with pytest.raises(InputError, match=kinds):
            model.predict_proba(rows)


def test_every_spelling_of_missing_is_missing():
    model = fit(MONTHS)
    records = [{"c": cell} for cell in (MARCH, None, pd.NaT, np.datetime64("NaT"), pd.NA, np.nan)]
    assert model.predict_proba(records)[1:, 1] == pytest.approx([chance(model, None)] * 5)


def test_a_field_of_a_dict_is_read_whatever_its_siblings_hold():
    model = fit([{"a": 1.0 * high} for high in IS_HIGH], feature_cols="c.a")
    assert chance(model, {"a": 1.0, "other": [1, "x"]}) > 0.95


@pytest.mark.parametrize(
    ("rows", "remedy"),
    [
        (pd.Series({"c": 1}), "to_dict"),
        ([{"c": 1}, None], "position 1 is a NoneType"),
        ([{"c": 1}, {}], '^The record at position 1 has no "c"'),
    ],
)
def test_what_is_no_table_is_refused_with_its_remedy(rows, remedy):
    with pytest.raises(InputError, match=remedy):
        fit(1 * IS_HIGH).predict(rows)


def test_paths_mean_the_same_for_a_model_and_its_report(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = fit(1 * IS_HIGH)
    model.save("~/old/stages/0_model")
    model.report().save("~/page.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old", "page.html"]
    with pytest.raises(LlpSparkError, match="Cannot write ~/old: Is a directory"):
        model.report().save("~/old")
    with pytest.raises(TypeError, match="True or False"):
        model.save("~/old/stages/0_model", overwrite="no")
    with pytest.raises(InputError, match="There is no model"):
        llp_spark.load(tmp_path)
