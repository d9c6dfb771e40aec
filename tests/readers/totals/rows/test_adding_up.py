"""Rows and columns that are parts of one count, and the advice that leads to adding them up."""

import re
import shlex
import subprocess

import numpy as np
import pytest

from llp_spark.errors import InputError

BY_MODE = "bag,label,mode,count / a,x,post,1 / a,x,day,6 / a,y,post,2 / a,y,day,1 / b,x,post,3 / b,x,day,1 / b,y,day,6"
THREE_MODES = " / ".join(
    f"{bag},{mode},{x},{y}"
    for bag, xs, ys in (("a", (1, 2, 4), (1, 1, 1)), ("b", (2, 1, 1), (1, 2, 3)))
    for mode, x, y in zip(("post", "early", "day"), xs, ys, strict=True)
)


def with_totals(name):
    return f"bag,mode,x,y / {THREE_MODES} / a,{name},7,3 / b,{name},4,6"


@pytest.mark.parametrize(
    ("source", "over"),
    [
        (BY_MODE, "mode"),
        (BY_MODE + " / a,x,TOTAL,7 / a,y,TOTAL,3 / b,x,TOTAL,4 / b,y,TOTAL,6", "mode"),
        ("bag,label,mode,count / a,x,Total,7 / a,y,Total,3 / b,x,post,3 / b,x,day,1 / b,y,day,6", "mode"),
        (with_totals("All modes"), "mode"),
        ("bag,party,label,count / a,R,x,5 / a,C,x,2 / a,D,y,3 / b,R,x,4 / b,D,y,5 / b,,y,1", "party"),
        ("bag,precinct,x,y / a,1,5,1 / a,2,2,2 / b,3,4,6", "precinct"),
        ("bag,ward,mode,x,y / a,1,post,1,1 / a,1,day,4,0 / a,1,Total,5,1 / a,2,day,2,2 / b,3,day,4,6", "mode,ward"),
    ],
)
def test_parts_are_added_up_once_the_refusal_is_followed(read, source, over):
    with pytest.raises(InputError, match=f"appears twice.*--add-up-over {over} ") as refusal:
        read(source)
    assert " = '" not in str(refusal.value)  # one part alone would give other shares
    totals = read(source, add_up_over=over.split(","))
    assert (totals.shares.tolist(), totals.population.tolist()) == ([[0.7, 0.3], [0.4, 0.6]], [10, 10])


@pytest.mark.parametrize(
    ("source", "layout", "message"),
    [
        (with_totals("Ensemble"), {}, "\"Ensemble\" .* the sum of the rows beside it.*IS DISTINCT FROM 'Ensemble'"),
        (with_totals(""), {}, 'rows with no "mode" add up the others.*mode IS NOT NULL'),
        (BY_MODE + " / a,x,TOTAL,2", {}, '"TOTAL" .*line 9.* is not the sum'),
        (BY_MODE + " / a,x,day,6", {}, '"a" appears twice with the class "x"'),
        (BY_MODE + " / a,x,early,*", {"suppressed_below": 5}, "lacks a number .*line 9"),
        ("bag,mode,rate / a,post,.2 / a,day,.4 / b,day,.1", {}, "needs counts"),
    ],
)
def test_what_cannot_be_added_up_is_refused(read, source, layout, message):
    with pytest.raises(InputError, match=message):
        read(source, add_up_over="mode", **layout)


def test_totals_and_noise_add_up_with_their_rows(read):
    table = "bag,device,conversions,impressions / a,phone,3,100 / a,desk,1,300 / b,phone,5,50"
    totals = read(table, add_up_over="device", noise_scale=2)
    assert (totals.shares[:, 1].tolist(), totals.population.tolist()) == ([0.01, 0.1], [400, 50])
    assert totals.noise_scale == pytest.approx(np.hypot(2, 2))


def test_columns_of_voting_modes_are_added_up(read):
    table = "bag,label,post,day / a,x,1,6 / a,y,2,1 / b,x,3,1 / b,y,0,6"
    with pytest.raises(InputError, match=r"--count-col.*name them all"):
        read(table)
    assert read(table, count_col="post, day").shares.tolist() == [[0.7, 0.3], [0.4, 0.6]]
    with pytest.raises(InputError, match=r"lacks a number .*line 5"):
        read(table.replace("y,0", "y,"), count_col="post,day")
    assert read('bag,"Smith, J",n / a,10,40 / b,20,40', count_col="Smith, J").shares[:, 1].tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("office", "condition"),
    [
        ("Mayor", "`the office` = 'Mayor'"),
        ("$(echo x) `echo y` $HOME", "`the office` = '$(echo x) `echo y` $HOME'"),
        ("O'Neill's", r"`the office` = 'O\'Neill\'s'"),
    ],
)
def test_an_offered_filter_passes_through_a_shell_unchanged(read, office, condition):
    table = f"bag,the office,label,count / a,{office},x,7 / a,{office},y,3 / a,Clerk,v,4 / a,Clerk,w,6"
    with pytest.raises(InputError, match="several contests") as refusal:
        read(table, rows=[10])
    offered = re.search(r"--proportions-where (.*?) \(proportionsWhere", str(refusal.value))[1]
    assert shlex.split(offered) == [condition]
    assert subprocess.check_output(["sh", "-c", f"printf %s {offered}"], text=True) == condition
