import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from llp_spark.features.kernels.kinds import KERNELS
from tests import problems
from tests.simulate import drawn_by_label


@pytest.mark.parametrize(("name", "error"), [("nystrom", 0.01), ("fourier", 0.04)])
def test_features_reproduce_the_gaussian_kernel(name, error):
    rows = np.random.default_rng(0).normal(size=(600, 5)).astype(np.float32)
    kernel, whitening, factor = KERNELS[name](rows, 512, 1.0, np.random.default_rng(1))
    features = factor * (kernel(rows) if whitening is None else kernel(rows) @ whitening)
    exact = np.exp(-cdist(rows, rows, "sqeuclidean") / (2 * np.median(pdist(rows)) ** 2))
    assert np.abs(features @ features.T - exact).mean() < error


def test_a_column_with_a_million_values_does_no_harm():
    frame, bags = drawn_by_label([(0.9, 0.1), (0.3, 0.7)], 500_000, columns=2)
    frame["id"] = frame.index.astype(str).astype(object) + "x"
    fitted = problems.fit(frame, bags, kernel="linear", sample_rows=5000)
    rows = frame[::20]
    best = np.mean((rows["f1"] > rows["f0"] + 0.2) == rows["label"])
    assert np.mean(problems.probabilities(fitted, rows).argmax(axis=1) == rows["label"]) > best - 0.005
