"""Published election results. The expected values come from pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.totals.read import read_proportions
from llp_spark.tables.collecting import SparkCluster

DELAWARE = "elections-de-2016/20161108__de__general__precinct.csv"
DISTRICT = "elections-dc-2004/20041102__dc__general__ward.csv"
COUNTIES = "elections-us-county-2016/2016_US_County_Level_Presidential_Results.csv"
LONG = {"label_col": "candidate", "count_col": "votes"}


def read(spark, path, bag, **layout):
    return read_proportions(SparkCluster(spark), path, [KeyField(bag)], ProportionsLayout(**layout))


def match_first_bag(spark, path, bag, **layout):
    key = pd.read_csv(path, dtype=str)[bag].dropna().iloc[0]
    return read(spark, path, bag, **layout).match(pa.array([key]), np.ones(1))


@pytest.mark.parametrize(("name", "bag"), [(DELAWARE, "election_district"), (DISTRICT, "ward")])
@pytest.mark.parametrize("layout", [LONG, {}])
def test_several_contests_are_refused(shared_data, name, bag, layout):
    with pytest.raises(InputError, match=r'"office".*--proportions-where'):
        match_first_bag(None, shared_data / name, bag, **layout)


@pytest.mark.parametrize(
    ("name", "bag", "office", "winner", "share"),
    [
        (DELAWARE, "election_district", "President", "Clinton H", 235_603 / 441_590),
        (DISTRICT, "ward", "PRESIDENT", "KERRY/EDWARDS", None),
    ],
)
def test_one_contest(spark, shared_data, name, bag, office, winner, share):
    frame = pd.read_csv(shared_data / name, thousands=",")
    frame = frame[(frame.office == office) & (frame[bag] != "Total") & (frame.candidate != "Total")]
    votes = frame.pivot(index=bag, columns="candidate", values="votes")
    blank = votes.isna().all(axis=1)  # the District's file lists Ward 5 without numbers
    votes = votes[~blank].fillna(0)
    rows = np.maximum(votes.sum(axis=1).to_numpy(), 1)

    reported = read(spark, shared_data / name, bag, where=f"office = '{office}'", **LONG)
    totals = reported.match(pa.array(votes.index), rows)
    assert (totals.classes, totals.unused_bags) == (tuple(votes.columns), 0)
    others = pd.read_csv(shared_data / name).query("office == @office")[bag].isin(votes.index).eq(False).sum()
    assert any(f"Left out {others} row" in note for note in totals.notes)
    np.testing.assert_allclose(totals.shares, votes.div(votes.sum(axis=1), axis=0))
    if share:
        assert np.nansum(totals.shares[:, totals.classes.index(winner)] * rows) / 441_590 == pytest.approx(share)


@pytest.mark.parametrize("layout", [LONG, {}])
def test_a_report_lifted_from_a_pdf_is_refused(shared_data, layout):
    with pytest.raises(InputError, match=r'DC_raw_ward\.csv has no column "ward".*needs a header'):
        read(None, shared_data / "elections-dc-2004/DC_raw_ward.csv", "ward", **layout)


def test_counties(shared_data):
    path = shared_data / COUNTIES
    frame = pd.read_csv(path)
    keys, rows = pa.array(frame.combined_fips.map("{:05}".format)), np.full(len(frame), 50)
    with pytest.raises(InputError, match=r"Nothing confirms.*--class-cols"):
        read(None, path, "combined_fips").match(keys, rows)
    with pytest.raises(InputError, match="--total-col total_votes"):
        read(None, path, "combined_fips", class_cols=["votes_dem", "votes_gop"]).match(keys, rows)
    expected = np.column_stack([1 - frame.per_dem - frame.per_gop, frame.per_dem, frame.per_gop])
    for classes in (["votes_dem", "votes_gop"], ["per_dem", "per_gop"]):
        named = {"class_cols": classes, "total_col": "total_votes"}
        with pytest.raises(InputError, match="--rest-label"):
            read(None, path, "combined_fips", **named).match(keys, rows)
        totals = read(None, path, "combined_fips", **named, rest_label="other").match(keys, rows)
        np.testing.assert_allclose(totals.shares, expected, atol=1e-9)
        np.testing.assert_allclose(totals.population, frame.total_votes)


def test_a_filter_that_leaves_several_contests_is_refused(spark, shared_data):
    where = "office IN ('President', 'Governor')"
    with pytest.raises(InputError, match=r'several contests.*"office"'):
        match_first_bag(spark, shared_data / DELAWARE, "election_district", where=where, **LONG)
    frame = pd.read_csv(shared_data / DELAWARE).query(where.replace("IN", "in"))
    keys = pa.array(sorted(set(frame.election_district) - {"Total"}))
    pooled = read(spark, shared_data / DELAWARE, "election_district", where=f"{where} and office is not null", **LONG)
    assert len(pooled.match(keys, np.ones(len(keys))).classes) == frame.candidate.nunique()
