"""Values are planted in a few rows, and then looked for in all that a model saves."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from llp_spark.data.dataset import Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.data.reducing import in_memory
from llp_spark.features.encoders.text import find_terms
from llp_spark.features.feature_map import fit_feature_map
from llp_spark.features.raw.columns import Feature
from llp_spark.features.raw.privacy import Holders, lone_values
from llp_spark.saving.state import to_state
from tests import problems
from tests.simulate import drawn_by_label
from tests.taxonomy import learning

SALARY = 98_765.43
ADDRESS = "ada.lovelace@example.org"
MESSAGE = "meet me behind the old mill at nine"
WORDS = [*MESSAGE.split(), *(f"word{number}" for number in range(300))]


def leaves(state):
    if isinstance(state, dict | list):
        for part in state.values() if isinstance(state, dict) else state:
            yield from leaves(part)
    else:
        yield state


def holds_number(state, secret):
    """As it is, or as the mean, deviation or range of a column in which it stands alone."""
    numbers = [np.ravel(leaf) for leaf in leaves(state) if isinstance(leaf, float | np.ndarray)]
    numbers = np.abs(np.concatenate([part for part in numbers if part.dtype.kind == "f"]))
    return any(np.isclose(numbers, secret * factor, rtol=1e-5).any() for factor in (1, 2, 1 / 4, 2**-0.5))


def with_secrets(copies, secret=SALARY):
    """One row, which has that many copies, holds the secrets."""
    frame, bags = drawn_by_label([(0.9, 0.1), (0.3, 0.7)], 150, columns=2)
    rng = np.random.default_rng(0)
    frame["bonus"], frame["debt"], frame["flag"] = 0.0, np.nan, frame.index % 2 * 1.0
    frame["email"] = pd.Series([f"common-{row % 2}" for row in frame.index], dtype=object)
    frame["note"] = pd.Series([" ".join(rng.choice(WORDS, 6)) for _ in frame.index], dtype=object)
    frame.loc[0, ["bonus", "debt", "flag", "email", "note"]] = secret, secret, secret, ADDRESS, MESSAGE
    rows = np.r_[np.zeros(copies - 1, int), frame.index]
    return frame.iloc[rows].reset_index(drop=True), bags[rows]


def map_of(data, kernel="additive"):
    encoder = fit_encoder(data.features, data.survey, data.sample_weights, 1)
    return fit_feature_map(encoder, data.piece.rows, data.sample_weights, kernel, 64, 1.0, 0)


def stored_terms(feature_map):
    """The shares of the message's words and of its pairs that the map has."""
    words, _, pairs = find_terms(pa.array([MESSAGE]))[1]
    return [np.isin(terms, feature_map.encoder.strings[-1].kept).mean() for terms in (words, pairs)]


def check(state, feature_map):
    text = json.dumps(state, default=lambda _: None)
    assert "common-1" in text
    assert ADDRESS not in text
    assert not holds_number(state, SALARY)
    assert stored_terms(feature_map) == [1, 0]


@pytest.mark.parametrize(("copies", "sample_rows"), [(2, 40_000), (10, 40_000), (500, 290)])
def test_a_proportions_model_holds_no_planted_value(copies, sample_rows):
    fitted = problems.fit(*with_secrets(copies), sample_rows=sample_rows, kernel_features=32)
    check(to_state(fitted), fitted.feature_map)


def test_a_taxonomy_model_holds_no_planted_value():
    frame, _ = with_secrets(10)
    frame["label"] = "Top > " + frame["label"].astype(str)
    frame["group"] = frame.index.astype(str)  # copies in different groups are still copies
    classifier, _ = learning.fit_in_memory(frame, kind="string", kernel_features=32)
    check([to_state(classifier.feature_map), classifier.parameters], classifier.feature_map)


def test_copies_with_different_weights_are_one_row():
    frame, bags = with_secrets(12)
    feature_map = map_of(problems.dataset(frame, bags, weight=np.linspace(0.5, 1.5, len(frame))))
    check(to_state(feature_map), feature_map)


def test_what_many_different_rows_hold_is_stored():
    frame, bags = with_secrets(12)
    frame.loc[:11, "f0"] = np.linspace(-1, 1, 12)
    feature_map = map_of(problems.dataset(frame, bags))
    assert ADDRESS in feature_map.encoder.strings[0].levels
    assert holds_number(to_state(feature_map), SALARY)
    assert stored_terms(feature_map) == [1, 1]


@pytest.mark.parametrize("kernel", ["additive", "rbf", "linear"])
def test_a_feature_map_is_the_same_whatever_the_lone_value(kernel):
    states = []
    for secret in (SALARY, 12.5):
        data = problems.dataset(*with_secrets(3, secret))
        order = np.argsort(data.piece.rows.columns.numbers[:, 0])  # the sample's own order depends on every value
        data.survey.sample.pieces = [data.piece.take(order)]
        data.piece, data.sample_weights = data.survey.sample.pieces[0], data.sample_weights[order]
        states.append(list(leaves(to_state(map_of(data, kernel)))))
    for first, second in zip(*states, strict=True):
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("length", [40, 600])
def test_a_basket_keeps_its_amounts_to_itself(length):
    rng, amounts = np.random.default_rng(0), np.array([12.34, 567.89, 43.21, 8.76])
    baskets = np.zeros((300, length))
    baskets[:, :20] = rng.uniform(1, 9, (300, 20))
    baskets[:10] = 0
    baskets[:10, -4:] = amounts
    table = pa.table({"x0": pa.array(list(baskets)), "bag": ["a"] * 150 + ["b"] * 150})
    data = Dataset(in_memory(table), [Feature("basket", "vector")])
    feature_map = map_of(data)
    assert not any(holds_number(to_state(feature_map), amount) for amount in amounts)
    if length > 256:  # nor can the weights that are learned from these cells tell their amounts
        (part,) = feature_map.encoder.vectors
        assert len(set(part.factors[-4:])) == 1
        cells = part.encode(baskets[:1]).data
        assert len(cells) == 4 and len(set(cells)) == 1 and cells[0] > 0


@pytest.mark.parametrize("kernel", ["additive", "rbf"])
def test_landmarks_lie_on_no_repeated_row(kernel):
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 6))).add_prefix("f")
    data = problems.dataset(pd.concat([people] * 40, ignore_index=True), np.repeat(np.arange(40), 20))
    feature_map = map_of(data, kernel)
    exponents = getattr(feature_map.kernel, "gaussian", feature_map.kernel).exponents
    landmarks = (exponents[:-2] / (-2 * exponents[-2])).T
    rows, _ = feature_map.encoder.encode(data.piece.rows.columns)
    between_people = np.sort(cdist(*[np.unique(rows, axis=0)] * 2))[:, 1]
    assert np.median(cdist(rows, landmarks).min(axis=1)) > np.median(between_people) / 2


@pytest.mark.parametrize("values", [(0.0, 100.0), (9.99, 19.99), ("a", "b")])
def test_a_table_of_four_different_rows_is_still_learned(values):
    rng, bags = np.random.default_rng(0), np.arange(4000) % 2
    labels = (rng.random(4000) < np.array([0.8, 0.2])[bags]) * 1
    column = pd.Series(np.array(values, object)[labels ^ (rng.random(4000) < 0.1)], dtype=object)
    frame = pd.DataFrame({"x": column if values[0] == "a" else column.astype(float), "label": labels})
    chances = problems.probabilities(problems.fit(frame, bags), frame)[:, 1]
    assert chances[column == values[1]] == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("values", "lone"),
    [
        ([0] * 9 + [7.5], [7.5]),
        ([0] * 9 + [1], []),
        ([3] * 5 + [7.5] * 5, []),
        ([3] * 4 + [7.5] * 4, [3, 7.5]),
        ([0] * 9 + [2, 3, 4, 5], [2, 3, 4, 5]),
        ([0] * 9 + [2, 3, 4, 5, 6], []),
    ],
)
def test_which_values_are_lone(values, lone):
    values = np.array(values, float)
    assert np.unique(values[lone_values(values)]).tolist() == lone


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 7)), max_size=20), min_size=1, max_size=4))
def test_holders_count_a_row_once_in_whichever_batches_it_lies(batches):
    total = Holders.of(np.zeros(4, np.uint64))
    for cells in batches:
        total += Holders.of(np.array([sum({1 << row for at, row in cells if at == c}) for c in range(4)], np.uint64))
    rows = [{row for cells in batches for at, row in cells if at == column} for column in range(4)]
    for holders in (total, total.merged()):
        assert holders.are_enough(np.arange(4)).tolist() == [len(held) >= 5 for held in rows]
