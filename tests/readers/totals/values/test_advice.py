"""Tables that could be misread are refused, and the options in the refusal lead to the right shares."""

import json
import re
import shlex

import pytest

from llp_spark.errors import InputError

# Town a has 40 + 60 registered voters, of whom 30 chose x and 20 chose y. Town b has 50, 10 and 20.
PRECINCTS = [("a", 1, 40, (4, 6), (3, 2)), ("a", 2, 60, (15, 5), (7, 8)), ("b", 3, 50, (1, 9), (12, 8))]
MODES = [
    (f"{bag},{precinct},{mode},{voters}", x, y)
    for bag, precinct, voters, xs, ys in PRECINCTS
    for mode, x, y in zip(("post", "day"), xs, ys, strict=True)
]
WIDE = "bag,precinct,mode,voters,x,y / " + " / ".join(f"{part},{x},{y}" for part, x, y in MODES)
LONG = "bag,precinct,mode,voters,label,count / " + " / ".join(f"{part},x,{x} / {part},y,{y}" for part, x, y in MODES)
CLICKS = "bag,impressions,clicks,conversions / a,900,10,3 / b,800,20,5"


def offered(read, table, *rows, **layout):
    """The options that the refusal gives to paste, in order, as layout fields and values."""
    with pytest.raises(InputError) as refusal:
        read(table, *rows, **layout)
    found = re.findall(r"""--([a-z-]+) ('[^']*'|"[^"]*"|\S+) \(\w+ in Python\)""", str(refusal.value))
    return [(name.replace("-", "_"), shlex.split(value)[0]) for name, value in found]


def long_table(**labels):
    lines = (f"{'abcd'[at]},{label},{count}" for label, counts in labels.items() for at, count in enumerate(counts))
    return "bag,label,count / " + " / ".join(lines)


@pytest.mark.parametrize("over", [["mode", "precinct"], ["precinct", "mode"]])
@pytest.mark.parametrize("table", [WIDE, LONG, WIDE + " / a,1,late,0,0,0 / b,3,late,,0,0"])
def test_a_total_that_repeats_on_each_mode(read, table, over):
    layout = {"add_up_over": over, "rest_label": "z", "class_cols": None if table == LONG else ["x", "y"]}
    shares = [[0.3, 0.2, 0.5], [0.2, 0.4, 0.4]]
    assert read(table, (100, 50), total_col="voters", **layout).shares.tolist() == shares
    assert read(table, (200, 100), total_col="voters", **layout).population.tolist() == [200, 100]

    (_, shared), (_, own) = offered(read, table, total_col="voters", **layout)
    assert read(table, total_col=shared, **layout).shares.tolist() == shares
    assert read(table, total_col=own, **layout).population.tolist() == [200, 100]


def test_a_repeated_total_with_a_slip_is_not_added_up(read):
    table = WIDE.replace("a,1,day,40", "a,1,day,41")
    layout = {"add_up_over": ["mode", "precinct"], "rest_label": "z", "class_cols": ["x", "y"]}
    shared = offered(read, table, total_col="voters", **layout)[0][1]
    with pytest.raises(InputError, match="two totals, 40 and 41"):
        read(table, total_col=shared, **layout)


def test_a_precinct_has_one_total_whatever_its_spaces(read):
    table = "bag,ward,mode,conversions,n / a,W 1,post,3,50 / a,W\u00a01,day,2,50 / b,W 2,day,8,40"
    assert read(table, add_up_over=["ward", "mode"], total_col="n per ward").shares[:, 1].tolist() == [0.1, 0.2]


def test_equal_totals_are_each_row_s_own_if_the_counts_exceed_one(read):
    table = "bag,day,conversions,n / a,1,30,50 / a,2,40,50 / b,1,45,50 / b,2,15,50"
    assert read(table, add_up_over="day").shares[:, 1].tolist() == [0.7, 0.6]


def test_rows_that_no_column_tells_apart_are_offered_no_total_for_each(read):
    table = "bag,conversions,n / a,3,50 / a,4,50 / b,5,40"
    assert offered(read, table, add_up_over="bag") == [("total_col", "n per bag")]
    assert read(table, add_up_over="bag", total_col="n per bag").shares[:, 1].tolist() == [0.14, 0.125]


def test_a_total_may_have_per_in_its_name(read):
    table = "bag,conversions,views per day / a,3,30 / b,5,20"
    assert read(table, count_col="conversions", total_col="views per day").shares[:, 1].tolist() == [0.1, 0.25]


def test_the_column_that_equals_the_rows_is_offered_first(read):
    totals = [("total_col", "clicks"), ("total_col", "impressions")]
    assert offered(read, CLICKS, (10, 20)) == [("count_col", "conversions"), *totals]
    assert offered(read, CLICKS, (10, 20), count_col="conversions") == totals
    assert read(CLICKS, (10, 20), count_col="conversions", total_col="clicks").shares[:, 1].tolist() == [0.3, 0.25]
    assert read(CLICKS, (30, 40), count_col="conversions").population.tolist() == [900, 800]
    by_day = "bag,day,impressions,clicks,conversions / a,1,500,4,1 / a,2,400,6,2 / b,1,800,20,5"
    assert offered(read, by_day, (10, 20), count_col="conversions", add_up_over="day") == totals


@pytest.mark.parametrize(
    ("counts", "rows"), [((52, 63, 71), (52, 63, 71)), ((90, 95, 99), (9, 9, 9)), ((90, 95, 99), (50, 60, 70))]
)
def test_a_label_that_counts_the_bag_is_refused(read, counts, rows):
    table = long_table(x=(20, 35, 30), y=(30, 25, 40), Stimmen=counts).replace("label", "Gruppe")
    assert [condition for _, condition in offered(read, table, rows, label_col="Gruppe")] == [
        "Gruppe IS DISTINCT FROM 'Stimmen'",
        "Gruppe IN ('x', 'y', 'Stimmen')",
    ]
    assert read(table, rows, known=["x", "y", "Stimmen"], label_col="Gruppe").classes == ("Stimmen", "x", "y")


def test_a_dict_may_hold_a_landslide_of_which_the_rows_are_a_sample(read):
    counts = {"a": {"no": 70, "x": 20, "y": 10}, "b": {"no": 80, "x": 5, "y": 15}, "c": {"no": 60, "x": 30, "y": 10}}
    assert read(counts, (9, 9, 9)).shares[:, 0].tolist() == [0.7, 0.8, 0.6]


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        ({"no": (70, 80, 60), "yes": (30, 20, 40)}, 9),
        ({"no": (97, 95, 96), "x": (2, 1, 3), "y": (1, 4, 1)}, 9),
        ({"no": (70, 80, 60), "x": (20, 10, 30), "y": (10, 10, 10)}, 98),
    ],
)
def test_a_class_that_always_leads_is_read(read, labels, rows):
    assert read(long_table(**labels), [rows] * 3).shares[:, 0].tolist() == [count / 100 for count in labels["no"]]


@pytest.mark.parametrize("separator", ",\t")
def test_counts_with_points_between_thousands(read, separator):
    table = "bag,x,y,total / a,1.500,4.500,6.000 / b,3.003,1.001,4.004".replace(",", separator)
    assert offered(read, table, rest_label="z") == [("decimal_mark", ",")]
    assert read(table, decimal_mark=",").shares.tolist() == [[0.25, 0.75], [0.75, 0.25]]


def test_advice_leads_from_election_returns_to_their_candidates(read):
    table = (
        "bag,party,candidate,votes,early,absentee / a,R,x,5,2,3 / a,C,x,1,1,0 / a,D,y,3,1,2 / b,R,x,4,3,1 / b,D,y,5,1,4"
    )
    layout = {"label_col": "candidate", "count_col": "votes"}
    assert dict(offered(read, table)) == dict(offered(read, table, (5, 5), add_up_over="party")) == layout
    layout |= dict(offered(read, table, **layout))
    assert read(table, rest_label="z", **layout).shares.tolist() == [[0.6, 0.3, 0.1], [0.4, 0.5, 0.1]]
    assert offered(read, table, **layout | {"count_col": "early,votes,absentee"}) == [("count_col", "votes")]


def test_the_office_offered_is_a_contest(read):
    table = "bag,office,candidate,votes / a,Registered Voters,,20 / a,Mayor,x,7 / a,Mayor,y,3"
    assert offered(read, table, [10]) == [("proportions_where", "office = 'Mayor'")]


def test_contests_are_not_added_up_past_the_rows(read):
    table = "bag,office,label,count / a,Mayor,x,7 / a,Mayor,y,3 / a,Clerk,v,4 / a,Clerk,w,6"
    assert offered(read, table, [10], add_up_over="office")[0] == ("proportions_where", "office = 'Mayor'")
    assert read(table, [20], add_up_over="office").shares.tolist() == [[0.2, 0.3, 0.35, 0.15]]


@pytest.mark.parametrize(("name", "sums"), [("TOTAL", (0, 0)), ("Ensemble", (7, 4))])
@pytest.mark.parametrize("alone", ["a,1,z", "a,2,x"])
def test_no_filter_is_offered_that_would_lose_a_count(read, name, sums, alone):
    table = (
        f"bag,precinct,label,mode,count / a,1,x,post,1 / a,1,x,day,6 / a,1,x,{name},{sums[0]} / "
        f"a,1,y,post,3 / a,1,y,day,1 / a,1,y,{name},{sums[1]}"
    )
    over = ["precinct", "mode"]
    assert offered(read, table, [10], add_up_over=over)[0][1] == f"mode IS DISTINCT FROM '{name}'"
    with pytest.raises(InputError, match=r"some stand alone .*line 8") as refusal:
        read(f"{table} / {alone},{name},5", [10], add_up_over=over)
    assert "DISTINCT" not in str(refusal.value)


def test_a_grand_total_is_not_the_bag_called_total(read):
    table, keys = "bag,conversions,n / a,3,10 / b,5,20 / Total,8,30", ["a", "b", "Total"]
    with pytest.raises(InputError, match=r'"Total" has the sum of all the other bags.*line 4'):
        read(table, (10, 20, 12), keys=keys)
    assert read(table, (10, 20, 30), keys=keys).population.tolist() == [10, 20, 30]
    assert read(table.replace("8,30", "6,12"), (10, 20, 12), keys=keys).shares[2, 1] == 0.5


def test_advice_on_census_tables(read):
    margins = "bag,1E,1M,2E,2M,3E,3M / a,100,17,30,11,70,13 / b,200,19,90,23,110,12"
    assert offered(read, margins) == [("class_cols", "2E,3E"), ("total_col", "1E")]
    homes = "bag,population,households,owner,median_income / a,290,120,29,67000 / b,300,126,38,96000"
    assert offered(read, homes) == [("count_col", "owner"), ("total_col", "households"), ("total_col", "population")]


@pytest.mark.parametrize("layout", [{}, {"label_col": "candidate"}])
def test_records_inside_records_are_to_be_flattened(read, tmp_path, layout):
    path = tmp_path / "nested.json"
    path.write_text(json.dumps([{"bag": bag, "results": [{"candidate": "x", "votes": 3}]} for bag in "ab"]))
    with pytest.raises(InputError, match='"results" holds records of its own: flatten'):
        read(path, **layout)
