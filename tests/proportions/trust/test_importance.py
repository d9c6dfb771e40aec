import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from llp_spark.data.dataset import Dataset
from llp_spark.data.reducing import in_memory
from llp_spark.features.raw.columns import Feature
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.problem import Problem, ProportionsSettings
from tests import problems


def shares(frame, labels, **settings):
    problem = problems.problem(
        frame.assign(label=labels), labels, kernel_features=64, bandwidth=1, penalty=1e-4, **settings
    )
    return {column.feature: column.share for column in fit_proportions(problem).summary.importance}


def test_independent_columns_get_their_shares_of_the_variance():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30_000, 3)) * [1, 100, 1], columns=["a", "b", "idle"])
    labels = rng.random(len(frame)) < expit(0.6 * frame["a"] + 0.003 * frame["b"])
    found = shares(frame, labels, kernel="linear")
    assert list(found) == ["a", "b", "idle"]
    assert found == pytest.approx({"a": 0.36 / 0.45, "b": 0.09 / 0.45, "idle": 0}, abs=0.04)
    assert sum(found.values()) == pytest.approx(1)
    assert shares(frame[::-1], labels[::-1], kernel="linear") == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize("telling", ["number", "gaps", "category", "many_levels", "text"])
def test_each_kind_of_column_is_credited_with_its_own_effect(telling):
    rng = np.random.default_rng(1)
    kinds = {
        "text": lambda sign: [f"we {'love' if up else 'hate'} item {rng.integers(40)} today" for up in sign],
        "number": lambda sign: sign + 0.1 * rng.normal(size=len(sign)),
        "many_levels": lambda sign: (2 * rng.integers(150, size=len(sign)) + sign).astype(str).astype(object),
        "gaps": lambda sign: np.where(sign, np.nan, 1.0),
        "category": lambda sign: np.where(sign, "north", "south").astype(object),
    }
    signs = {name: rng.random(3000) < 0.5 for name in kinds}
    frame = pd.DataFrame({name: make(signs[name]) for name, make in kinds.items()})
    assert shares(frame, signs[telling])[telling] > 0.9


def test_columns_that_matter_only_together_are_found():
    frame = pd.DataFrame(np.random.default_rng(2).normal(size=(3000, 4)), columns=list("abcd"))
    found = shares(frame, frame["b"] * frame["d"] > 0)
    assert min(found["b"], found["d"]) > 0.4


def test_a_few_cells_are_found_in_a_long_vector():
    cells = np.random.default_rng(3).normal(size=(6000, 600))
    labels = (2 * cells[:, 417] + cells[:, 5] > 0).astype(str)
    table = pa.table({"x0": pa.array(list(cells)), "bag": labels})
    data = Dataset(in_memory(table), [Feature("embedding", "vector")])
    problem = Problem(
        data, Evidence(problems.exact_totals(data, labels, labels)), ProportionsSettings(kernel="linear", penalty=1e-4)
    )
    found = fit_proportions(problem).summary.importance
    assert [column.feature for column in found[:2]] == ["embedding[417]", "embedding[5]"]
    assert len(found) == 600
    assert sum(column.share for column in found) == pytest.approx(1)


def test_constant_columns_have_no_importance():
    assert shares(pd.DataFrame({"a": np.ones(100)}), np.arange(100) % 2) == {}
