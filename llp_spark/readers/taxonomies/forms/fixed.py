"""Formats that say what they are: a dict, NCBI's dumps, lines of a parent and its children, and OBO."""

import io
import re
from collections.abc import Mapping, Sequence

from llp_spark.errors import InputError
from llp_spark.readers.cells import trimmed_text_of
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.readers.taxonomies.readings import shown
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.tree import Tree

_DUMP_ROW = re.compile(r"^(\d+)[ \t]*\|[ \t]*(\d+)[ \t]*(?:\||$)", re.MULTILINE)
_OTHER_ROW = re.compile(rf"^(?!{_DUMP_ROW.pattern}|#|[ \t|]*$).+", re.MULTILINE)


def tree_of_dict(parent_of: Mapping, layout: TaxonomyLayout) -> Tree:
    nodes = list(map(trimmed_text_of, parent_of))
    has_collections = any(isinstance(parent, list | tuple | set | dict) for parent in parent_of.values())
    if not nodes or not all(nodes) or has_collections:
        raise InputError("The taxonomy's dict must map each node to its one parent, or to None at the top.")
    parents = [trimmed_text_of(parent) or None for parent in parent_of.values()]
    return tree_of_edges(nodes, parents, None, "the dict", layout.several_parents)


def tree_of_dump(text: str, source: str, layout: TaxonomyLayout) -> Tree:
    nodes, parents = dump_columns(text, source)
    return tree_of_edges(nodes, parents, None, source, layout.several_parents)


def dump_columns(text: str, source: str) -> tuple[list[str], list[str]]:
    """The two ids that start each line of NCBI's nodes.dmp (a node and its parent) or merged.dmp (old and new)."""
    rows = _DUMP_ROW.findall(text)
    other = _OTHER_ROW.search(text)
    if other or not rows:
        line = text.count("\n", 0, other.start() if other else 0) + 1
        raise InputError(
            f"A line does not start with two ids and a bar between them ({source}, line {line}). Of NCBI's files, "
            "nodes.dmp is the taxonomy and merged.dmp a label map."
        )
    return [first for first, _ in rows], [second for _, second in rows]


def tree_of_families(lines: Sequence[str], source: str, layout: TaxonomyLayout) -> Tree | None:
    """A parent and then its children on each line, with tabs between, as the RCV1, WOS and NYT benchmarks have it."""
    families = [[cell.strip() for cell in line.split("\t") if cell.strip()] for line in lines]
    children = [child for family in families for child in family[1:]]
    parents = [family[0] for family in families for _ in family[1:]]
    return tree_of_edges(children, parents, None, source, layout.several_parents) if children else None


def tree_of_obo(text: str, source: str, layout: TaxonomyLayout) -> Tree:
    """The terms that are not obsolete, joined by `is_a`."""
    try:
        import obonet
    except ImportError:
        raise InputError(f'Reading {source} needs the obo extra: pip install "llp-spark[obo]".') from None
    try:
        graph = obonet.read_obo(io.StringIO(text))
    except (ValueError, KeyError) as error:
        raise InputError(f"{source} is not an OBO file: {shown(str(error)).strip()}. Correct that line.") from None
    edges = [
        (term, parent, facts.get("name", term))
        for term, facts in graph.nodes(data=True)
        if facts  # a parent with no [Term] of its own has none
        for parent in facts.get("is_a", [None])
    ]
    if not edges:
        raise InputError(f"{source} has no [Term] with a name or a parent. Check that it is an OBO file.")
    terms, parents, names = zip(*edges, strict=True)
    return tree_of_edges(terms, parents, names, source, layout.several_parents)
