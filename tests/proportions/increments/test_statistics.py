"""Stored statistics without Spark: the sums, the sample, and the mean map from both."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.stats import norm

from llp_spark.data.dataset import Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.data.reducing import in_memory
from llp_spark.errors import InputError
from llp_spark.features.feature_map import fit_feature_map
from llp_spark.features.raw.columns import Feature, read_columns
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.increments import kernel_sums
from llp_spark.proportions.increments.fit import fit_stored
from llp_spark.proportions.increments.stored_bags import StoredBags
from llp_spark.proportions.increments.stored_sample import read_samples, write_sample
from llp_spark.proportions.problem import Problem, ProportionsSettings
from llp_spark.solver.objective import softmax

VECTOR = [Feature("v", "vector")]
MIXED = [Feature("n", "number"), Feature("t", "text"), Feature("v", "vector"), Feature("c", "string")]


def lists(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).cast(pa.list_(pa.float64()))


def two_blobs(rows, rates, seed=0, columns=5, drift=0.0):
    """Unit Gaussians whose means are 2 apart, in bags with the given rates."""
    rng = np.random.default_rng(seed)
    bags = rng.integers(len(rates), size=rows)
    labels = rng.random(rows) < np.asarray(rates)[bags]
    values = rng.standard_normal((rows, columns))
    values[:, 0] += 2 * labels
    values[:, 1] += drift * (bags % 2)
    return pa.table({"x0": lists(values), "bag": bags.astype(str)}), labels


def mixed_rows(rows, bags, seed=0):
    rng = np.random.default_rng(seed)
    numbers = np.where(rng.random(rows) < 0.1, np.nan, rng.standard_normal(rows))
    words = [" ".join(f"w{word}" for word in row) for row in rng.integers(40, size=(rows, 3))]
    vectors = rng.standard_normal((rows, 300)) * (rng.random((rows, 300)) < 0.02)
    columns = [numbers, words, lists(vectors), rng.integers(4, size=rows).astype(str)]
    keys = {"bag": rng.integers(bags, size=rows).astype(str), "weight": rng.integers(4, size=rows) / 2}
    return pa.table({f"x{position}": column for position, column in enumerate(columns)} | keys)


def map_of(data, kernel="rbf", size=32):
    encoder = fit_encoder(data.features, data.survey, data.sample_weights, 1)
    return fit_feature_map(encoder, data.piece.rows, data.sample_weights, kernel, size, 1.0, 0)


def records_of(table, feature_map):
    partial_sums = pa.Table.from_batches(kernel_sums.sum_rows(feature_map, table.to_batches(700))).sort_by("bag")
    widths = len(feature_map.basis.matrix), feature_map.encoder.sparse_width
    return pa.Table.from_batches(kernel_sums.merge_sorted(*widths, partial_sums.to_batches(7)))


def stored(periods, feature_map, sample_rows):
    features = feature_map.encoder.features
    samples = [Dataset(in_memory(table), features, sample_rows).survey.sample for table in periods]
    chunks = pa.table({"content": [chunk for sample in samples for chunk in write_sample(sample, features)]})
    sample = in_memory(chunks)(partial(read_samples, feature_map.encoder, sample_rows, 0))
    records = pa.concat_tables(records_of(table, feature_map) for table in periods)
    bags = records.group_by("bag").aggregate([("rows", "sum"), ("weight", "sum")])
    bags = bags.rename_columns({"rows_sum": "rows", "weight_sum": "weight"})
    return StoredBags.of(feature_map, 0, bags, sample, in_memory(records))


def totals_of(data, table, labels):
    bags = pc.index_in(table["bag"], data.bags.keys).to_numpy()
    rates = np.bincount(bags, labels) / np.bincount(bags)
    return Totals(("0", "1"), data.bags.keys, data.bags.weights, np.c_[1 - rates, rates], data.bags.weights)


def chances(fitted, table):
    return softmax(fitted.predictor().scores(table.combine_chunks().to_batches()[0])[0])[0][:, 1]


@pytest.mark.parametrize("kernel", ["rbf", "fourier", "linear"])
@pytest.mark.parametrize("held_bytes", [2**24, 2**12])
def test_records_are_the_sums_of_each_bags_features(kernel, held_bytes, monkeypatch):
    monkeypatch.setattr(kernel_sums, "_HELD_BYTES", held_bytes)
    table = mixed_rows(3000, 200)
    feature_map = map_of(Dataset(in_memory(table), MIXED), kernel)
    records = records_of(table, feature_map).combine_chunks().to_batches()[0]
    assert records["bag"].to_pylist() == sorted(set(table["bag"].to_pylist()))

    design = feature_map.design(read_columns(table.to_batches()[0], MIXED)[0])
    features = np.c_[design.dense, design.sparse.toarray(), np.ones(3000)]
    member = table["bag"].to_numpy()[:, None] == records["bag"].to_numpy(zero_copy_only=False)
    found = kernel_sums.Records.read(records, len(feature_map.basis.matrix), feature_map.encoder.sparse_width)
    expected = features.T @ (member * table["weight"].to_numpy()[:, None])
    np.testing.assert_allclose(found.transposed_dot(feature_map, np.eye(200)), expected, atol=1e-3)
    np.testing.assert_array_equal(found.rows, member.sum(axis=0))


def test_a_worker_lets_sums_go_before_it_has_read_all_bags(monkeypatch):
    monkeypatch.setattr(kernel_sums, "_HELD_BYTES", 2**18)
    table, _ = two_blobs(40_000, np.full(20_000, 0.5))
    feature_map = map_of(Dataset(in_memory(table[:500]), VECTOR))
    sizes = [batch.nbytes for batch in kernel_sums.sum_rows(feature_map, table.to_batches(500))]
    assert max(sizes) < 2**19 < sum(sizes) / 10


@pytest.mark.parametrize("bags", [3, 900])
def test_periods_samples_add_up_to_the_sample_of_all_rows(bags):
    periods = [mixed_rows(rows, bags, seed) for seed, rows in enumerate([3000, 40, 1000])]
    periods.append(periods[0][:1500])
    direct = Dataset(in_memory(pa.concat_tables(periods)), MIXED, 400)
    found = stored(periods, map_of(direct), 400).data
    assert not found.complete
    for name in ("hashes", "copies"):
        np.testing.assert_array_equal(getattr(found.piece, name), getattr(direct.piece, name))
    np.testing.assert_allclose(found.sample_weights, direct.sample_weights)
    np.testing.assert_array_equal(found.well_sampled, direct.well_sampled)


def test_with_every_row_in_the_sample_it_is_the_ordinary_mean_map():
    table, labels = two_blobs(3000, [0.1, 0.4, 0.6, 0.9])
    direct, settings = Dataset(in_memory(table), VECTOR), ProportionsSettings("mean-map", "rbf", 32, 1.0)
    expected = fit_proportions(Problem(direct, Evidence(totals_of(direct, table, labels)), settings))
    bags = stored([table[:1000], table[1000:]], expected.feature_map, 40_000)
    found = fit_stored(bags, Evidence(totals_of(bags.data, table, labels)), settings)
    assert found.summary.penalty == expected.summary.penalty
    np.testing.assert_allclose(chances(found, table), chances(expected, table), atol=1e-3)


@pytest.mark.parametrize("rates", [[0.47, 0.49, 0.51, 0.53], [0.0, 0.01, 0.02, 0.05]], ids=["alike", "rare"])
def test_the_sums_teach_what_the_sample_alone_cannot(rates):
    table, labels = two_blobs(400_000, rates)
    bags = stored([table], map_of(Dataset(in_memory(table[:2000]), VECTOR), "linear"), 2000)
    fitted = fit_stored(bags, Evidence(totals_of(bags.data, table, labels)), ProportionsSettings(kernel="linear"))
    found = chances(fitted, table)
    ranks = found.argsort().argsort()
    auc = (ranks[labels].mean() - (labels.sum() - 1) / 2) / (~labels).sum()
    assert auc > norm.cdf(2 / np.sqrt(2)) - 0.01  # the best that any score can reach
    assert found.mean() == pytest.approx(labels.mean(), rel=0.15)
    assert (fitted.summary.rows, fitted.summary.passes) == (400_000, 0)


def test_a_failed_assumption_stops_the_fit_unless_the_mean_map_was_chosen():
    table, labels = two_blobs(4000, np.linspace(0.1, 0.9, 8), drift=2.0)
    bags = stored([table], map_of(Dataset(in_memory(table), VECTOR)), 2000)
    evidence = Evidence(totals_of(bags.data, table, labels))
    with pytest.raises(InputError, match=r"assumption fails.*--method mean-map"):
        fit_stored(bags, evidence, ProportionsSettings())
    assert fit_stored(bags, evidence, ProportionsSettings("mean-map")).summary.trust.assumption.holds is False


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x0", np.inf, '"n" is infinite'),
        ("weight", -1.0, "weight is null, negative"),
        ("weight", None, "weight is null"),
    ],
)
def test_rows_that_cannot_be_summed_are_refused(column, value, message):
    table = mixed_rows(100, 3)
    feature_map = map_of(Dataset(in_memory(table), MIXED))
    spoilt = table.set_column(table.column_names.index(column), column, [[*table[column].to_pylist()[1:], value]])
    with pytest.raises(InputError, match=message):
        records_of(spoilt, feature_map)
