"""The ways in which a source could be a tree, and the rule that picks one or asks."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llp_spark.errors import InputError
from llp_spark.readers.layout import option
from llp_spark.readers.taxonomies.forms import FORMS
from llp_spark.readers.taxonomies.layout import TaxonomyLayout
from llp_spark.taxonomy.overview import describe
from llp_spark.taxonomy.tree import Tree

USUAL_FORMS = (
    'A taxonomy has the columns "node" and "parent", a column "path", or the columns "level 1", "level 2", …; or it '
    f'is a list of paths like "A > B". For paths like "A/B/C", give the "/" as {option("separator")}. Name other '
    f"columns with {option('node-col')} and {option('parent-col')} or with {option('level-cols')}. For other forms "
    f"see {option('taxonomy-form')} in docs/taxonomy-files.md."
)
_IN_PYTHON = "in Python, taxonomyForm of Taxonomy.read"
_ELSE = "If none is, name the columns with --node-col and --parent-col, or with --level-cols."


@dataclass(frozen=True)
class TreeReading:
    """One way to read a source, with the tree that it makes or else its fault.

    sure: the source's own structure, or a column name that the docs define, bears it out. Otherwise it is only offered.
    column: the --node-col that tells it from another reading of the same form.
    partial: it leaves out columns, which may be further levels.
    """

    form: str
    tree: Tree | None
    fault: str = ""
    sure: bool = True
    column: str | None = None
    partial: bool = False


def attempt(
    layout: TaxonomyLayout, form: str, build: Callable[[], Tree], sure: bool = True, column: str | None = None
) -> list[TreeReading]:
    """The reading that `build` gives; none if the user named another form."""
    if not layout.allows(form):
        return []
    try:
        return [TreeReading(form, build(), sure=sure, column=column)]
    except InputError as error:
        return [TreeReading(form, None, str(error), sure, column)]


def choose(readings: Sequence[TreeReading], source: str, layout: TaxonomyLayout, header: str = "") -> Tree:
    """The one tree that is sure or that the user named. Otherwise an error that gives the options to paste."""
    made = [(reading, reading.tree) for reading in readings if reading.tree is not None]
    trees = [tree for reading, tree in made if reading.sure] or [tree for _, tree in made if layout.form]
    if trees and all(same_tree(trees[0], other) for other in trees[1:]):
        return trees[0]
    faults = [reading.fault for reading in readings if reading.fault and (reading.sure or layout.form or not made)]
    if made:
        cause = faults[0] if faults else f"{source} does not settle how it is to be read."
        offers = [f"\n  {_offer(reading, tree, [other for _, other in made])}" for reading, tree in made]
        listed = "".join(dict.fromkeys(offers))
        raise InputError(f"{cause} If a reading below is right, add its option ({_IN_PYTHON}):{listed}\n{_ELSE}")
    if faults:
        raise InputError(faults[0])
    if layout.form:
        raise InputError(
            f'{source} does not have the form "{layout.form}": {FORMS[layout.form]}.{header} {USUAL_FORMS}'
        )
    raise InputError(f"Cannot tell how {source} describes a tree.{header} {USUAL_FORMS}")


def same_tree(one: Tree, other: Tree) -> bool:
    """What the root is called aside: one reading may know it as "0" where another has to add it."""
    own_names = {one.nodes[0]: other.nodes[0]}
    return {node: own_names.get(up, up) for node, up in _parent_of(one).items()} == _parent_of(other)


def _parent_of(tree: Tree) -> dict[str, str]:
    return {node: tree.nodes[up] for node, up in zip(tree.nodes[1:], tree.parents[1:].tolist(), strict=True)}


def _offer(reading: TreeReading, tree: Tree, rivals: Sequence[Tree]) -> str:
    """The option, what it gives, and a node whose place tells it from the other readings."""
    column = f" --node-col {shlex.quote(reading.column)}" if reading.column else ""
    own = _parent_of(tree)
    others = [_parent_of(rival) for rival in rivals if rival is not tree]
    disputed = [node for other in others for node, parent in own.items() if other.get(node, parent) != parent]
    node = min(disputed, default=tree.nodes[tree.depths.argmax()])
    example = f'; "{node[:200]}" is under "{own[node][:200]}"' if node in own else ""
    meaning = FORMS[reading.form] + ", and the other columns are left out" * reading.partial
    return f"--taxonomy-form {reading.form}{column} ({meaning}): {describe(tree)}{example}."
