import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.data.dataset import Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.data.reducing import in_memory
from llp_spark.features.drift.checks import find_drift
from llp_spark.features.encoders.descriptions import describe_columns
from llp_spark.features.raw.columns import Feature, read_columns
from tests import problems

WORDS = np.array([f"{first}{second}ly" for first in "abcdefg" for second in "hijkl"])


def people(rows, seed, days_later=0):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.uniform(0, 90, rows) + days_later, "D")
    return pd.DataFrame(
        {
            "age": rng.integers(18, 91, rows),
            "spend": rng.lognormal(7, 1, rows).round(2),
            "rating": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "paid": [f"{amount:.2f}" for amount in rng.uniform(0, 5000, rows)],
            "share": [f"{share:.1f}%" for share in rng.uniform(0, 100, rows)],
            "joined": times.strftime("%Y-%m-%d %H:%M"),
            "seen": times.strftime("%m/%d/%Y"),
            "month": times.strftime("%Y-%m-01"),
            "week": times.dayofyear // 7,
            "seconds": times.astype(int) // 10**9,
            "area": rng.choice(["Town", "Farm", "Old City"], rows),
            "shop": [f"s{code}" for code in rng.integers(100, size=rows)],
            "zip": [f"{code:05d}" for code in rng.integers(9990, 10005, rows)],
            "visitor": [f"v{code}" for code in rng.integers(10**9, size=rows)],
            "note": [" ".join(words) for words in rng.choice(WORDS, (rows, 4))],
        }
    )


def encoder_of(data):
    return fit_encoder(data.features, data.survey, data.sample_weights, 1)


@pytest.fixture(scope="module")
def encoder():
    return encoder_of(problems.dataset(people(3000, 0), np.arange(3000) % 10))


@pytest.fixture(scope="module")
def batch():
    return people(500, 1)


def read(encoder, frame):
    return read_columns(problems.as_arrow(frame)[1].to_batches()[0], encoder.features)


def spelt(form):
    return lambda cells: pd.to_datetime(cells).dt.strftime(form)


def test_each_column_is_named_with_its_reading(encoder):
    assert dict(describe_columns(encoder)) == {
        **dict.fromkeys(["age", "spend", "rating", "paid", "week", "seconds"], "numbers"),
        "share": "numbers in %",
        "joined": "dates or times",
        "seen": "dates or times, month first",
        **dict.fromkeys(["month", "area", "shop", "zip", "visitor"], "categories"),
        "note": "text",
    }


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "age",
            lambda cells: cells * np.nan,
            "missing in 100% of the rows. At the fit it held values from about 18 to 90",
        ),
        ("age", lambda cells: cells * 12, r"outside its range in 100% .* about 2\d\d to 1,0\d\d. .* 18 to 90"),
        ("age", lambda cells: cells * 0 + 999, "outside its range"),
        ("spend", lambda cells: cells * 100, "outside its range"),
        ("seconds", lambda cells: cells * 1000, "outside its range"),
        ("paid", lambda cells: "USD " + cells, 'missing in 100% of the rows, with cells such as "USD '),
        ("paid", lambda cells: cells.str.replace(".", ","), r'cells such as "\d+,\d\d".*numbers from about'),
        ("share", lambda cells: "0." + cells.str[0], 'cells such as "0.*held numbers in %'),
        ("joined", lambda cells: cells + "+09:00", r"time zone is new.*from about 2026-01-0\d to 2026-03-\d\d"),
        ("joined", spelt("%d/%m/%Y %H:%M"), "order or time zone is new or unclear"),
        ("joined", spelt("1970-01-%d"), "outside its range"),
        ("seen", spelt("%d/%m/%Y"), "month first"),
        ("month", spelt("%m/%d/%Y"), 'does not know .*"0./01/2026".*such as "2026-0.-01"'),
        ("area", lambda cells: cells.str[0], 'does not know in 100% of the rows: ".", .*such as .*"Town"'),
        ("area", lambda cells: cells.str[:0], "missing in 100%"),
        ("shop", lambda cells: cells.str[1:], "does not know"),
        ("note", lambda cells: cells.str[::-1], "does not know"),
    ],
)
def test_a_feature_that_cannot_be_the_fitted_one_is_named_with_both_sides(encoder, batch, name, change, message):
    (found,) = find_drift(encoder, *read(encoder, batch.assign(**{name: change(batch[name])})))
    assert pd.Series([found]).str.contains(f'"{name}" .*{message}').all(), found


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("paid", lambda cells: cells.astype(float).map("{:,.2f}".format)),
        ("joined", spelt("%d %b %Y %I:%M %p")),
        ("seen", spelt("%Y-%m-%d")),
        ("seen", spelt("%d.%m.%Y")),
        ("area", lambda cells: cells.str.upper() + " "),
        ("shop", lambda cells: cells.str.upper()),  # 36 of the shops are known only by their hashes
        ("zip", lambda cells: cells.astype(float).astype(str)),
    ],
)
def test_another_spelling_with_one_meaning_gives_the_same_numbers(encoder, batch, name, change):
    columns, faults = read(encoder, batch.assign(**{name: change(batch[name])}))
    assert faults == find_drift(encoder, columns, faults) == []
    (dense, wide), (clean_dense, clean_wide) = encoder.encode(columns), encoder.encode(read(encoder, batch)[0])
    np.testing.assert_array_equal(dense, clean_dense)
    np.testing.assert_array_equal(wide.toarray(), clean_wide.toarray())


def test_honest_subgroups_and_later_rows_pass(encoder):
    crowd = people(12_000, 2)
    groups = [
        "age > 88",
        "spend > spend.quantile(0.98)",
        "spend < spend.quantile(0.02)",
        "rating.isna()",
        "zip == '09991'",
    ]
    later = [people(300, 3, days_later=90), people(300, 4, days_later=1500).assign(week=3)]
    for rows in [*(crowd.query(group)[:500] for group in groups), *later]:
        assert len(rows) >= 200
        assert find_drift(encoder, *read(encoder, rows)) == []


def test_a_heavy_tail_in_another_unit_is_told_from_its_top_and_from_outliers():
    spend = pd.DataFrame({"spend": np.random.default_rng(0).lognormal(size=60_000)})
    encoder, fresh = encoder_of(problems.dataset(spend[:10_000], ["a"] * 10_000)), spend[10_000:]
    assert (12 * fresh.spend > spend.spend[:10_000].max()).mean() < 0.2
    assert len(find_drift(encoder, *read(encoder, 12 * fresh[:500]))) == 1
    for rows in (fresh.nlargest(500, "spend"), pd.concat([fresh[:400], 1000 * fresh[:100]])):
        assert find_drift(encoder, *read(encoder, rows)) == []


def test_a_few_rows_may_be_anything_but_a_cell_in_another_form_is_never_read(encoder, batch):
    assert find_drift(encoder, *read(encoder, batch[:199].assign(age=np.nan, area="Moon", spend=1e9))) == []
    columns, (fault,) = read(encoder, batch[:3].assign(share=["41.5%", "0.415", "0"]))
    assert (fault.feature, fault.rows.tolist()) == ("share", [False, True, False])
    assert len(find_drift(encoder, columns, [fault])) == 1


def test_the_cells_of_a_vector_are_checked_one_by_one():
    cells = np.random.default_rng(0).uniform(1, 2, (400, 3))
    encoder = encoder_of(
        Dataset(in_memory(pa.table({"x0": list(cells), "bag": ["a"] * 400})), [Feature("v", "vector")])
    )

    def drift(vectors):
        batch = pa.record_batch({"x0": pa.array(list(vectors), pa.list_(pa.float64()))})
        return " ".join(find_drift(encoder, *read_columns(batch, encoder.features, [3])))

    assert drift([*cells[:150], *[None] * 250]) == ""
    assert '"v", at position 1, is outside its range' in drift(cells * [1, 12, 1])
    assert '"v" is null in 100%' in drift([None] * 200)


def test_a_range_is_reached_by_five_rows_and_gives_away_none():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"spread": rng.lognormal(size=300), "rare": 0.0, "few": np.nan})
    frame.loc[:3, ["rare", "few"]] = 7312.0
    copies = pd.concat([frame, *[frame[:1]] * 20])
    spread, rare, few = (each.profile for each in encoder_of(problems.dataset(copies, ["a"] * 320)).features)
    assert 5 <= (frame.spread <= spread.low[0]).sum() < 15
    assert 5 <= (frame.spread >= spread.high[0]).sum() < 15
    assert not np.isclose(frame.spread.to_numpy()[:, None], [spread.low[0], spread.high[0]]).any()
    np.testing.assert_array_equal([rare.low, rare.high, few.low, few.high], [[0], [0], [np.nan], [np.nan]])
