import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llp_spark.errors import InputError
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.readers.taxonomies.weights import weights_table
from llp_spark.taxonomy.paths import paths_of

PATHS = {"(root)", "Cats", "Cats > Food, dry", "Dogs", "Dogs > Food, dry"}
OBO = """format-version: 1.2

[Term]
id: X:1
name: Cats

[Term]
id: X:2
name: Food, dry
is_a: X:1 ! Cats

[Term]
id: X:3
name: Dogs

[Term]
id: X:4
name: Food, dry
is_a: X:3

[Term]
id: X:5
is_a: X:3
is_obsolete: true
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taxonomies")

    def read(text, name="tree.csv", **options):
        content = text.replace(" / ", "\n").encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return Taxonomy.read(folder / name, **options)

    return read


def edges(taxonomy):
    tree = taxonomy.tree
    return {node: tree.nodes[parent] for node, parent in zip(tree.nodes[1:], tree.parents[1:], strict=True)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'node,parent,name / 02,01,"Food, dry" / 01,,Cats / 1,,Dogs / 2,1,"Food, dry" / 1,,Dogs'),
        (
            "a.csv",
            "\ufeffOur tree\r / \r / ID; Parent ID ;Name\r / 1;;Cats\r / 2;1.0;Food, dry / 3;;Dogs / 4;3.0;Food, dry",
        ),
        ("a.txt", "# Version: 1 / 1 - Cats / 2 - Cats > Food, dry / 4 – Dogs > Food, dry"),
        ("a.txt.gz", "Cats > Food, dry /  / Dogs>Food, dry"),
        ("a.csv", '"Cats > Food, dry" / "Dogs > Food, dry"'),
        ("a.csv", 'path / "Cats > Food, dry" / "Dogs > Food, dry"'),
        ("a.csv", 'category / "Cats > Food, dry" / "Dogs > Food, dry"'),
        ("a.csv", 'key,breadcrumb / 7,"Cats > Food, dry" / 8,"Dogs > Food, dry"'),
        ("a.tsv", "id\tcategory / 7\tCats > Food, dry / 8\tDogs > Food, dry"),
        ("a.tsv", "Tier 2\tTier 1 / \tCats / Food, dry\tCats / Food, dry\tDogs"),
        ("a.obo", OBO),
    ],
)
def test_every_form_gives_the_same_tree(read, name, text):
    assert set(paths_of(read(text, name).tree)) == PATHS


def test_objects_in_python():
    frame = pd.DataFrame({"node": [1, 2, 3], "parent": [None, 1, 1]})
    for source in (frame, {2: 1, 3: 1}, {1: None, 2: 1.0, 3: "1"}):
        assert edges(Taxonomy.read(source)) == {"2": "1", "3": "1"}
    assert edges(Taxonomy.read([["a", "b"], "a:c"], separator=":")) == {"a:b": "a", "a:c": "a"}


def test_ids_stay_text_and_a_node_answers_to_its_id_or_whole_path(read):
    taxonomy = read("node,parent,name / 01,,A / 1,,NA / 007,1,x / 7,01,x")
    _, found = taxonomy.locate(["007", "7", "NA > x", "A>x"], [1] * 4)
    assert [taxonomy.tree.nodes[at] for at in found] == ["007", "7", "007", "7"]


def test_parents_may_refer_to_names_and_columns_may_be_named(read):
    assert edges(read("id,name,parent / 1,A, / 2,b,A")) == {"b": "A"}
    assert edges(read("up,down / A,b", nodeCol="down", parentCol="up")) == {"b": "A"}
    assert edges(read("dept,aisle / A,b", levelCols=["dept", "aisle"])) == {"A > b": "A"}


def test_an_accent_is_the_same_however_it_is_encoded_and_letter_case_is_not(read, caplog):
    taxonomy = read("level1,level2 / Caf\u00e9,a / Cafe\u0301,b / Caf\u00e9,B")
    assert taxonomy.tree.nodes == ("Café", "Café > a", "Café > b", "Café > B")
    assert taxonomy.locate(["Cafe\u0301 > a"], [1])[1].tolist() == [1]
    assert 'only in letter case: "Café > B"' in " ".join(caplog.messages)


def test_the_first_of_several_parents_can_be_kept(read):
    assert edges(read("node,parent / A,R / B,R / x,B / x,A", severalParents="first"))["x"] == "B"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,parent / R, / a,c / b,a / c,b / d,c", 'cycle, each the child of the next: "a", "c", "b"\\.'),
        ("node,parent / a,b / b,a", 'cycle.*"a", "b"'),
        ("node,parent / R, / a,a", 'their own parent: "a"'),
        ("node,parent / R, / a,ghost", 'not listed as nodes: "ghost". They are named by "a"'),
        ("node,parent / a,P / b,Q", 'not listed as nodes: "P", "Q"'),
        ("node,parent / A,R / B,R / x,A / x,B", '"x" is under "A", "B".*--several-parents first'),
        ("node,parent / R, / ,R", '"node" is empty .*line 3'),
        ("level1,level2,level3 / A,b, / A,,c", '"level2" is empty .*line 3'),
        ("level1,level3 / A,c", "one is missing or repeated"),
        ("1 - A > b / 2 - A > b", 'two ids, "1" and "2"'),
        ("1 - A > b / 1 - A > c", 'the id "1" is both'),
        ("1 - A / 2 - A > b / A > c", 'line "A > c" has no id'),
        ("a,b / c,d", "Cannot tell how .* describes a tree"),
        ("node,parent", "has no rows"),
        ("", "has no rows"),
    ],
)
def test_what_is_no_tree_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_stored_weights_come_back_with_their_tree_and_names(read):
    taxonomy = read("1 - A / 2 - A > b / 3 - C > d", "a.txt")
    table = weights_table(taxonomy.with_counts(["1", "2"], [2, 0.5]))
    for start in (Taxonomy(), taxonomy):
        stored = start.with_weights(table)
        assert weights_table(stored).sort_by("node").equals(table.sort_by("node"))
        assert stored.weights.labelled[stored.locate(["A > b", "A"], [1, 1])[1]].tolist() == [0.5, 2]
    with pytest.raises(InputError, match='count of "1" is not the sum'):
        Taxonomy().with_weights(table.slice(0, len(table) - 1))


_PIECES = ["node", "parent", "path", "id", "name", "level 1", "level 2", "A", "b", "1", "1.0", "(root)", " (itself)"]
_PIECES += [",", "\t", "\n", "\n", " > ", ">", " - ", '"', "#", " ", "[Term]\n", "id: ", "is_a: ", "name: ", "é", "\r"]
_STARTS = ["", "node,parent\n", "id,path\n", "id,parent,name,l1,l2\n", "[Term]\nid: A\n"]


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(_STARTS), st.lists(st.sampled_from(_PIECES)), st.sampled_from(["csv", "obo", "taxonomy", "dmp"]))
def test_any_text_gives_a_tree_or_one_of_our_errors(read, start, pieces, suffix):
    try:
        tree = read(start + "".join(pieces), f"fuzz.{suffix}").tree
    except InputError:
        return
    assert len(set(tree.nodes)) == len(tree) == len(paths_of(tree))
    assert tree.parents[0] == -1
    assert all(0 <= parent < at for at, parent in enumerate(tree.parents[1:], 1))


@pytest.mark.parametrize(
    ("name", "options", "nodes", "tops"),
    [
        ("google-product-taxonomy/taxonomy-with-ids.en-US.txt", {}, 5427, 21),
        ("google-product-taxonomy/taxonomy-with-ids.ja-JP.txt.gz", {}, 5442, 21),
        ("iab-taxonomies/content-taxonomy-3.1.tsv", {"taxonomyForm": "edges"}, 704, 37),
        ("rcv1-wos-nyt-hierarchies/rcv1.taxonomy", {}, 102, 4),
        ("rcv1-wos-nyt-hierarchies/wos.taxonomy", {}, 141, 7),
        ("rcv1-wos-nyt-hierarchies/nyt.taxonomy", {}, 166, 4),
        ("unit-ontology/uo.obo", {"severalParents": "first"}, 573, 2),
        ("iab-taxonomies/ad-product-taxonomy-2.0.tsv", {"taxonomyForm": "levels"}, 583, 45),
        ("naics-2012/codes-2012.json.gz", {}, 2216, 20),
        ("amazon-reviews-hier/test.csv.gz", {}, 6 + 62 + 317, 6),
    ],
)
def test_published_taxonomies(shared_data, name, options, nodes, tops):
    tree = Taxonomy.read(shared_data / name, **options).tree
    assert (len(tree) - 1, (tree.depths == 1).sum()) == (nodes, tops)


def test_the_faults_of_published_taxonomies_are_named(shared_data):
    with pytest.raises(
        InputError, match=r'form edges .*"376" is under "SPSHQ5".\n.*form levels .*"376" is under "371"'
    ):
        Taxonomy.read(shared_data / "iab-taxonomies/content-taxonomy-3.1.tsv")
    products = shared_data / "iab-taxonomies/ad-product-taxonomy-2.0.tsv"
    with pytest.raises(InputError, match=r'own parent: "1000", "1037".*\n  --taxonomy-form levels'):
        Taxonomy.read(products)
    tree = Taxonomy.read(products, levelCols=["Tier 1", "Tier 2", "Tier 3"]).tree
    assert sum(node.isdigit() for node in tree.nodes) == 583
    with pytest.raises(InputError, match=r"several parents: .* and 16 more"):
        Taxonomy.read(shared_data / "unit-ontology/uo.obo")


@pytest.mark.parametrize("word", ["NULL", "NA", "None", "\\N", "-"])
def test_a_word_for_no_parent_is_no_node(tmp_path, word):
    (tmp_path / "tree.csv").write_text(f"node,parent\n1,{word}\n2,1.0\n3,1.0\n")
    assert Taxonomy.read(tmp_path / "tree.csv").tree.nodes == ("1", "2", "3")
    (tmp_path / "tree.csv").write_text(f"node,parent\n{word},\nUS,{word}\n")
    assert Taxonomy.read(tmp_path / "tree.csv").tree.nodes == (word, "US")


def test_a_format_that_is_not_read_is_named_as_the_cause(read):
    with pytest.raises(InputError, match=r"tree\.yaml\. Save it as CSV or JSON"):
        read("A: [a1, a2]", "tree.yaml")


@pytest.mark.parametrize("text", ["Products, 2024\n\n{}", "Our tree:\n{}", "```\n{}\n```", "Toys\n\n{}"])
def test_a_title_or_a_fence_is_no_node(tmp_path, text):
    (tmp_path / "tree.txt").write_text(text.format("Toys > Kites\nToys > Chess"))
    assert set(Taxonomy.read(tmp_path / "tree.txt").tree.nodes) == {"Toys", "Toys > Kites", "Toys > Chess"}


def test_a_total_among_summed_labels_is_no_node():
    with pytest.raises(InputError, match='"Total", the sum of the others'):
        Taxonomy().with_counts(["A > a", "A > b", "Total"], [3, 4, 7])
