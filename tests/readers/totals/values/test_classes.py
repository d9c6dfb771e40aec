"""A column that is no class never becomes one, and a class that only looks like such a column is kept."""

import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.totals.read import read_proportions
from llp_spark.tables.collecting import SparkCluster


@pytest.mark.parametrize(
    ("source", "rows", "advice"),
    [
        ("bag,x,y,share_x / a,7,3,0.7 / b,4,6,0.4", (5, 5), "--class-cols x,y "),
        ("bag,x,y,z / a,7,3,70% / b,4,6,40%", (5, 5), "--class-cols x,y "),
        ("bag,x,y,z / a,70,30,38.9 / b,40,60,39.2", (5, 5), "--class-cols x,y "),
        ("bag,x,y,county_id / a,7,3,1001 / b,4,6,1003", (5, 5), "--class-cols x,y "),
        ("bag,OBJECTID,x,y / a,17,7,3 / b,12,4,6", (5, 5), "--class-cols x,y "),
        ("bag,x,y,turnout / a,700,300,61 / b,400,650,58", (5, 5), "--class-cols x,y "),
        ("bag,x,y,median_income,households / a,7,3,51000,4 / b,4,9,62000,5", (5, 5), "--class-cols x,y "),
        ("bag,Wahlberechtigte,x,y / a,20,7,3 / b,30,4,9", (5, 5), "--class-cols x,y "),
        ("bag,z,x,y / a,1,7,3 / b,2,4,6 / c,3,9,1 / d,4,5,5 / e,5,2,8", (5,) * 5, "less any column that does not"),
        ("bag,z,x,y / a,99,7,3 / b,99,4,7 / c,99,9,1 / d,99,5,5", (5,) * 4, "--class-cols x,y "),
        ("bag,x,y,margin / a,7,3,4 / b,4,6,2 / c,9,1,8", (5, 5, 5), "--class-cols x,y "),
        ("bag,x,y,z / a,7,3,10 / b,4,8,12", (5, 5), "--class-cols x,y .*--total-col z "),
        ("bag,x,y,total,z / a,7,3,10,6 / b,4,8,12,5", (5, 5), "--class-cols x,y .*--total-col total "),
        ("bag,cast,void,valid,x,y / a,11,1,10,7,3 / b,14,2,12,4,8", (5, 5), "--class-cols x,y .*--total-col valid "),
        ("bag,x,y,registered / a,7,3,20 / b,4,6,30", (5, 5), "--class-cols x,y "),
        ("bag,fraud,transactions / a,3,70 / b,4,90", (5, 5), "--count-col fraud .*--total-col transactions "),
        ("bag,views,clicks,conversions / a,90,9,3 / b,80,7,1", (5, 5), "--count-col conversions .*--total-col views "),
        ("bag,y,n / a,3,7 / b,4,6", (7, 6), "--count-col y .*--total-col n .*--class-cols y,n "),
        ("bag,white,black,dem,rep / a,7,3,4,6 / b,4,8,5,7", (5, 5), "--class-cols white,black .*--class-cols dem,rep "),
        ("bag,x,y,z / a,7,3,1001 / b,4,6,1003", (10, 10), "--class-cols x,y "),
        ("bag,x,y / a,3,10 / b,4,10", (10, 10), "--count-col x .*--total-col y "),
        ("bag,v,w,x,y / a,31,8,7,3 / b,12,5,4,6", (10, 10), "--class-cols x,y "),
        ("bag,Total loss,Partial loss / a,7,3 / b,6,4", (10, 10), "--class-cols 'Partial loss,Total loss' "),
    ],
)
def test_columns_that_nothing_confirms_are_refused_with_the_option_to_paste(read, source, rows, advice):
    with pytest.raises(InputError, match=f"Nothing confirms.*{advice}"):
        read(source, rows)


def test_columns_that_the_job_knows_are_classes(read):
    table = "bag,x,y / a,70,10 / b,30,30"
    assert read(table, known="xyz").shares.tolist() == [[0.875, 0.125], [0.5, 0.5]]
    with pytest.raises(InputError, match="known classes, give --class-cols x,y "):
        read("bag,x,w,y / a,70,5,10 / b,30,8,30", known="xyz")


def test_noisy_columns_are_confirmed_within_their_noise(read):
    table, rows = "bag,x,y / a,304,701 / b,595,397", (1000, 1000)
    assert read(table, rows, noise_scale=5).classes == ("x", "y")
    with pytest.raises(InputError, match="Nothing confirms"):
        read(table, (900, 900), noise_scale=5)


@pytest.mark.parametrize(
    ("label", "counts"), [("Both", (10, 12)), ("Registered Voters", (30, 20)), ("Total valid votes", (14, 15))]
)
def test_stray_labels_are_refused(read, label, counts):
    table = f"bag,label,count / a,x,7 / a,y,3 / a,{label},{counts[0]} / b,x,4 / b,y,8 / b,{label},{counts[1]}"
    with pytest.raises(InputError, match=f'"{label}".*--proportions-where'):
        read(table, rows=(9, 9))


@pytest.mark.parametrize(
    "source",
    [
        "bag,x,y / a,1,9 / b,2,8 / c,3,7 / d,4,6 / e,5,5",
        "bag,x,y / a,5,1 / b,5,2 / c,5,7 / d,5,9",
        "bag,x,y,z / a,1,2,3 / b,2,3,5 / c,4,1,5",
        "bag,Jones,Ward / a,7,3 / b,4,6",
        "bag,N,Y / a,7,3 / b,6,4",
        "bag,total_dem,total_rep / a,3,7 / b,4,6",
        "bag,browsers,buyers / a,70,3 / b,60,4",
    ],
)
def test_columns_that_add_up_to_the_rows_or_to_the_total_are_classes(read, source):
    counts = pd.read_csv(io.StringIO(source.replace(" / ", "\n")), index_col="bag")
    rows = counts.sum(axis=1)
    for totals in (read(source, rows), read(counts.assign(Total=rows), rows=[2] * len(rows))):
        assert totals.classes == tuple(counts)
        np.testing.assert_allclose(totals.shares, counts.div(rows, axis=0))


@pytest.mark.parametrize("names", ["ham,spam", "negatives,positives", "non_voters,voters", "count_a,count_b", "N,Y"])
def test_a_long_table_names_its_classes_and_a_wide_one_beside_a_sample_must_be_told(read, names):
    one, other = names.split(",")
    long = f"bag,label,count / a,{one},70 / a,{other},10 / b,{one},30 / b,{other},30"
    wide = f"bag,{names} / a,70,10 / b,30,30"
    for totals in (read(long, rows=(7, 9)), read(wide, rows=(7, 9), class_cols=[one, other])):
        assert totals.shares.tolist() == [[0.875, 0.125], [0.5, 0.5]]
    with pytest.raises(InputError, match=f"--class-cols ({names}|{other},{one}) "):
        read(wide, rows=(7, 9))


def test_a_filter_that_lists_the_labels_names_the_classes(spark):
    table = pd.DataFrame({"bag": "a", "label": ["registered voters", "x", "y"], "count": [75, 20, 10]})

    def classes(where):
        reported = read_proportions(SparkCluster(spark), table, [KeyField("bag")], ProportionsLayout(where=where))
        return reported.match(pa.array(["a"]), np.ones(1)).classes

    with pytest.raises(InputError, match=r'"registered voters" .* may count a whole bag') as refusal:
        classes("label NOT IN ('z')")
    left_out, listed = re.findall('--proportions-where "(.*?)"', str(refusal.value))
    assert classes(left_out) == ("x", "y")
    assert classes(listed) == ("registered voters", "x", "y")
