"""JSON: records that hold their children, names inside names, or flat records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.layout import option
from llp_spark.readers.sheet import Sheet
from llp_spark.readers.taxonomies.forms.names import tree_of_names
from llp_spark.readers.taxonomies.grid import CellGrid
from llp_spark.readers.taxonomies.json_records import (
    Record,
    first_fields,
    fold_key,
    listed_objects,
    outermost_records,
    parse_document,
    records_with_parents,
    sheet_of_records,
    text_field,
)
from llp_spark.readers.taxonomies.layout import NAMES, NODES, PARENTS, TaxonomyLayout
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import MAX_LEVELS
from llp_spark.taxonomy.tree import Tree

MAX_CHARACTERS = 200_000_000  # the objects take up to twenty times the memory of their text
_CHILDREN = {fold("children"), fold("child ids")}
_LINK_ENDS = ("source", "target")  # of a graph as networkx and D3 write it

Table = Sheet | CellGrid


@dataclass(frozen=True)
class _Entry:
    """A node where the file lists it.

    node: its id, if it has one.
    above: the position of the entry that holds it; None at the top.
    field: the field of that entry in which it is held.
    """

    node: str | None
    name: str
    above: int | None
    field: str | None = None


def json_readings(text: str, source: str, layout: TaxonomyLayout) -> tuple[list[TreeReading], Table | None]:
    """The readings of the nesting, and the table that the file also is, if it is one."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source} is over the limit of {MAX_CHARACTERS:,} characters for JSON. Give an edge list.")
    try:
        return _readings_of(parse_document(text, source), source, layout)
    except RecursionError:
        raise _too_deep(source) from None


def _readings_of(document: Any, source: str, layout: TaxonomyLayout) -> tuple[list[TreeReading], Table | None]:
    id_fields = [layout.node_col] if layout.node_col else NODES
    parent_fields = [layout.parent_col] if layout.parent_col else PARENTS
    records = list(outermost_records(document, id_fields))

    # Records that name their parents. They may also hold their children.
    if with_parents := list(records_with_parents([document], id_fields, parent_fields)):
        readings = _record_readings(records, id_fields, source, layout) if _name_children(records) else []
        return readings, sheet_of_records(with_parents, source)

    # The links of a graph.
    if links := [item for item in listed_objects(document) if all(text_field(item, [end]) for end in _LINK_ENDS)]:
        ends = [[text_field(link, [end]) or "" for link in links] for end in _LINK_ENDS]
        return [], CellGrid(source, ends, _LINK_ENDS)

    # Records that hold their children, or flat ones.
    if records:
        readings = _record_readings(records, id_fields, source, layout)
        is_settled = any(reading.sure for reading in readings)
        return readings, None if is_settled else sheet_of_records(records, source)

    # Names inside names.
    readings = attempt(layout, "nested", lambda: _tree(_name_entries(document, source), source, layout))
    if any(reading.fault for reading in readings):
        readings += _readings_by_first_field(document, source, layout)
    return readings, _keys_as_rows(document, source)


def _record_readings(
    records: Sequence[Record], id_fields: Sequence[str], source: str, layout: TaxonomyLayout
) -> list[TreeReading]:
    """Sure where records are held in the field "children", or in one field that comes again at the next level."""
    entries = _record_entries(records, id_fields, source)
    fields = {entry.field for entry in entries} - {None}
    if not fields:
        return []
    recurring = {entry.field for entry in entries if entry.above and entries[entry.above].field == entry.field}
    sure = fields <= _CHILDREN or (len(fields) == 1 and fields == recurring)
    return attempt(layout, "nested", partial(_tree, entries, source, layout), sure)


def _readings_by_first_field(document: Any, source: str, layout: TaxonomyLayout) -> list[TreeReading]:
    """For records whose id has a name that we do not know. That is a guess, so it is only offered."""
    id_fields = first_fields(document)
    if not id_fields:
        return []
    records = list(outermost_records(document, id_fields))
    return [replace(reading, sure=False) for reading in _record_readings(records, id_fields, source, layout)]


def _keys_as_rows(document: Any, source: str) -> CellGrid | None:
    """An object as a table of its keys, which may be codes, and of its values where they are all text."""
    if not isinstance(document, dict) or not document:
        return None
    if all(isinstance(value, str | None) for value in document.values()):
        return CellGrid(source, [list(document), [value or "" for value in document.values()]])
    return CellGrid(source, [list(document)], ["id"])


def _name_children(records: Sequence[Record]) -> bool:
    """Whether any record has a field called "children"."""
    return any(fold_key(field) in _CHILDREN for record in records for field in record)


def _record_entries(records: Sequence[Record], id_fields: Sequence[str], source: str) -> list[_Entry]:
    """Children are in the field "children". If no top record has one, they may be in any field that holds records."""
    entries: list[_Entry] = []
    any_field_may_hold = not _name_children(records)

    def add(record: Record, above: int | None, held_in: str | None, depth: int) -> None:
        if depth > MAX_LEVELS:
            raise _too_deep(source)
        node = text_field(record, id_fields)
        name = text_field(record, NAMES) or node or ""
        position = len(entries)
        entries.append(_Entry(node, name, above, held_in))

        held = {fold_key(field): value for field, value in record.items() if isinstance(value, dict | list)}
        fields = sorted(_CHILDREN.intersection(held))
        if not fields and any_field_may_hold:
            fields = list(held)
        for field in fields:
            children = list(outermost_records(held[field], id_fields))
            if field in _CHILDREN and isinstance(held[field], list):  # such a list may also hold bare ids
                ids = [child for child in held[field] if isinstance(child, str)]
                if len(ids) + len(children) < len(held[field]):
                    raise InputError(f'In {source}, a child of "{name}" has no id or name. Give it one.')
                entries.extend(_Entry(child, child, position, field) for child in ids)
            for child in children:
                add(child, position, field, depth + 1)

    for record in records:
        add(record, None, None, 1)
    return entries


def _name_entries(document: Any, source: str) -> list[_Entry]:
    """Every key, and every text in a list, is a node. A text or number after a key is only a remark on it."""
    entries: list[_Entry] = []
    times_remarked: Counter[str] = Counter()

    def add(value: Any, above: int | None, depth: int) -> None:
        if depth > MAX_LEVELS and value:
            raise _too_deep(source)
        if not isinstance(value, dict | list):
            return
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                entries.append(_Entry(None, item.strip(), above))
            elif isinstance(item, dict):
                for name, inside in item.items():
                    entries.append(_Entry(None, name.strip(), above))
                    times_remarked[name] += isinstance(inside, str)
                    add(inside, len(entries) - 1, depth + 1)
            else:
                raise InputError(f"{source} has a list that holds neither names nor objects. Save it as CSV.")

    add(document, None, 1)
    if fields := [name for name, times in times_remarked.items() if times > 1]:  # these are fields of records
        raise InputError(
            f'The objects in {source} have no "id" or "name", only {quote_some(fields)}. Say which names a node with '
            f"{option('node-col')}."
        )
    if all(entry.above is None for entry in entries):
        raise InputError(f"Nothing in {source} holds anything else. Nest each node's children in it.")
    if _are_lists_of_children(entries):
        return [replace(entry, node=entry.name) for entry in entries]
    return entries


def _are_lists_of_children(entries: Sequence[_Entry]) -> bool:
    """Whether the file is like {"A": ["B"], "B": ["C"]}: two levels deep, with a child that has a list of its own."""
    tops = {entry.name for entry in entries if entry.above is None}
    held = [(entry, entries[entry.above]) for entry in entries if entry.above is not None]
    is_two_deep = all(parent.above is None for _, parent in held)
    return is_two_deep and any(child.name in tops and child.name != parent.name for child, parent in held)


def _tree(entries: Sequence[_Entry], source: str, layout: TaxonomyLayout) -> Tree:
    build = _tree_by_ids if all(entry.node for entry in entries) else _tree_by_paths
    return build(entries, source, layout)


def _tree_by_paths(entries: Sequence[_Entry], source: str, layout: TaxonomyLayout) -> Tree:
    paths: list[list[str]] = []
    for entry in entries:
        paths.append([entry.name] if entry.above is None else [*paths[entry.above], entry.name])
    ids = [entry.node for entry in entries]
    return tree_of_names(paths, source, layout.separator, ids if any(ids) else None)


def _tree_by_ids(entries: Sequence[_Entry], source: str, layout: TaxonomyLayout) -> Tree:
    """A record at the top that another lists as its child is only described there."""
    held = {entry.node for entry in entries if entry.above is not None}
    placed = [entry for entry in entries if entry.above is not None or entry.node not in held]
    name_of = {entry.node: entry.name for entry in entries if entry.name != entry.node}
    nodes = [str(entry.node) for entry in placed]
    parents = [None if entry.above is None else entries[entry.above].node for entry in placed]
    names = [name_of.get(entry.node, entry.name) for entry in placed]
    return tree_of_edges(nodes, parents, names, source, layout.several_parents)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested over the limit of {MAX_LEVELS} levels. Give an edge list.")
