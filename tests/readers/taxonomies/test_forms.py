"""Each published form gives the tree that was written in it, unasked or through the option that its refusal names."""

import csv
import io
import json
import random
import re
import shlex
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

from llp_spark.errors import InputError
from llp_spark.readers.taxonomies.forms import FORMS
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.read import read_tree

WORDS = ["Saws", "Food, dry", "Café", "R&D", "n.e.c.", "Men's", "Toys; games", "花", "Top 10", "A - Z"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")

    def read(text, name="tree.csv", **layout):
        (folder / name).write_bytes(text.replace(" / ", "\n").encode())
        return parents(read_tree(None, folder / name, TaxonomyLayout(**layout)))

    return read


def parents(tree):
    """Each node's parent, with None for the root that joins several top nodes."""
    above = [None if up < 0 or tree.nodes[up] == "(root)" else tree.nodes[up] for up in tree.parents]
    return {node: up for node, up in zip(tree.nodes, above, strict=True) if node != "(root)"}


def edges(text):
    """`A a<A` is the top node A, and a under it."""
    return {word.partition("<")[0]: word.partition("<")[2] or None for word in text.split()}


def offered(error):
    return re.findall(r"^  --taxonomy-form (\S+)", str(error), re.MULTILINE)


class RandomTree:
    """`places` are the nodes, depth first, each as its rank among its siblings at every level."""

    def __init__(self, rng):
        self.rng, self.places = rng, []
        for top in range(1, rng.choice([2, 3, 5])):
            self.grow((top,), at_least=2 if top == 1 else 0)
        numbers = rng.sample(range(1, 5000), len(self.places))
        self.id = {place: f"{rng.choice(['', '0', 'n'])}{n}" for place, n in zip(self.places, numbers, strict=True)}
        self.name = {place: f"{rng.choice(WORDS)} x{at}" for at, place in enumerate(self.places)}
        self.depth = max(map(len, self.places))

    def grow(self, place, at_least=0):
        self.places.append(place)
        most = [0, 12, 3, 2, 0][len(place)] if self.rng.random() < 0.6 else 0
        for rank in range(1, 1 + max(at_least, self.rng.randint(0, most))):
            self.grow((*place, rank))

    def names(self, place):
        return [self.name[place[:end]] for end in range(1, len(place) + 1)]

    def path(self, place):
        return " > ".join(self.names(place))

    def expected(self, spell):
        return {spell(place): spell(place[:-1]) if place[1:] else None for place in self.places}

    def shuffled(self):
        return self.rng.sample(self.places, len(self.places))

    def children(self, place):
        return [other for other in self.places if other[:-1] == place]

    def table(self, header, rows):
        """As a person or a spreadsheet might save it."""
        rng, out = self.rng, io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(out, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator="\n")
        if header:
            out.write(rng.choice(["", "Our catalogue\n\n"]))
            writer.writerow(map(rng.choice([str, str.upper, str.title]), header))
        writer.writerows(rows)
        return out.getvalue()

    def respelt(self, text):
        rng, lines = self.rng, text.splitlines()
        lines.insert(rng.randint(2, max(2, len(lines))), "")
        return rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n", "\n\n"])


def write_edges(tree):
    own = tree.rng.random() < 0.5
    rows = [[tree.id[p], tree.name[p], tree.id.get(p[:-1], tree.id[p] * own)] for p in tree.shuffled()]
    return "a.csv", tree.table(["code", "description", "parent"], rows), tree.expected(tree.id.get)


def write_pairs(tree, step=1):
    rows = [[tree.id.get(p[:-1], "ALL"), tree.id[p]][::step] for p in tree.shuffled()]
    text = tree.table(None, rows) if tree.rng.random() < 0.5 else "\n".join(map(" ".join, rows))
    return "a.txt", text, {"ALL": None} | {node: up or "ALL" for node, up in tree.expected(tree.id.get).items()}


def write_dump(tree):
    lines = ["0\t|\t0\t|\tno rank\t|"]
    number = {place: str(at) for at, place in enumerate(tree.places, 1)}
    lines += [f"{number[p]}\t|\t{number.get(p[:-1], 0)}\t|\tgenus\t|" for p in tree.shuffled()]
    return "nodes.dmp", "\n".join(lines), {"0": None} | {n: up or "0" for n, up in tree.expected(number.get).items()}


def write_paths(tree):
    if tree.rng.random() < 0.5:
        return "a.txt", "\n".join(map(tree.path, tree.shuffled())), tree.expected(tree.path)
    return "a.csv", tree.table(["path"], [[tree.path(p)] for p in tree.shuffled()]), tree.expected(tree.path)


def write_id_paths(tree):
    mark = tree.rng.choice([" - ", "    : ", ": ", " ", None])
    rows = [[tree.id[p], tree.path(p)] for p in tree.shuffled()]
    text = "# id : path\n" + "\n".join(map(mark.join, rows)) if mark else tree.table(None, rows)
    return "a.txt", text, tree.expected(tree.id.get)


def write_levels(tree):
    header = [f"level {depth + 1}" for depth in range(tree.depth)]
    rows = [tree.names(p) + [""] * (tree.depth - len(p)) for p in tree.shuffled()]
    return "a.csv", tree.table(header, rows), tree.expected(tree.path)


def write_outline(tree):
    if indent := tree.rng.choice(["  ", "\t", "- ", None, None, None]):
        text = "\n".join(indent * (len(p) - 1) + tree.name[p] for p in tree.places)
        return "a.txt", text, tree.expected(tree.name.get)
    header = tree.rng.choice([["Section", "Division", "Group", "Class"], ["tier 1", "tier 2", "tier 3", "tier 4"]])
    rows = [[tree.id[p] * (depth + 1 == len(p)) for depth in range(4)] + [tree.name[p]] for p in tree.places]
    return "a.csv", tree.table([*header, "Activity"], rows), tree.expected(tree.id.get)


def write_codes(tree, spell):
    header = tree.rng.choice([["code", "name"], ["Schlüssel", "Titel"], None])
    return "a.csv", tree.table(header, [[spell(p), tree.name[p]] for p in tree.shuffled()]), tree.expected(spell)


def write_nested(tree):
    def record(place):
        children = [record(child) for child in tree.children(place)]
        return {"id": tree.id[place], "name": tree.name[place]} | ({"children": children} if children else {})

    def names(place):
        return {tree.name[child]: names(child) for child in tree.children(place)}

    records = [record(top) for top in tree.children(())]
    document, spell = tree.rng.choice(
        [(records, tree.id), ({"v": 2, "tree": records}, tree.id), (names(()), tree.name)]
    )
    return "a.json", json.dumps(document, indent=tree.rng.choice([None, 1])), tree.expected(spell.get)


WRITERS = [
    ("edges", write_edges),
    ("edges", write_dump),
    ("parent-child", write_pairs),
    ("child-parent", lambda tree: write_pairs(tree, step=-1)),
    ("paths", write_paths),
    ("id-paths", write_id_paths),
    ("levels", write_levels),
    ("outline", write_outline),
    ("dotted-codes", lambda tree: write_codes(tree, lambda place: ".".join(map(str, place)))),
    ("prefix-codes", lambda tree: write_codes(tree, lambda place: "".join(f"{rank:02}" for rank in place))),
    ("nested", write_nested),
]
SEEDS = 40


def test_every_form_has_a_writer():
    assert {form for form, _ in WRITERS} == set(FORMS)


@pytest.mark.parametrize(("form", "write"), WRITERS)
def test_a_random_tree_comes_back_however_it_is_spelt(read, form, write):
    unasked = 0
    for seed in range(SEEDS):
        tree = RandomTree(random.Random(seed))
        name, text, expected = write(tree)
        text = tree.respelt(text)
        assert read(text, name, form=form) == expected, seed
        try:
            assert read(text, name) == expected, seed
            unasked += 1
        except InputError as error:
            assert form in offered(error), seed
    assert unasked >= SEEDS * (0.3 if form.endswith("codes") else 0.9)


@pytest.mark.parametrize(
    ("name", "text", "layout", "expected"),
    [
        ("a.csv", "hs,text,parent / 1,x,ALL / 11,y,1 / 2,z,ALL", {}, "ALL 1<ALL 11<1 2<ALL"),
        ("a.csv", "k,v / 01,A / 01.1,n.e.c. / 02,B", {"node_col": "k", "separator": "."}, "01 01.1<01 02"),
        ("a.txt", "A00  Cholera / A000  Age > 65 / B10  Herpes / B101  Other", {}, "A00 A000<A00 B10 B101<B10"),
        ("a.csv", "No.,US code,Text / 1,11,a / 2,111,b / 3,31-33,c / 4,322,d", {}, "11 111<11 31-33 322<31-33"),
        ("a.txt", "R a / R b / a x", {"separator": " "}, "R a<R b<R x<a"),
        ("a.csv", "x,y / T, / ,a / P, / ,b", {"level_cols": ["x", "y"]}, "T a<T P b<P"),
        ("a.csv", "l1,l2 / T,a / ,b / P,c", {}, "T a<T b<T P c<P"),
        ("a.txt", "gid://a : A / gid://b : A > B", {}, "gid://a gid://b<gid://a"),
        ("a.json", '{"name": "R", "children": [{"name": "a", "size": 3}, {"name": "b"}]}', {}, "R a<R b<R"),
        ("a.json", '{"id": 1, "sub": [{"id": 1.10, "sub": [{"id": 3}]}]}', {}, "1 1.10<1 3<1.10"),
        ("a.json", '{"k": "R", "children": [{"k": "a"}]}', {"node_col": "k"}, "R a<R"),
        ("a.json", '[{"id": "a", "child_ids": []}, {"id": "R", "child_ids": ["a"]}]', {}, "R a<R"),
        ("a.json", '{"R": ["A", "B"], "A": ["a"]}', {}, "R A<R B<R a<A"),
        ("a.json", '{"A": {"a": 0, "b": 1}, "B": ["c"]}', {}, "A a<A b<A B c<B"),
        ("a.json", '{"a": "A", "b": "A", "A": null}', {}, "A a<A b<A"),
        ("a.json", '{"01": {"title": "x"}, "011": {"title": "y"}}', {}, "01 011<01"),
        ("a.json", '{"A0": [false, "x"], "A01": [true, "y"], "B2": [], "B21": []}', {}, "A0 A01<A0 B2 B21<B2"),
        ("a.txt", "A00 Fever, a / A001 Fever, b / B10 Pox, c / B101 Pox, d", {}, "A00 A001<A00 B10 B101<B10"),
        ("a.txt", "01 A00 0 x / 02 A001 1 y / 03 B10 0 z / 04 B101 1 w", {}, "A00 A001<A00 B10 B101<B10"),
        ("a.csv", "``` / code,name / 01,a / 01.1,b / ```", {}, "01 01.1<01"),
        ("a.txt", "Ways /   Path /   Road", {}, "Ways Path<Ways Road<Ways"),
        ("a.csv", "code,name,up / 10,a, / 101,b,10 / 20,c, / 201,d,20", {}, "10 101<10 20 201<20"),
        ("a.json", '{"id": "R", "parent": "null", "children": [{"id": "a", "parent": "R"}]}', {}, "R a<R"),
        ("a.jsonl", '{"id": "R"} / {"id": "a", "parent_id": "R"}', {}, "R a<R"),
    ],
)
def test_a_file_with_one_reading_is_read_unasked(read, name, text, layout, expected):
    assert read(text, name, **layout) == edges(expected)


@pytest.mark.parametrize(
    ("text", "layout", "readings"),
    [
        ("a b / b c", {}, {"parent-child": "a b<a c<b", "child-parent": "c b<c a<b"}),
        ("R:a / R:b / a:x", {"separator": ":"}, {"parent-child": "R a<R b<R x<a"}),
        ("A a / A b / B c / B d", {}, {"parent-child": "A B a<A b<A c<B d<B"}),
        ("broad,narrow / R,a / R,b / a,x", {}, {"parent-child": "R a<R b<R x<a"}),
        (
            "code,name / 1,a / 1.1,b / 1.10,c",
            {},
            {"dotted-codes": "1 1.1<1 1.10<1", "prefix-codes": "1 1.1<1 1.10<1.1"},
        ),
        ("id,name / 1,a / 10,b / 11,c", {}, {"prefix-codes": "1 10<1 11<1"}),
        ("code,name / A,a / 01,b / 011,c / B,d / 05,e", {}, {"prefix-codes": "A 01<A 011<01 B 05<B"}),
        (
            "code,name / A00-B99,a / A00-A09,b / A01,c / A011,d / B20,e",
            {},
            {"prefix-codes": "A00-B99 A00-A09<A00-B99 A01<A00-A09 A011<A01 B20<A00-B99"},
        ),
        ("1,Tools, / 2,Saws,1 / 3,Drills,1 / 4,Plants,", {}, {"child-parent": "1 2<1 3<1 4"}),
        ("Nr,Titel,Oben / 1,Tools, / 2,Saws,1 / 3,Drills,1", {}, {"child-parent": "1 2<1 3<1"}),
        ("R,label / R,b / label,x", {}, {"parent-child": "R label<R b<R x<label"}),
        ("7,A,, / 8,A,b, / 9,A,b,c / 6,D,,", {}, {"levels": "7 8<7 9<8 6"}),
        (
            "code,name,up / 10,a, / 101,b,20 / 20,c, / 201,d,20",
            {},
            {"child-parent": "10 101<20 20 201<20", "prefix-codes": "10 101<10 20 201<20"},
        ),
        (
            '{"id": "R", "children": [{"id": "a", "parent": "R"}, {"id": "b", "parent": "a"}]}',
            {"name": "a.json"},
            {"nested": "R a<R b<R", "edges": "R a<R b<a"},
        ),
        ("l1,l2 / T,a / T,b / ,c", {}, {"outline": "T a<T b<T c<T"}),
        (
            "id,parent,name,l1,l2 / 1,,A,A, / 2,,B,B, / 3,1,x,B,x",
            {},
            {"edges": "1 2 3<1", "levels": "1 2 3<2"},
        ),
    ],
)
def test_a_file_in_doubt_is_refused_with_options_that_read_it(read, text, layout, readings):
    with pytest.raises(InputError) as refusal:
        read(text, **layout)
    assert set(readings) <= set(offered(refusal.value))
    for form, expected in readings.items():
        assert read(text, form=form, **layout) == edges(expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "R a / R b / a x / b x / a y / a z", '"x" is under "a", "b".*--several-parents first'),
        ("a.csv", "code,name / A,a / B,b / 01,c / 011,d", 'no code starts with "A"'),
        ("a.csv", "l1,l2,l3 / A,, / ,,c", "skips a level"),
        ("names.dmp", "1\t|\tall\t|", r"line 1\).*nodes.dmp is the taxonomy"),
        ("a.json", '{"A": {}, / "B": }', "not JSON.*line 2"),
        ("a.json", '{"A": ["a"], "A": ["b"]}', 'the key "A" twice'),
        ("a.json", '{"k": "R", "children": [{"k": "a"}]}', 'only "k".*--node-col'),
        ("a.json", '{"id": "R", "children": [{"size": 1}]}', 'a child of "R" has no id'),
        ("a.json", '[{"part": "A", "groups": [{"group": "a"}]}, {"part": "B"}]', 'form nested .*"a" is under "A"'),
        ("a.json", '{"links": [{"source": 1, "target": 2}, {"source": 1, "target": 3}]}', "form parent-child"),
        ("a.json", '{"name": "R", "attributes": [{"name": "colour"}]}', "--taxonomy-form nested"),
        ("a.json", '{"a":' * 202 + "{}" + "}" * 202, "over the limit of 200 levels"),
        ("a.json", "[" * 100_000, "over the limit of 200 levels"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


LEVELS = "Food,Fruit,Apples / Food,Fruit,Other / Food,Dairy,Other / Home,Garden,"
BY_LEVELS = {"Food": None, "Food > Fruit": "Food", "Food > Dairy": "Food", "Home": None, "Home > Garden": "Home"}
BY_LEVELS |= {"Food > Fruit > Apples": "Food > Fruit", "Food > Fruit > Other": "Food > Fruit"}
BY_LEVELS |= {"Food > Dairy > Other": "Food > Dairy"}


@pytest.mark.parametrize("header", ["Department,Category,Subcategory / ", ""])
def test_levels_are_offered_and_pairs_that_would_drop_one_are_not(read, header):
    with pytest.raises(InputError) as refusal:
        read(header + LEVELS)
    assert offered(refusal.value) == ["levels"]
    assert read(header + LEVELS, form="levels") == BY_LEVELS
    with pytest.raises(InputError, match=r'"Home, , Pans" skips a level.*--level-cols'):
        read(f"{header}{LEVELS} / Home,,Pans", form="levels")


@pytest.mark.parametrize(
    ("text", "forms", "warns"),
    [
        ("Department,Category,Note / A,a,x / A,b,y / B,c,z / B,d,w", ["levels", "parent-child"], True),
        ("R,a / R,b / a,x / Q,z", ["parent-child"], False),
    ],
)
def test_pairs_say_what_they_leave_out_and_edges_are_no_levels(read, text, forms, warns):
    with pytest.raises(InputError) as refusal:
        read(text)
    assert offered(refusal.value) == forms
    assert ("the other columns are left out" in str(refusal.value)) == warns


@pytest.mark.parametrize("form", [None, "levels"])
def test_a_first_row_that_may_be_a_header_never_becomes_a_path(read, form):
    text = f"Aisle,Shelf,Kind of item / {LEVELS}"
    with pytest.raises(InputError, match="add --level-cols 'Aisle,Shelf,Kind of item' ") as refusal:
        read(text, form=form)
    assert offered(refusal.value) == []
    assert read(text, level_cols=["Aisle", "Shelf", "Kind of item"]) == BY_LEVELS


@pytest.mark.parametrize("gap", [" ", "    ", "\t"])
def test_lines_of_labelled_fields_are_offered_no_reading(read, gap):
    rows = [("None", "Root", "No Description"), ("Root", "CCAT", "CORPORATE"), ("CCAT", "C11", "STRATEGY/PLANS")]
    lines = [gap.join(["parent:", up, "child:", node, "child-description:", text]) for up, node, text in rows]
    with pytest.raises(InputError, match="Cannot tell how") as refusal:
        read("\n".join(lines), "a.txt")
    assert offered(refusal.value) == []


@pytest.mark.parametrize("top", ["Food", "Food and drink"])
def test_paths_with_another_separator_are_told_its_option(read, top):
    text = f"{top}/Fruit/Apples / {top}/Dairy"
    with pytest.raises(InputError, match='give the "/" as --separator'):
        read(text, "a.txt")
    assert read(text, "a.txt", separator="/")[f"{top}/Fruit/Apples"] == f"{top}/Fruit"


def test_a_number_that_starts_a_name_is_not_taken_for_an_id(read):
    assert read("24 Vans > a / 24 Vans > b") == {"24 Vans": None, "24 Vans > a": "24 Vans", "24 Vans > b": "24 Vans"}
    with pytest.raises(InputError) as refusal:
        read("Q1 Sales > a / Q2 Sales > b")
    assert offered(refusal.value) == ["id-paths", "paths"]


def test_an_offered_column_is_one_word_to_a_shell(read):
    with pytest.raises(InputError) as refusal:
        read("it's $(x),other / 01,10 / 011,101 / 02,20 / 021,201")
    offer = re.search(r"--taxonomy-form .*?(?= \(a code)", str(refusal.value))[0]
    assert shlex.split(offer) == ["--taxonomy-form", "prefix-codes", "--node-col", "it's $(x)"]


@pytest.mark.parametrize(
    ("limit", "name", "text"),
    [("read.MAX_LINES", "a.txt", "R a / R b / a x / a y"), ("forms.nested.MAX_CHARACTERS", "a.json", '{"A": ["a"]}')],
)
def test_a_file_past_the_limit_is_refused(read, monkeypatch, limit, name, text):
    monkeypatch.setattr(f"llp_spark.readers.taxonomies.{limit}", 2)
    with pytest.raises(InputError, match="over the limit of 2 "):
        read(text, name)


def test_json_may_be_nested_to_the_limit(read):
    text = "".join(f'{{"id": {depth}, "children": [' for depth in range(200)) + "]}" * 200
    assert read(text, "a.json") == {str(depth): str(depth - 1) if depth else None for depth in range(200)}


def test_an_outline_needs_rows_that_have_an_order():
    cells = {"level 1": ["T", None], "level 2": [None, "a"]}
    assert parents(read_tree(None, pd.DataFrame(cells), TaxonomyLayout())) == edges("T a<T")
    with pytest.raises(InputError, match="--taxonomy-form outline"):
        read_tree(None, pa.table(cells), TaxonomyLayout())


def test_reading_a_file_imports_no_pyspark(tmp_path):
    (tmp_path / "a.csv").write_text("node,parent\na,R\n")
    program = (
        "import sys, llp_spark.readers.taxonomies.weights;"
        "from llp_spark.readers.taxonomies import label_map, layout, read;"
        "read.read_tree(None, sys.argv[1], layout.TaxonomyLayout()); sys.exit('pyspark' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "a.csv"], check=False).returncode == 0
