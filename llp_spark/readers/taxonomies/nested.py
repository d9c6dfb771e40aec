"""JSON: records that hold their children, names inside names, or flat records."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import fold
from llp_spark.readers.layout import option
from llp_spark.readers.sheet import Sheet, sheet_of_arrow
from llp_spark.readers.taxonomies.grid import CellGrid
from llp_spark.readers.taxonomies.layout import NAMES, NODES, PARENTS, TaxonomyLayout
from llp_spark.readers.taxonomies.outlines import tree_of_names
from llp_spark.readers.taxonomies.readings import TreeReading, attempt
from llp_spark.taxonomy.edges import tree_of_edges
from llp_spark.taxonomy.paths import MAX_LEVELS
from llp_spark.taxonomy.tree import Tree

MAX_CHARACTERS = 200_000_000  # the objects take up to twenty times the memory of their text
_CHILDREN = {fold("children"), fold("child ids")}
_LINK_ENDS = ("source", "target")  # of a graph as networkx and D3 write it
_MOST_FIELDS = 50  # of a table of records; rarer ones are not looked at

Record = dict[str, Any]
_fold = lru_cache(maxsize=1024)(fold)  # records repeat their keys


@dataclass(frozen=True)
class _Entry:
    """A node where the file lists it. above: the position of the entry that holds it; key: the field it is held in."""

    node: str | None
    name: str
    above: int | None
    key: str | None = None


def read_json(text: str, source: str, layout: TaxonomyLayout) -> tuple[list[TreeReading], Sheet | CellGrid | None]:
    """The readings of the nesting, and the table that the file also is, if it is one."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source} is over the limit of {MAX_CHARACTERS:,} characters for JSON. Give an edge list.")
    try:
        return _read(_parse(text, source), source, layout)
    except RecursionError:
        raise _too_deep(source) from None


def _read(document: Any, source: str, layout: TaxonomyLayout) -> tuple[list[TreeReading], Sheet | CellGrid | None]:
    id_fields = [layout.node_col] if layout.node_col else NODES
    parent_fields = [layout.parent_col] if layout.parent_col else PARENTS
    records = list(_records(document, id_fields))
    if with_parents := list(_with_parents([document], id_fields, parent_fields)):
        nests = any(_fold(field) in _CHILDREN for record in records for field in record)
        readings = _nested_readings(records, id_fields, source, layout) if nests else []
        return readings, _sheet(with_parents, source)
    if links := [item for item in _listed_objects(document) if all(_field(item, [end]) for end in _LINK_ENDS)]:
        return [], CellGrid(source, [[_field(link, [end]) or "" for link in links] for end in _LINK_ENDS], _LINK_ENDS)
    if records:
        readings = _nested_readings(records, id_fields, source, layout)
        return readings, None if readings and readings[0].sure else _sheet(records, source)
    readings = attempt(layout, "nested", lambda: _tree(_name_entries(document, source), source, layout))
    if readings and readings[0].fault and (first_fields := _first_fields(document)):
        entries = _record_entries(list(_records(document, first_fields)), first_fields, source)
        if any(entry.key for entry in entries):
            readings += attempt(layout, "nested", partial(_tree, entries, source, layout), sure=False)
    return readings, _keyed_rows(document, source)


def _nested_readings(
    records: Sequence[Record], id_fields: Sequence[str], source: str, layout: TaxonomyLayout
) -> list[TreeReading]:
    """Sure where records are held in the field "children", or in one field that comes again at the next level."""
    entries = _record_entries(records, id_fields, source)
    keys = {entry.key for entry in entries} - {None}
    recurring = {entry.key for entry in entries if entry.above and entries[entry.above].key == entry.key}
    sure = keys <= _CHILDREN or (len(keys) == 1 and keys == recurring)
    return attempt(layout, "nested", partial(_tree, entries, source, layout), sure) if keys else []


def _listed_objects(value: Any) -> Iterator[Record]:
    """Every object that is an item of a list, outer ones first."""
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(value, list) and isinstance(item, dict):
            yield item
        if isinstance(item, dict | list):
            yield from _listed_objects(item)


def _first_fields(document: Any) -> list[str]:
    """What the objects start with, inner ones first. It may be their id under a name that we do not know."""
    starts = (next(iter(item.items())) for item in _listed_objects(document) if item)
    return list(dict.fromkeys(key for key, value in starts if isinstance(value, str)))[::-1]


def _keyed_rows(document: Any, source: str) -> CellGrid | None:
    """An object as a table of its keys, which may be codes, and of its values where they are all text."""
    if not isinstance(document, dict) or not document:
        return None
    if all(isinstance(value, str | None) for value in document.values()):
        return CellGrid(source, [list(document), [value or "" for value in document.values()]])
    return CellGrid(source, [list(document)], ["id"])


def _parse(text: str, source: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> Record:
        if len(record := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f'In {source}, an object has the key "{key[:200]}" twice. Keep one.')
        return record

    # Numbers stay as they are written: the code 1.10 is not 1.1.
    decode = json.JSONDecoder(object_pairs_hook=unique, parse_int=str, parse_float=str).decode
    one_a_line = source.lower().removesuffix(".gz").endswith(".jsonl")
    try:
        return [decode(line) for line in text.split("\n") if line.strip()] if one_a_line else decode(text)
    except json.JSONDecodeError as error:
        place = f'in "{error.doc[:80]}"' if one_a_line else f"line {error.lineno}, column {error.colno}"
        raise InputError(f"{source} is not JSON: {error.msg} ({place}). Correct it there.") from None


def _field(record: Record, names: Sequence[str]) -> str | None:
    """The text of the first of these fields that the record has."""
    texts = {_fold(key): value.strip() for key, value in record.items() if isinstance(value, str)}
    return next((texts[name] for name in map(_fold, names) if texts.get(name)), None)


def _records(value: Any, id_fields: Sequence[str]) -> Iterator[Record]:
    """The outermost objects that have an id or a name. One with no id takes the key that it is filed under."""
    if isinstance(value, list):
        for item in value:
            yield from _records(item, id_fields)
    elif isinstance(value, dict) and _field(value, [*id_fields, *NAMES]):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            is_filed = isinstance(item, dict) and _field(item, NAMES) and not _field(item, id_fields)
            yield from _records({id_fields[0]: key, **item} if is_filed else item, id_fields)


def _with_parents(value: Any, id_fields: Sequence[str], parent_fields: Sequence[str]) -> Iterator[Record]:
    """The objects that name their parent, wherever they are, and the others in their lists."""
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    objects = [item for item in items if isinstance(item, dict)]
    if any(_field(item, parent_fields) for item in objects):
        filed = isinstance(value, dict) and not any(_field(item, id_fields) for item in objects)
        yield from ({"id": key, **item} for key, item in value.items() if isinstance(item, dict)) if filed else objects
    for item in items:
        if isinstance(item, dict | list):
            yield from _with_parents(item, id_fields, parent_fields)


def _sheet(records: Sequence[Record], source: str) -> Sheet:
    fields = Counter(key for record in records for key, value in record.items() if isinstance(value, str))
    columns = {
        key: pa.array([cell if isinstance(cell := record.get(key), str) else None for record in records], pa.string())
        for key, _ in fields.most_common(_MOST_FIELDS)
    }
    return sheet_of_arrow(pa.table(columns), source)


def _record_entries(records: Sequence[Record], id_fields: Sequence[str], source: str) -> list[_Entry]:
    """Children are in the field "children" or, where a record has none, in any field that holds records."""
    entries: list[_Entry] = []

    def add(record: Record, above: int | None, key: str | None, depth: int) -> None:
        if depth > MAX_LEVELS:
            raise _too_deep(source)
        node, at = _field(record, id_fields), len(entries)
        entries.append(_Entry(node, _field(record, NAMES) or node or "", above, key))
        held = {_fold(field): value for field, value in record.items() if isinstance(value, dict | list)}
        for field in sorted(_CHILDREN & set(held)) or ([] if named_children else held):
            children = list(_records(held[field], id_fields))
            if field in _CHILDREN and isinstance(held[field], list):
                ids = [child for child in held[field] if isinstance(child, str)]
                if len(ids) + len(children) < len(held[field]):
                    raise InputError(f'In {source}, a child of "{entries[at].name}" has no id or name. Give it one.')
                entries.extend(_Entry(child, child, at, field) for child in ids)
            for child in children:
                add(child, at, field, depth + 1)

    named_children = any(_fold(field) in _CHILDREN for record in records for field in record)
    for record in records:
        add(record, None, None, 1)
    return entries


def _name_entries(document: Any, source: str) -> list[_Entry]:
    """Every key, and every text in a list, is a node. A text or number after a key is only a remark on it."""
    entries: list[_Entry] = []
    remarked: Counter[str] = Counter()

    def add(value: Any, above: int | None, depth: int) -> None:
        if depth > MAX_LEVELS and value:
            raise _too_deep(source)
        for item in value if isinstance(value, list) else [value] if isinstance(value, dict) else []:
            if isinstance(item, str):
                entries.append(_Entry(None, item.strip(), above))
            elif not isinstance(item, dict):
                raise InputError(f"{source} has a list that holds neither names nor objects. Save it as CSV.")
            for name, inside in item.items() if isinstance(item, dict) else ():
                entries.append(_Entry(None, name.strip(), above))
                remarked[name] += isinstance(inside, str)
                add(inside, len(entries) - 1, depth + 1)

    add(document, None, 1)
    if fields := [name for name, count in remarked.items() if count > 1]:
        raise InputError(
            f'The objects in {source} have no "id" or "name", only {quote_some(fields)}. Say which names a node with '
            f"{option('node-col')}."
        )
    if all(entry.above is None for entry in entries):
        raise InputError(f"Nothing in {source} holds anything else. Nest each node's children in it.")
    tops = {entry.name for entry in entries if entry.above is None}
    pairs = [(entry.name, entries[entry.above]) for entry in entries if entry.above is not None]
    if all(up.above is None for _, up in pairs) and any(name in tops and name != up.name for name, up in pairs):
        return [_Entry(entry.name, entry.name, entry.above) for entry in entries]  # each parent lists its children
    return entries


def _tree(entries: Sequence[_Entry], source: str, layout: TaxonomyLayout) -> Tree:
    if not all(entry.node for entry in entries):
        paths: list[list[str]] = []
        for entry in entries:
            paths.append([entry.name] if entry.above is None else [*paths[entry.above], entry.name])
        ids = [entry.node for entry in entries]
        return tree_of_names(paths, source, layout.separator, ids if any(ids) else None)
    # A record at the top that another lists as its child is only described there.
    held = {entry.node for entry in entries if entry.above is not None}
    names = {entry.node: entry.name for entry in entries if entry.name != entry.node}
    placed = [entry for entry in entries if entry.above is not None or entry.node not in held]
    return tree_of_edges(
        [str(entry.node) for entry in placed],
        [None if entry.above is None else entries[entry.above].node for entry in placed],
        [names.get(entry.node, entry.name) for entry in placed],
        source,
        layout.several_parents,
    )


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested over the limit of {MAX_LEVELS} levels. Give an edge list.")
