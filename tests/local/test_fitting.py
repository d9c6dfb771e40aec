import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import llp_spark
from llp_spark import InputError
from llp_spark.cli.main import cli
from tests.local.rows import FEATURES, SHELVES, counts, people, products

ROWS = people()
REPEATED = ROWS.loc[ROWS.index.repeat(ROWS["weight"])]
ITEMS = products(400)
QUICK = {"kernel": "linear", "reg_param": 1e-3}
BY_WARD = {"proportions": counts(ROWS), "bag_col": ["county", "ward"], **QUICK}


def fit(rows=ROWS, **options):
    return llp_spark.fit(rows, **BY_WARD | {"feature_cols": ["age"]} | options)


@pytest.fixture(scope="module")
def mixed():
    return fit(**FEATURES)


def test_columns_of_every_type_are_read_and_the_truth_is_found(mixed):
    assert mixed.classes == ["no", "yes"]
    assert dict(mixed.summary.columns) == {
        **dict.fromkeys(["income", "ratio", "price", "nothing"], "numbers"),
        **dict.fromkeys(["age", "visits"], "whole amounts"),
        **dict.fromkeys(["region", "branch"], "categories"),
        "member": "true or false",
        "joined": "dates",
        "seen": "times without a zone",
        "paid": "times with a zone",
        "taste": "vectors",
        "note": "text",
    }
    fresh = people(seed=1)
    assert np.corrcoef(mixed.predict_proba(fresh)[:, 1], fresh["chance"])[0, 1] > 0.9
    assert mixed.predict_proba(ROWS)[:, 1].mean() == pytest.approx((ROWS["label"] == "yes").mean(), abs=0.005)


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas on arrow"])
def test_every_library_gives_the_same_model(mixed, library):
    def convert(frame):
        table = pa.Table.from_pandas(frame)
        if library == "polars":
            return pytest.importorskip("polars").from_arrow(table)
        in_pieces = pa.Table.from_batches(table.to_batches(17))
        return in_pieces if library == "arrow" else in_pieces.to_pandas(types_mapper=pd.ArrowDtype)

    model = fit(convert(ROWS), proportions=convert(counts(ROWS)), **FEATURES)
    np.testing.assert_allclose(model.predict_proba(convert(ROWS)[5:]), mixed.predict_proba(ROWS)[5:], atol=1e-6)


def test_the_index_numbered_columns_and_nested_fields_are_columns_too():
    expected = fit().predict_proba(ROWS)
    odd = ROWS.rename(columns={"age": 7}).set_index(["county", "ward"]).assign(junk=[object()] * len(ROWS))
    np.testing.assert_array_equal(fit(odd, feature_cols=7).predict_proba(odd), expected)
    nested = ROWS.assign(User=[{"age": age} for age in ROWS["age"]]).drop(columns="age")
    np.testing.assert_array_equal(fit(nested, feature_cols="user.age").predict_proba(nested), expected)


def test_bands_and_sparse_columns_are_read_as_their_plain_values():
    bands = pd.cut(ROWS["age"], [0, 40, 50, 100])
    special = ROWS.assign(band=bands, branch=pd.arrays.SparseArray(ROWS["branch"]))
    plain = ROWS.assign(band=bands.cat.rename_categories(str).astype(object))
    found, expected = (fit(rows, feature_cols=["band", "branch"]).predict_proba(rows) for rows in (special, plain))
    np.testing.assert_array_equal(found, expected)


def test_label_col_names_the_class_column_of_a_long_table(tmp_path):
    long = ROWS.groupby(["county", "ward", "label"]).size().rename("people").reset_index()
    long.rename(columns={"label": "réponse"}).to_csv(tmp_path / "long.csv", index=False, encoding="cp1252")
    layout = {"label_col": "réponse", "count_col": "people", "proportions_encoding": "cp1252"}
    model = fit(proportions=tmp_path / "long.csv", **layout)
    np.testing.assert_allclose(model.predict_proba(ROWS), fit().predict_proba(ROWS), atol=1e-9)


def test_a_whole_weight_is_that_many_rows():
    weighted = fit(proportions=counts(REPEATED), weight_col="weight")
    unrolled = fit(REPEATED, proportions=counts(REPEATED))
    np.testing.assert_allclose(weighted.predict_proba(ROWS), unrolled.predict_proba(ROWS), atol=1e-6)


def test_the_target_is_some_bags_or_another_table():
    ward = ROWS.query("county == 'north' and ward == 4")
    named = fit(target_bags=[("north", 4)])
    assert named.predict_proba(ward)[:, 1].mean() == pytest.approx((ward["label"] == "yes").mean(), abs=1e-3)
    other = people(300, seed=2)[["age"]]
    more = {"weight_col": "weight", "group_col": "ward", "proportions": counts(REPEATED)}
    adapted = fit(target_data=other, target_proportions={"no": 0.4, "yes": 0.6}, **more)
    assert adapted.predict_proba(other)[:, 1].mean() == pytest.approx(0.6, abs=1e-3)


def test_a_model_of_proportions_backs_off_through_the_taxonomy_of_its_classes():
    rows = ITEMS.assign(label=ITEMS["shelf"], bag=np.where(ITEMS["id"] % 3, ITEMS["shelf"], "mixed"))
    options = {"proportions": counts(rows, ["bag"]), "bag_col": "bag", "text_cols": "title"}
    model = llp_spark.fit(rows, taxonomy=list(SHELVES), **options)
    records = [{"title": "something tasty"}, {"title": "hand saw"}]
    assert model.predict(records, threshold=0.8).tolist() == ["food", "tools > saws"]
    assert model.predict(records)[0] in SHELVES[:2]
    with pytest.raises(InputError, match="this model has none"):
        fit().predict(ROWS, threshold=0.8)


@pytest.mark.parametrize("labels", ["levels", "lists", "ids", "renamed"])
def test_a_taxonomy_model_takes_labels_in_every_form(labels):
    levels = ITEMS["shelf"].str.split(" > ")
    leaves = levels.str[1]
    parents = {"food": None, "tools": None, "fruit": "food", "bread": "food", "saws": "tools", "drills": "tools"}
    columns, options, leaf = {
        "levels": ({"a": levels.str[0], "b": leaves, "c": None}, {"label_col": ["a", "b", "c"]}, "tools > saws"),
        "lists": ({"label": levels}, {"separator": "|"}, "tools|saws"),
        "ids": ({"label": leaves}, {"taxonomy": parents}, "saws"),
        "renamed": ({}, {"label_col": "shelf", "label_map": {"tools > saws": "tools > blades"}}, "tools > blades"),
    }[labels]
    model = llp_spark.fit(ITEMS.assign(**columns), text_cols="title", reg_param=1e-3, **options)
    assert model.predict({"title": "hand saw"}).tolist() == [leaf]
    assert model.predict({"title": "something handy"}, threshold=0.8).tolist() == ["tools"]
    assert model.classes[model.predict_proba({"title": "hand saw"}).argmax()] == leaf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"featuresCol": "age"}, 'no keyword "featuresCol". Did you mean "feature_cols"'),
        ({"where": "age > 30"}, "SQL needs Spark. Filter the rows first"),
        ({"proportions_where": "ward = 1"}, "SQL needs Spark"),
        ({"separator": "/"}, "`separator` is for a fit to labels"),
        ({"proportions": None}, "No proportions are given"),
        ({"bag_col": None}, r"--bag-col \(bag_col in Python\)"),
        ({"bag_col": "taste"}, "cannot be a key"),
        ({"seed": "one"}, "`seed` has the wrong type. Give a number"),
        ({"reg_param": 0}, r"\(`reg_param`\) is 0.0, but must be from"),
        ({"feature_cols": ["ages"]}, 'no column "ages".*Did you mean "age"'),
        ({"text_cols": ["age"]}, "holds numbers, not text"),
        ({"weight_col": "note"}, 'weight column "note" is string'),
        ({"weight_col": "income"}, r"weight is null.*leave those rows out\.$"),
        ({"group_col": "age"}, "have rows in several groups"),
        ({"class_order": ["no", "maybe"]}, "must name each class once"),
        ({"max_share_error": 0.001}, "over --max-share-error 0.001"),
        ({"rows": ROWS.to_numpy()}, "not a ndarray"),
        ({"rows": ROWS[:0]}, "no rows"),
        ({"rows": ROWS.assign(age=[1, "two", 3] * 500)}, 'Column "age" cannot be read as one type'),
        ({"rows": ROWS.assign(age=pd.Timedelta(1))}, 'Feature column "age" is duration'),
        ({"rows": ROWS.assign(ward=ROWS["ward"].where(ROWS["id"] > 1))}, "bag is null in 2 rows"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)


@pytest.mark.parametrize("path", [["fit"], ["taxonomy", "fit"]])
def test_every_option_of_the_command_is_a_keyword(path):
    command = cli
    for name in path:
        command = command.get_command(None, name)
    keywords = {option.opts[0][2:].replace("-", "_") for option in command.params} - {"config", "set"}
    assert len(keywords) > 20
    with pytest.raises(InputError, match="No proportions are given"):
        llp_spark.fit(ITEMS, **dict.fromkeys(keywords))


def test_neither_spark_nor_pandas_nor_polars_is_needed(tmp_path):
    script = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in ("pyspark", "py4j", "pandas", "polars"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
import pyarrow as pa, llp_spark
from llp_spark.cli.main import main
rows = pa.table({"bag": [1] * 50 + [2] * 50, "size": [0] * 40 + [1] * 50 + [0] * 10})
llp_spark.fit(rows, proportions={1: 0.2, 2: 0.8}, bag_col="bag", feature_cols="size").save(sys.argv[1] + "/model")
print(*llp_spark.load(sys.argv[1] + "/model").predict([{"size": 0}, {"size": 1}]))
main(["report", "--model", sys.argv[1] + "/model", "--output", sys.argv[1] + "/page.html"])
"""
    printed = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert printed.stdout.startswith("0 1\nWrote"), printed.stderr
    assert "100 rows" in (tmp_path / "page.html").read_text()
