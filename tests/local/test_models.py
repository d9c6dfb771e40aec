import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import llp_spark
from llp_spark import InputError, LlpSparkError
from tests.local.rows import FEATURES, counts, people, products

ROWS = people()
RECORD = ROWS.iloc[0].to_dict()
SAVED = Path(__file__).parents[1] / "saved"


def fit(rows=ROWS, **options):
    return llp_spark.fit(rows, proportions=counts(rows), bag_col=["county", "ward"], kernel="linear", **options)


@pytest.fixture(scope="module")
def model():
    return fit(**FEATURES)


@pytest.fixture(scope="module")
def sorter():
    return llp_spark.fit(products(400), label_col="shelf", reg_param=1e-3, kernel="linear", threshold=0.8, **FEATURES)


@pytest.fixture(params=["model", "sorter"])
def either(request):
    return request.getfixturevalue(request.param)


def test_records_are_scored_as_the_rows_of_a_table(either):
    rows = ROWS[:40]
    expected = either.predict_proba(rows)
    assert rows[["income", "visits", "member", "region", "seen"]].isna().any().all()
    singly = np.vstack([either.predict_proba(row.to_dict()) for _, row in rows.iterrows()])
    np.testing.assert_allclose(singly, expected, atol=1e-5)
    np.testing.assert_allclose(either.predict_proba(rows.to_dict("records")), expected, atol=1e-5)
    assert either.predict(RECORD).tolist() == either.predict(rows)[:1].tolist()


def test_no_rows_give_no_answers(either):
    assert either.predict_proba(ROWS[:0]).shape == (0, len(either.classes))
    assert either.predict(ROWS[:0]).shape == either.predict([]).shape == (0,)


@pytest.mark.parametrize("fault", [{"income": np.inf}, {"taste": None}, {"taste": [1, 2]}])
def test_a_row_that_cannot_be_scored_gets_no_number(either, fault, caplog):
    records = [RECORD | {"taste": [1, 2, 3]}, RECORD | {"taste": [1, 2, 3]} | fault]
    assert np.isnan(either.predict_proba(records)).sum(axis=1).tolist() == [0, len(either.classes)]
    assert [label is None for label in either.predict(records)] == [False, True]
    assert "1 of 2 rows could not be scored" in caplog.text
    assert either.predict(records[1]).tolist() == [None]
    assert np.isnan(either.predict_proba(records[1])).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": "42"}, 'column "age" held numbers .* it is string'),
        ({"age": [42]}, 'column "age" held numbers .* it is list'),
        ({"age": True}, "held whole amounts .* it holds true or false.*allow_drift=True"),
        ({"region": 3}, 'column "region" held strings'),
        ({"joined": 18000}, "held dates or times"),
        ({"joined": "3/4/2021"}, '"3/4/2021", which is no date, or whose order'),
        ({"paid": pd.Timestamp("2026-01-05")}, "held times with a zone .* times without a zone"),
        ({"paid": "2026-01-05 10:00"}, "time zone is new or unclear"),
    ],
)
def test_a_feature_of_another_type_is_refused(model, change, message):
    with pytest.raises(InputError, match=message):
        model.predict_proba(RECORD | change)


def test_a_feature_that_is_absent_is_refused(model):
    lacking = {name: value for name, value in RECORD.items() if name != "visits"}
    with pytest.raises(InputError, match=r'no column "visits".*fitted with that feature'):
        model.predict(lacking)
    with pytest.raises(InputError, match='record at position 1 has no "visits"'):
        model.predict([RECORD, lacking])


def test_dates_may_come_as_json_writes_them(model):
    record = ROWS.dropna(subset="seen").iloc[0].to_dict()
    written = {name: record[name].isoformat() for name in ("joined", "seen", "paid")}
    np.testing.assert_allclose(model.predict_proba(record | written), model.predict_proba(record), atol=1e-6)


def test_drift_is_refused_unless_it_is_allowed_but_a_sorted_table_is_none(model):
    in_months = ROWS.assign(age=12 * ROWS["age"])
    with pytest.raises(InputError, match=r'(?s)"age" is outside its range.*allow_drift=True'):
        model.predict(in_months)
    assert set(model.predict(in_months, allow_drift=True)[in_months["age"] > 100]) == {"yes"}
    gaps_first = pd.concat([ROWS, ROWS], ignore_index=True)
    gaps_first.loc[:499, "ratio"] = np.nan
    with pytest.raises(InputError, match='"ratio" is missing'):
        model.predict(gaps_first[:500])
    assert len(model.predict(gaps_first)) == 3000


def test_one_record_in_another_unit_is_refused_or_unscored():
    model = fit(ROWS.assign(age=ROWS["age"].astype(str) + "%"), feature_cols="age")
    assert model.predict({"age": "70%"}).tolist() == ["yes"]
    with pytest.raises(InputError, match=r'"0\.7", whose unit'):
        model.predict({"age": "0.7"})
    assert model.predict({"age": "0.7"}, allow_drift=True).tolist() == [None]


def test_a_saved_model_is_the_same_model(either, tmp_path):
    either.save(tmp_path / "my model [v1]")
    loaded = llp_spark.load(tmp_path / "my model [v1]")
    np.testing.assert_array_equal(loaded.predict_proba(ROWS), either.predict_proba(ROWS))
    np.testing.assert_array_equal(loaded.predict(ROWS), either.predict(ROWS))
    assert (loaded.uid, loaded.threshold, loaded.classes) == (either.uid, either.threshold, either.classes)
    assert loaded.report().html() == either.report().html()


def test_only_a_model_that_is_good_enough_replaces_another(model, tmp_path):
    useless = fit(feature_cols="ratio")
    assert useless.summary.trust.verdict == "uninformative"
    model.save(tmp_path)
    with pytest.raises(InputError, match=r"already holds a model.*overwrite=True"):
        model.save(tmp_path)
    with pytest.raises(InputError, match=r"verdict is uninformative.*min_verdict.*stays"):
        useless.save(tmp_path, overwrite=True)
    assert llp_spark.load(tmp_path).uid == model.uid
    useless.save(tmp_path, overwrite=True, min_verdict="uninformative")
    assert llp_spark.load(tmp_path).uid == useless.uid
    assert len(list(tmp_path.rglob("part-*"))) == 2


def test_a_folder_that_is_no_model_is_neither_touched_nor_loaded(model, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    (tmp_path / "table/_delta_log").mkdir(parents=True)
    before = sorted(tmp_path.rglob("*"))
    refusals = {
        tmp_path: "is not a model",
        tmp_path / "thesis.tex": "is not a model",
        tmp_path / "thesis.tex/model": "Cannot save",
        tmp_path / "table": "is not a model",
        tmp_path / "table/model": "inside the Delta table",
        "s3://bucket/model": "is a URI",
    }
    for path, message in refusals.items():
        with pytest.raises(LlpSparkError, match=message):
            model.save(path, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before
    refusals = {
        tmp_path / "missing": "nothing is saved there",
        SAVED / "format-3/pipeline-model": "holds a Pipeline.*stages/1_LabelProportionModel",
        SAVED / "format-3/evaluator": "not a fitted model",
    }
    for path, message in refusals.items():
        with pytest.raises(InputError, match=message):
            llp_spark.load(path)


def test_a_save_that_fails_leaves_the_old_model_and_damage_is_noticed(model, sorter, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    model.save(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(LlpSparkError, match=r"Cannot save.*No space"):
        sorter.save(tmp_path, overwrite=True)
    monkeypatch.setattr("os.fsync", lambda file: os.ftruncate(file, 100))
    with pytest.raises(LlpSparkError, match="cannot be read back"):
        sorter.save(tmp_path, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before

    before[-1].write_bytes(before[-1].read_bytes()[:-100])
    with pytest.raises(InputError, match=r"save=000001.* is damaged"):
        llp_spark.load(tmp_path)


def test_saves_at_the_same_time_get_numbers_of_their_own(model, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: model.save(tmp_path, overwrite=True, min_verdict="uninformative"), range(3)))
    numbers = [save.name.split("-")[0] for save in (tmp_path / "metadata").iterdir()]
    assert len(numbers) == len(set(numbers)) == 3


def test_models_of_the_first_releases_give_what_they_gave():
    recorded = json.loads((SAVED / "proportions/probabilities.json").read_text())
    rows = pd.DataFrame(recorded["rows"], columns=["id", "f0", "f1", "kind", "note"])
    found = llp_spark.load(SAVED / "proportions/model").predict_proba(rows)
    np.testing.assert_allclose(found, recorded["probabilities"], atol=1e-5)

    recorded = json.loads((SAVED / "taxonomy/probabilities.json").read_text())
    found = llp_spark.load(SAVED / "taxonomy/model").predict_proba(pd.DataFrame({"title": list(recorded)}))
    np.testing.assert_allclose(found, list(recorded.values()), atol=1e-5)

    rows = pd.DataFrame({"age": ["25", "50", "80"], "day": ["01/20/2026", "04/11/2026", "06/30/2026"]})
    found = llp_spark.load(SAVED / "proportions-2").predict_proba(rows)[:, 1]
    assert found == pytest.approx([0.06173, 0.54397, 0.93112], abs=1e-4)
