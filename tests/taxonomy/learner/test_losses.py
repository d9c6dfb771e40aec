"""The learners' parts, against their formulas written out as loops."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

from llp_spark.data.bag_sample import Block
from llp_spark.data.reducing import add_up
from llp_spark.errors import InputError
from llp_spark.features.design import Basis, Design
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.learner.blend import HeldOutChoices, fit_blend
from llp_spark.taxonomy.learner.cost_sensitive import CostSensitive
from llp_spark.taxonomy.learner.counts import ClassCounts, CountStack
from llp_spark.taxonomy.learner.forks import lay_out, rank_leaves
from llp_spark.taxonomy.learner.probabilistic import Probabilistic
from llp_spark.taxonomy.learner.variances import solve
from llp_spark.taxonomy.tree import Shape

# The root has A, B and the leaf c; A has three leaves, and B has one child with two.
TREE = Shape(np.array([-1, 0, 0, 0, 1, 1, 2, 1, 6, 6]))
LEAVES, EDGES = rank_leaves(TREE)


def lineage(tree, node):
    return [node, *lineage(tree, tree.parents[node])] if node >= 0 else []


def make_rows(count=300, seed=0):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(0, len(LEAVES), count)
    dense = (rng.standard_normal((count, 2)) + ranks[:, None] / 3).astype(np.float32)
    wide = (rng.random((count, 9)) * (rng.random((count, 9)) < 0.2 + 0.5 * np.eye(9)[ranks])).astype(np.float32)
    wide[ranks < 3, 8] = 0  # a feature that A's fork never sees
    design = Design(dense, sparse.csr_array(wide), Basis(np.eye(2), np.zeros(2), np.ones(2)))
    return Block(design, ranks, rng.integers(0, 4, count).astype(float)), np.hstack([dense, wide, np.ones((count, 1))])


@pytest.mark.parametrize("seed", range(20))
def test_forks_are_the_nodes_with_several_children(seed):
    rng = np.random.default_rng(seed)
    tree = Shape(np.array([-1, 0, 0, *(rng.integers(0, node) for node in range(3, 25))]))
    leaves, edges = rank_leaves(tree)
    under = [frozenset(leaf for leaf in leaves if node in lineage(tree, leaf)) for node in range(len(tree))]
    families = [[under[child] for child in np.flatnonzero(tree.parents == node)] for node in range(len(tree))]
    found = [[frozenset(leaves[start:end]) for start, end in pairwise(cuts)] for cuts in edges]
    assert found == [family for family in families if len(family) > 1]


@pytest.mark.parametrize("block_cells", [2**21, 200])
def test_each_fork_is_a_logistic_regression_on_its_own_rows(block_cells, monkeypatch):
    monkeypatch.setattr("llp_spark.taxonomy.learner.forks._BLOCK_CELLS", block_cells)
    rows, matrix = make_rows()
    counts = ClassCounts.of(rows, len(LEAVES))
    learner = Probabilistic.of(EDGES, counts, 2)
    solution = solve(learner.sums(rows), 3.0, learner.start(counts), 1e-8)
    assert [len(fork.columns) for fork in learner.layout.forks] == [9, 8, 9]
    for fork, table in zip(learner.layout.forks, learner.layout.tables(solution.parameters), strict=True):
        here = (rows.bags >= fork.edges[0]) & (rows.bags < fork.edges[-1])
        # For two classes scikit-learn keeps one vector, the difference of our two, whose variance is double.
        judge = LogisticRegression(C=6.0 if fork.branches == 2 else 3.0, fit_intercept=False, tol=1e-9, max_iter=999)
        judge.fit(matrix[here], np.digitize(rows.bags[here], fork.edges), rows.weights[here])
        ours = softmax(matrix[here][:, [0, 1, *(2 + fork.columns), -1]] @ table, axis=1)
        np.testing.assert_allclose(ours, judge.predict_proba(matrix[here]), atol=3e-3)


def test_the_counted_expert_is_naive_bayes():
    rows, matrix = make_rows()
    counts = ClassCounts.of(rows, len(LEAVES))
    learner = Probabilistic.of(EDGES, counts, 2)
    table = learner.layout.tables(learner.counted_experts(counts)[1])[1]
    here, words = rows.bags < 3, matrix[:, 2:10]
    judge = MultinomialNB(alpha=0.03, fit_prior=False).fit(words[here], rows.bags[here], rows.weights[here])
    np.testing.assert_allclose(softmax(words @ table[2:-1], axis=1), judge.predict_proba(words), atol=1e-5)


def test_counts_add_up_in_any_grouping():
    parts = [make_rows(size, seed) for seed, size in enumerate([300, 2, 1, 40, 3, 1, 200])]
    found = add_up(CountStack([ClassCounts.of(rows, len(LEAVES))]) for rows, _ in parts).total()
    expected = sum((np.eye(len(LEAVES))[rows.bags].T * rows.weights) @ matrix[:, 2:] for rows, matrix in parts)
    np.testing.assert_allclose(np.column_stack([found.features.toarray(), found.classes]), expected)


def test_a_budget_drops_the_rarest_features_first():
    counts = sparse.csr_array(np.array([[5.0, 1, 0, 2], [0, 0.5, 3, 2]]))
    layouts = lay_out([np.arange(3)], counts, 0, [8, 7, 4, 0])
    assert [layout.forks[0].columns.tolist() for layout in layouts] == [[0, 1, 2, 3], [0, 2, 3], [0, 3], []]
    with pytest.raises(InputError, match="Lower --kernel-features"):
        lay_out([np.arange(2001)], sparse.csr_array((2000, 0)), 8192, [1])


@pytest.mark.parametrize("parent_child", [False, True])
def test_the_cost_sensitive_loss_is_equation_4(parent_child):
    rows, matrix = make_rows(40)
    costs = Costs(TREE, np.bincount(LEAVES[rows.bags], minlength=len(TREE)))
    learner = CostSensitive.of(costs, LEAVES, 2, 9, parent_child)
    nodes = range(len(TREE))
    margins = costs.matrix(nodes, nodes)

    def functions(point):
        return np.column_stack([point[:, lineage(TREE, u) if parent_child else [u]].sum(axis=1) for u in nodes])

    def by_formula(point):
        total = 0.0
        for f, y, weight in zip(matrix @ functions(point), LEAVES[rows.bags], rows.weights, strict=True):
            for z in (margins[y, u] + f[u] - f[y] for u in nodes if u != y):
                total += weight * (0 if z < 0 else z * z / 2 if z < 1 else z - 0.5)
        return total

    point, *moves = np.random.default_rng(1).standard_normal((4, 12, len(TREE)))
    found = learner.sums(rows)(point.astype(np.float32))
    assert found.value == pytest.approx(by_formula(point), rel=1e-5)
    for move in moves:
        slope = (by_formula(point + 1e-6 * move) - by_formula(point - 1e-6 * move)) / 2e-6
        assert np.vdot(found.gradient, move) == pytest.approx(slope, rel=1e-3)
    np.testing.assert_allclose(learner.fitted_expert(point), functions(point)[:, LEAVES].ravel())


def test_the_blend_finds_the_weights_that_made_the_labels():
    rng, truth = np.random.default_rng(0), np.array([0.4, 1.5, 0.0, -0.7])
    scores = rng.standard_normal((4, 20_000, 3)).astype(np.float32)
    taken = (np.tensordot(truth, scores, 1) + rng.gumbel(size=(20_000, 3))).argmax(axis=1)
    blend = fit_blend([HeldOutChoices(scores.reshape(4, -1), np.full(20_000, 3), taken, np.ones(20_000), 20_000)])
    np.testing.assert_allclose(blend.weights.ravel(), truth, atol=0.04)
