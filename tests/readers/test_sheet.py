import gzip
import subprocess
import sys
from datetime import date

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llp_spark.errors import InputError
from llp_spark.readers import files, sheet
from llp_spark.readers.sheet import read_sheet
from llp_spark.tables.collecting import SparkCluster


def cells(table):
    return {name: table.text(at).to_pylist() for at, name in enumerate(table.names)}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheets")

    def saved(content, name="table.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(folder / name)

    return saved


def test_rows_know_their_lines_under_a_title_and_past_quoted_line_breaks(saved):
    text = 'Ward,all of them\n\n"WARD id"; Smith, J;"two\nlines"\n"x\ny";1;2\n\n007\nq; "a;b" ;NA;;\n'
    table = read_sheet(None, saved(text), ["ward_id"])
    assert cells(table) == {
        "WARD id": ["x\ny", "007", "q"],
        "Smith, J": ["1", None, "a;b"],
        "two lines": ["2", None, "NA"],
    }
    assert table.lines.tolist() == [5, 8, 9]
    assert table.find("absent", "ward_id") == 0
    assert table.place(1).endswith("table.csv, line 8")


def test_gzip_and_encodings(saved):
    text = "bag,n\rMünster,1\r"
    assert cells(read_sheet(None, saved(gzip.compress(text.encode()), "t.csv.gz")))["bag"] == ["Münster"]
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(InputError, match="--encoding"):
            read_sheet(None, saved(text.encode(encoding)))
        assert cells(read_sheet(None, saved(text.encode(encoding)), encoding=encoding))["bag"] == ["Münster"]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ('a,b\n1,2\n3,"x\n4,5\n', "t.csv", "never closes.*line 3"),
        ('a,b\n"1,2\n3,4\n', "t.csv", "never closes.*line 2"),
        ("a,b\n1,2\n3,4,5\n", "t.csv", "more cells.*line 3"),
        (gzip.compress(b"a,b\n1,2\n")[:-9], "t.csv.gz", "Cannot read"),
        ("a,b\n1,2\n", "t.xlsx", "as a workbook"),
        ("a,b\n1,2\n", "t.parquet", "as Parquet"),
    ],
)
def test_damaged_files(saved, content, name, message):
    with pytest.raises(InputError, match=message):
        read_sheet(None, saved(content, name), ["a"])


def test_limits(saved, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    monkeypatch.setattr(sheet, "MAX_ROWS", 5)
    with pytest.raises(InputError, match="1,000 bytes"):
        read_sheet(None, saved(gzip.compress(b"a" * 2000), "t.csv.gz"))
    with pytest.raises(InputError, match="5 rows"):
        read_sheet(None, saved("a\n" * 7))


def test_excel(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Notes on the method"])
    results = book.create_sheet("2024")
    for row in (["Results"], [], ["Bag", "day", "n"], [7, date(2024, 1, 2), 0.5], ["007", date(2024, 1, 3), 2]):
        results.append(row)
    book.save(path)
    table = read_sheet(None, path, ["bag"])
    assert cells(table) == {"Bag": ["7", "007"], "day": ["2024-01-02", "2024-01-03"], "n": ["0.5", "2"]}
    assert table.place(0).endswith("row 4")

    book.copy_worksheet(results)
    book.save(path)
    with pytest.raises(InputError, match=r"book\.xlsx#2024"):
        read_sheet(None, path, ["bag"])
    assert cells(read_sheet(None, f"{path}#2024", ["bag"])) == cells(table)


def test_pandas_and_parquet(tmp_path):
    frame = pd.DataFrame({"bag": pd.Categorical([" a", "b", None]), "n": [7.0, None, None]})
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, frame.set_index("bag"), tmp_path / "t.parquet"):
        assert cells(read_sheet(None, source)) == {"bag": ["a", "b"], "n": ["7", None]}
    assert cells(read_sheet(None, pd.DataFrame({"mixed": [1, "x", 2**70]}))) == {"mixed": ["1", "x", str(2**70)]}


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.text("ab,;\t\"' \n\r1é", max_size=40) | st.binary(max_size=20))
def test_any_file_gives_a_sheet_or_our_error(saved, content):
    try:
        table = read_sheet(None, saved(content), ["a"])
    except InputError:
        return
    assert {len(column) for column in table.columns} == {len(table)}
    assert sorted(set(table.lines)) == table.lines.tolist()


def test_sources_that_need_spark(spark, saved, tmp_path):
    expected = {"bag": ["01", "1"], "year": ["2016", "2016"]}
    frame = spark.createDataFrame([("01", 2016), ("1", 2016), ("2", 2020)], "bag string, year int").coalesce(1)
    frame.write.format("delta").save(str(tmp_path / "delta"))
    frame.write.parquet(str(tmp_path / "folder.parquet"))
    frame.write.csv(str(tmp_path / "folder.csv"), header=True)
    frame.createOrReplaceTempView("sheet_view")
    path = saved("Title\nbag;year\n01;2016\n1;2016\n2;2020\n")
    folders = [tmp_path / name for name in ("delta", "folder.parquet", "folder.csv")]
    for source in (frame, *folders, "sheet_view", path, f"file://{path}"):
        assert cells(read_sheet(SparkCluster(spark), source, ["bag"], where="YEAR < 2019.5")) == expected

    for source, where, message in [
        (path, "year = 1", "No row"),
        (path, "office = 'x'", "office"),
        (frame, "year ==== 1", "filter"),
        (f"file://{tmp_path}/absent.csv", None, "absent.csv"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            read_sheet(SparkCluster(spark), source, ["bag"], where=where)
        assert "\n" not in str(refusal.value)


def test_a_key_that_pandas_merged_fills_its_rows(tmp_path):
    frame = pd.DataFrame({"day": ["mon", "mon", "tue"], "shop": ["a", "b", "a"], "n": [1, 2, 3]})
    frame.set_index(["day", "shop"]).to_excel(tmp_path / "book.xlsx")
    assert cells(read_sheet(None, tmp_path / "book.xlsx", ["day", "shop"]))["day"] == ["mon", "mon", "tue"]


@pytest.mark.parametrize(
    ("source", "suffix"),
    [("a.CSV.gz", "csv"), ("s3://b/a.xlsx#2024.1", "xlsx"), ("v1.2#3.json", "json"), ("v1.2/a", ""), ({}, "")],
)
def test_a_file_is_known_by_the_end_of_its_name(source, suffix):
    assert files.suffix_of(source) == suffix


def test_broken_json_is_refused_with_its_place(tmp_path):
    (tmp_path / "t.json").write_text('[{"bag": "a"},\n {"bag": }]')
    with pytest.raises(InputError, match=r"is not JSON: .*line 2, column 10"):
        read_sheet(None, tmp_path / "t.json")


def test_a_file_of_totals_is_read_without_pyspark(saved):
    program = """
import sys, numpy, pyarrow
from llp_spark.readers.totals.read import KeyField, read_proportions
totals = read_proportions(None, sys.argv[1], [KeyField("bag")]).match(pyarrow.array(["a"]), numpy.ones(1))
print(totals.shares.tolist(), "pyspark" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, saved("bag,rate\na,0.25\n")], text=True)
    assert printed == "[[0.75, 0.25]] False\n"
