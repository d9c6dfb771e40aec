"""Where small counts are withheld, an absent bag is no error, so one that is only misspelt must be told from it."""

import re

import numpy as np
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.totals.read import read_proportions


def shares(listed, keys, **layout):
    layout = layout or {"suppressed_below": 1}
    table = pa.table({"bag": listed, "conversions": [20] * len(listed)})
    reported = read_proportions(None, table, [KeyField("bag")], ProportionsLayout(**layout))
    return reported.match(pa.array(keys), np.full(len(keys), 100)).shares[:, 1].tolist()


@pytest.mark.parametrize(("ours", "theirs"), [("Bath", "-"), ("*", "Bath")])
def test_a_key_of_marks_alone_looks_like_no_name(ours, theirs):
    assert shares(["first", theirs], ["first", ours]) == [0.2, 0.0]


@pytest.mark.parametrize("layout", [{"suppressed_below": 1}, {"suppressed_below": 10}, {"missing_totals": "skip"}])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("Summer Sale", "summer sale"),
        ("summer_sale", "summer-sale"),
        ("St. Mary's", "St Marys"),
        ("Zürich", "Zurich"),
        ("c007", "C 7"),
        ("Ward 12", "12"),
        ("12", "P-012"),
        ("Springfield", "Sprinfield"),
        ("МОСКВА", "Москва"),
        ("Campaign Sale", "Campaign Sael"),
        ("Winter", "Winter (paused)"),
        ("Winter [old]", "Winter"),
        ("Köln", "Koeln"),
        ("Giessen", "Gießen"),
    ],
)
def test_another_spelling_is_not_a_withheld_count(ours, theirs, layout):
    with pytest.raises(InputError, match=re.escape(f'"{ours}" is absent from the table, which has "{theirs}"')):
        shares(["first", theirs], ["first", ours], **layout)


def test_nor_is_a_second_spelling_in_the_data():
    with pytest.raises(InputError, match='"NORTH" is absent from the table, which has "north"'):
        shares(["north"], ["north", "NORTH"])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("1-11", "11-1"),
        ("10", "100"),
        ("1.5", "15"),
        ("north 1", "south 1"),
        ("101", "11"),
        ("甲", "乙"),
        ("Ward 1", "Ward 11"),
        ("North", "North East"),
        ("Salem (MA)", "Salem (OR)"),
        ("Sale", "Salt"),
        ("AB", "BA"),
    ],
)
def test_other_bags_are_still_withheld(ours, theirs):
    assert shares(["first", theirs], ["first", ours]) == [0.2, 0]


@pytest.mark.parametrize("spelling", ["North\u00a01", "north 1", "North  1"])
def test_a_class_under_another_spelling_of_its_bag_is_not_left_out(read, spelling):
    table = f"bag,label,count / North 1,x,70 / {spelling},y,30 / b,x,40 / b,y,60"
    with pytest.raises(InputError, match=r'line 3.* seems to be the bag "North 1"'):
        read(table, keys=["North 1", "b"])
    another_bag = read(f"{table} / {spelling},x,1 / North 1,y,10", keys=["North 1", "b"])
    assert another_bag.shares.tolist() == [[0.875, 0.125], [0.4, 0.6]]


def test_a_note_counts_the_bags_taken_as_withheld(read):
    table, rows = "bag,conversions / a,3 / b,", (10, 10, 10, 10)
    assert "lack 2 bags of the data, taken as withheld" in " ".join(read(table, rows, suppressed_below=1).notes)
    assert "withheld" not in " ".join(read(table, rows, suppressed_below=1, missing_totals="skip").notes)
    assert shares(["Winter", "Winter (paused)"], ["Winter", "Summer"]) == [0.2, 0]
