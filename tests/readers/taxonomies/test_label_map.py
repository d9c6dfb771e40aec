import pytest

from llp_spark.errors import InputError
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.ml.taxonomy_state import saved_taxonomy
from llp_spark.readers.taxonomies.weights import weights_table
from llp_spark.saving.state import to_state

OLD = {"A": "R", "B": "R", "a1": "A", "a2": "A", "b1": "B", "b2": "B"}
NEW = {"A": "R", "C": "R", "a": "A", "b1": "C", "b2": "C"}
MAP = {"a1": "a", "a2": "a", "B": "C"}
LAST_MONTH = (["a1", "a2", "b1", "B"], [1, 2, 4, 8])


def counts(taxonomy):
    return dict(zip(taxonomy.tree.nodes, taxonomy.weights.counts, strict=True))


def test_labels_and_stored_weights_come_out_the_same_with_the_old_tree_the_new_or_none():
    expected = {"R": 15, "A": 3, "a": 3, "C": 12, "b1": 4, "b2": 0, "C (itself)": 8}
    last_month = Taxonomy.read(OLD).with_counts(*LAST_MONTH)
    for tree in (OLD, NEW):
        assert counts(Taxonomy.read(tree, labelMap=MAP).with_counts(*LAST_MONTH)) == expected
    for tree in (OLD, NEW, None):
        assert counts(Taxonomy.read(tree, labelMap=MAP).with_weights(weights_table(last_month))) == expected
    assert counts(Taxonomy.read(last_month, labelMap=MAP)) == expected


def test_a_saved_taxonomy_keeps_its_map_and_one_saved_without_still_opens():
    state = to_state(Taxonomy.read(OLD, labelMap=MAP))
    assert saved_taxonomy({"taxonomy": state}).renamed(["a2", "B"]) == ["a", "C"]
    del state["renames"]
    assert saved_taxonomy({"taxonomy": state}).renamed(["a2", "B"]) == ["a2", "B"]


def test_a_merged_node_hands_over_its_children_however_the_map_spells_it():
    for label_map in ({"B": "A"}, {"R > B": "R > A"}):
        merged = Taxonomy.read(OLD, labelMap=label_map).with_counts(*LAST_MONTH)
        assert counts(merged) == {"R": 15, "A": 15, "a1": 1, "a2": 2, "b1": 4, "b2": 0, "A (itself)": 8}


def test_a_renamed_path_takes_those_below_it_along():
    labels = (["Toys > Kites", "Toys>Chess", "Games > Chess", "Toys > Bikes", "Toysmith > Tops"], [1, 2, 4, 8, 16])
    mapped = Taxonomy.read(None, labelMap={"Toys": "Games", "Toys > Bikes": "Sport > Bikes"})
    expected = {"Games > Kites": 1, "Games > Chess": 6, "Sport > Bikes": 8, "Toysmith > Tops": 16}
    expected |= {"(root)": 31, "Games": 7, "Sport": 8, "Toysmith": 16}
    assert counts(mapped.with_counts(*labels)) == expected
    assert counts(mapped.with_weights(weights_table(Taxonomy().with_counts(*labels)))) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "Changes\n\nNew ID;Note;Old ID\n7;x;01\n8;added;\n7;;7"), ("merged.dmp", "01\t|\t7\t|\n")],
)
def test_a_map_is_read_from_a_file(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert Taxonomy.read(None, labelMap=tmp_path / name).renamed(["01", "1", "7", None]) == ["7", "1", "7", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("old,new\na1,x\na1,y", 'splits "a1" into "x" and "y"'),
        ("old,new\na1,a1\na1,y", 'splits "a1"'),
        ("old,new\na1,a2\na2,a1", "could be either"),
        ("old,new\na1,", 'no new node for "a1"'),
        ("old,new\nA,a1", "which is below it"),
        ("old,new\na1,x\nb1,x", 'from under "A", "B" into "x"'),
        ("a1,x\na2,y", 'needs the columns "old" and "new"'),
    ],
)
def test_a_map_that_leaves_a_row_in_doubt_is_refused(tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Taxonomy.read(OLD, labelMap=tmp_path / "map.csv")


def test_an_old_node_is_unmatched_until_a_tree_a_weight_or_a_label_has_it():
    typo = MAP | {"a11": "a"}
    weights = weights_table(Taxonomy.read(OLD).with_counts(*LAST_MONTH))
    assert Taxonomy.read(OLD, labelMap=typo).unmatched == ("a11",)
    assert Taxonomy.read(NEW, labelMap=typo).with_counts(["a1", "a"], [1, 1]).unmatched == ("a2", "B", "a11")
    for tree in (OLD, NEW, None):
        assert Taxonomy.read(tree, labelMap=typo).with_weights(weights).unmatched == ("a11",)
    by_paths = Taxonomy.read(None, labelMap={"Toys": "Games", "Toy": "Games", "Kites": "Sport"})
    assert by_paths.with_counts(["Toys>Kites"], [1]).unmatched == ("Toy", "Kites")
