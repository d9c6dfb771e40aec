import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.data.encoding import fit_encoder
from llp_spark.features.encoders.encoder import Category
from llp_spark.features.encoders.respelling import ValueCounts
from llp_spark.features.encoders.text import bucket
from llp_spark.features.raw.columns import Strings
from llp_spark.features.raw.hashing import hash_strings
from tests import problems

ZIPS = [f"{code:05d}" for code in range(900, 1200)]
TOWNS = [f"Mc{first}{second}ton" for first in "ABCDEFGHIJKLMNO" for second in "abcdefghijklmnopqrst"]


def category_of(values):
    data = problems.dataset(pd.DataFrame({"value": values}), np.arange(len(values)) % 97)
    return fit_encoder(data.features, data.survey, data.sample_weights, 1).strings[0]


def places(category, values):
    """The one column that each value fills, or None."""
    dense = np.zeros((len(values), category.width), np.float32)
    wide = category.encode(Strings.read(pa.array(values)), dense)
    cells = dense if wide is None else np.hstack([dense, wide.toarray()])
    return [int(row.argmax()) if row.any() else None for row in cells]


@pytest.mark.parametrize(
    ("values", "spellings"),
    [
        (ZIPS, [lambda code: str(int(code)), lambda code: str(float(code)), lambda code: f"{int(code):,}"]),
        (TOWNS, [str.upper, str.lower, " {} ".format]),
    ],
)
@pytest.mark.parametrize("rows", [6, 12])  # with six, no value is named
def test_every_known_value_keeps_its_own_column_however_it_is_spelt(values, spellings, rows):
    category = category_of(values * rows)
    own = places(category, values)
    assert sorted(own) == list(range(len(values)))
    for spell in spellings:
        assert places(category, list(map(spell, values))) == own


@pytest.mark.parametrize("rows", [[6, 6, 6, 6, 6], [30, 30, 30, 30, 30], [30, 6, 6, 30, 6]])
def test_spellings_that_the_fit_saw_side_by_side_stay_apart(rows):
    values = ["ab", "AB", "Ab", "01", "1"]
    category = category_of([*np.repeat(values, rows), *TOWNS * 6])
    own = places(category, values + TOWNS)
    assert sorted(own) == list(range(len(own)))
    assert places(category, ["aB", "001", "AB ", "1.0"]) == [None, None, own[1], own[4]]
    assert places(category, [town.upper() for town in TOWNS]) == own[len(values) :]


def test_a_stray_spelling_joins_the_usual_one_and_leaves_no_hash_of_its_own():
    category = category_of(["Leeds"] * 6 + ["leeds"] * 4 + ["Hull", "HULL"])
    assert places(category, ["Leeds", "leeds", "LEEDS", "Hull"]) == [0, 0, 0, None]
    assert (len(category.kept), len(category.apart)) == (1, 0)


def test_counts_do_not_depend_on_how_the_rows_were_split():
    ids = [f"id{number}" for number in range(20_000)]  # some 200 pairs of them share a bucket
    values = np.random.default_rng(0).permutation(ids + [name.upper() for name in ids])
    parts = [ValueCounts.of(pa.array(part), np.full(len(part), 5.0)).pruned() for part in np.split(values, 4)]
    apart, rows = sum(parts[1:], parts[0]).tell_apart(5)
    whole_apart, whole_rows = ValueCounts.of(pa.array(values), np.full(len(values), 5.0)).tell_apart(5)
    assert len(apart) == len(set(bucket(hash_strings(pa.array([name.upper() for name in ids])))))
    np.testing.assert_array_equal(apart, whole_apart)
    assert ((rows != whole_rows).nnz, rows.sum()) == (0, 5 * len(values))


def test_a_category_of_an_older_format_takes_values_as_written():
    category = Category(("Town",), bucket(hash_strings(pa.array(["00501"]))))
    assert places(category, ["Town", "00501", "TOWN", "501"]) == [0, 1, None, None]
