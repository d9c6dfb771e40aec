"""Formats that say what they are: OBO, NCBI's dumps, and lines of a parent and its children."""

import io
import re
from collections.abc import Sequence

from llp_spark.errors import InputError
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.tree import Tree

_DUMP_ROW = re.compile(r"^(\d+)[ \t]*\|[ \t]*(\d+)[ \t]*(?:\||$)", re.MULTILINE)
_OTHER_ROW = re.compile(rf"^(?!{_DUMP_ROW.pattern}|#|[ \t|]*$).+", re.MULTILINE)


def dump_columns(text: str, source: str) -> tuple[list[str], list[str]]:
    """The two ids that start each line of NCBI's nodes.dmp (a node and its parent) or merged.dmp (old and new)."""
    rows = _DUMP_ROW.findall(text)
    if (other := _OTHER_ROW.search(text)) or not rows:
        line = text.count("\n", 0, other.start() if other else 0) + 1
        raise InputError(
            f"A line does not start with two ids and a bar between them ({source}, line {line}). Of NCBI's files, "
            "nodes.dmp is the taxonomy and merged.dmp a label map."
        )
    return [first for first, _ in rows], [second for _, second in rows]


def tree_of_families(lines: Sequence[str], source: str, several_parents: str) -> Tree | None:
    """A parent and then its children on each line, with tabs between, as the RCV1, WOS and NYT benchmarks have it."""
    families = [[cell.strip() for cell in line.split("\t") if cell.strip()] for line in lines]
    children = [child for family in families for child in family[1:]]
    parents = [family[0] for family in families for _ in family[1:]]
    return tree_of_edges(children, parents, None, source, several_parents) if children else None


def tree_of_obo(text: str, source: str, several_parents: str) -> Tree:
    """The terms that are not obsolete, joined by `is_a`."""
    try:
        import obonet
    except ImportError:
        raise InputError(f'Reading {source} needs the obo extra: pip install "llp-spark[obo]".') from None
    try:
        graph = obonet.read_obo(io.StringIO(text))
    except (ValueError, KeyError) as error:
        raise InputError(f"{source} is not an OBO file: {str(error)[:300].strip()}. Correct that line.") from None
    edges = [
        (term, parent, facts.get("name", term))
        for term, facts in graph.nodes(data=True)
        if facts
        for parent in facts.get("is_a", [None])
    ]
    if not edges:
        raise InputError(f"{source} has no [Term] with a name or a parent. Check that it is an OBO file.")
    terms, parents, names = zip(*edges, strict=True)
    return tree_of_edges(terms, parents, names, source, several_parents)
