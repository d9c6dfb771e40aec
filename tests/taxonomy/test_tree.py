import pickle

import numpy as np
import pytest

from llp_spark.errors import InputError
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state
from llp_spark.taxonomy.costs import Costs
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.hierarchy import Hierarchy
from llp_spark.taxonomy.paths import paths_of, split_path
from tests.taxonomy.by_hand import EDGES, ancestors, fork, harmonic, random_tree

EXAMPLE = Hierarchy(tree_of_edges(list(EDGES), list(EDGES.values())))


@pytest.mark.parametrize(("size", "reach"), [(1, None), (2, None), (9, 1), (17, 1), (40, 2), (60, None)])
def test_walks_match_climbing_one_parent_at_a_time(size, reach):
    random = np.random.default_rng(size)
    tree, values, nodes = random_tree(random, size, reach), random.normal(size=(size, 3)), np.arange(size)
    above = np.array([np.isin(nodes, ancestors(tree, node)) for node in nodes])
    assert tree.depths.tolist() == (above.sum(axis=1) - 1).tolist()
    np.testing.assert_allclose(tree.subtree_sums(values), above.T @ values, atol=1e-12)
    np.testing.assert_allclose(tree.path_sums(values), above @ values, atol=1e-12)
    assert tree.common_ancestors(nodes[:, None], nodes).tolist() == [[fork(tree, a, b) for b in nodes] for a in nodes]


def test_restriction_keeps_ancestors():
    small = EXAMPLE.tree.restricted_to(EXAMPLE.tree.positions(["b2", "A"]))
    assert (small.nodes, small.parents.tolist()) == (("R", "A", "B", "b2"), [-1, 0, 0, 2])


def test_a_tree_survives_saving_and_pickling():
    for copy in (from_state(to_state(EXAMPLE.tree), tags.TAXONOMY), pickle.loads(pickle.dumps(EXAMPLE.tree))):
        assert copy.positions(["a2", "nope"]).tolist() == [4, -1]
        assert copy.depths.tolist() == [0, 1, 1, 2, 2, 2, 2]


def test_ten_thousand_levels_in_any_order():
    """A spine of 10,000 nodes, each with one leaf of one row."""
    edges = [(f"s{at}", f"s{at - 1}" if at else None) for at in range(10_000)]
    edges += [(f"leaf{at}", f"s{at}") for at in range(10_000)]
    tree = tree_of_edges(*zip(*(edges[at] for at in np.random.default_rng(0).permutation(len(edges))), strict=True))
    label, node = tree.positions(["leaf9999", "leaf9995"])
    assert tree.depths[label] == 10_000
    assert Costs(tree, tree.is_leaf).between(label, node) == pytest.approx(float(2 * harmonic(4) - 1))
    assert paths_of(tree)[label].endswith("s200 > … > leaf9999")


def test_a_million_nodes_children_first():
    nodes = [str(at) for at in range(1_111_110, -1, -1)]
    tree = tree_of_edges(nodes, [str((int(node) - 1) // 10) if node != "0" else None for node in nodes])
    assert np.array_equal(tree.subtree_sums(tree.is_leaf.astype(int)), 10 ** (6 - tree.depths))


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("A > B > C", ["A", "B", "C"]),
        ("A>B", ["A", "B"]),
        (" A  >  B > ", ["A", "B"]),
        ("Age > >65", ["Age", ">65"]),
        (">65", [">65"]),
    ],
)
def test_paths_split(path, names):
    assert split_path(path) == names


def test_rows_of_an_inner_node_go_to_its_own_leaf():
    taxonomy = EXAMPLE.with_counts(["A", "a1", "R > A > a1", " b1 "], [2, 1, 4, 1])
    counts = dict(zip(taxonomy.tree.nodes, taxonomy.weights.counts, strict=True))
    assert counts == {"R": 8, "A": 7, "B": 1, "a1": 5, "a2": 0, "b1": 1, "b2": 0, "A (itself)": 2}
    assert paths_of(taxonomy.tree)[-1] == "R > A (itself)"


def test_unknown_labels_are_listed_with_rows_and_near_names():
    with pytest.raises(InputError, match=r'"A1" \(1,200 rows; near "a1"\), "zzz" \(1 row\)\.'):
        EXAMPLE.locate(["zzz", "a1", "A1"], [1, 5, 1200])


def test_a_bare_name_is_no_node():
    taxonomy = Hierarchy().with_counts(["cats > food", "dogs > food"], [1, 1])
    with pytest.raises(InputError, match=r'"food" \(3 rows; near "cats > food", "dogs > food"'):
        taxonomy.locate(["food"], [3])


def test_with_no_file_a_new_path_under_a_known_top_is_a_node_with_no_rows(caplog):
    taxonomy, _ = Hierarchy().with_counts(["A", "B > y"], [3, 1]).locate(["A > x", "A"], [1, 1])
    counts = dict(zip(taxonomy.tree.nodes, taxonomy.weights.labelled, strict=True))
    assert (counts["A > x"], counts["A"], counts["A (itself)"]) == (0, 0, 3)
    assert '"A > x"' in " ".join(caplog.messages)


@pytest.mark.parametrize(
    ("labels", "rows", "message"),
    [
        (["A > b", None, " "], [1, 2, 3], "is empty in 5 rows"),
        (["x", "y"], [1, 1], "holds no path"),
        (["A >  > c"], [1], "skips a level"),
        (["A > b", "A > c"], [1, -1], 'negative or not a number for the labels "A > c"'),
        (["A > b"], [0], "counts are zero"),
    ],
)
def test_labels_that_make_no_tree_are_refused(labels, rows, message):
    with pytest.raises(InputError, match=message):
        Hierarchy().with_counts(labels, rows)
