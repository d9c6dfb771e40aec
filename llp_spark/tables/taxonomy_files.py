"""Taxonomies in text files that are no table: lists of paths, OBO, and lines of a parent and its children."""

import io
import re

from llp_spark.errors import InputError
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import split_path, tree_of_paths
from llp_spark.taxonomy.tree import Tree


def tree_of_lines(lines: list[str], source: str, separator: str, may_have_title: bool) -> Tree | None:
    """One path a line, all or none of them after an id: `3237 - Animals > Live Animals`. None if this is a table.

    may_have_title: the first line is set apart. It is then a title, unless it is a path or other paths start with it.
    """
    lines = [line.rstrip(",;\t ") for line in lines if line.strip(",;\t ")]  # a spreadsheet's empty columns
    lines = [line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', line) else line for line in lines]
    if may_have_title and len(lines) > 1 and len(first := split_path(lines[0], separator)) == 1:
        name = re.split(r"\s[-–—]\s", first[0])[-1]
        lines = lines if any(name in line for line in lines[1:]) else lines[1:]
    numbered = [match for line in lines if (match := re.fullmatch(r"(\w*\d\w*)\s+[-–—]\s+(.+)", line))]
    has_ids = 2 * len(numbered) > len(lines)
    if has_ids and len(numbered) < len(lines):
        with_id = {match[0] for match in numbered}
        bare = next(line for line in lines if line not in with_id)
        raise InputError(f'In {source}, the line "{bare[:200]}" has no id. Add one or, for a remark, start it with #.')
    paths = [split_path(line, separator) for line in ([match[2] for match in numbered] if has_ids else lines)]
    tops = {path[0] for path in paths if len(path) > 1}
    if not tops or (not has_ids and paths[0][0] not in tops and re.search(r"[,;|\t]", lines[0])):
        return None
    return tree_of_paths(paths, separator, [match[1] for match in numbered] if has_ids else None, source)


def tree_of_families(lines: list[str], source: str, several_parents: str) -> Tree | None:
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
