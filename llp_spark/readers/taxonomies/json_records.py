"""Finding the objects in a JSON document that stand for nodes, wherever they are."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.readers.cells import fold
from llp_spark.readers.files import suffix_of
from llp_spark.readers.parsers import parse_json
from llp_spark.readers.sheet import Sheet, sheet_of_arrow
from llp_spark.readers.taxonomies.layout import NAMES
from llp_spark.readers.taxonomies.readings import shown

_MOST_FIELDS = 50  # of a table of records; rarer ones are not looked at

Record = dict[str, Any]
fold_key = lru_cache(maxsize=1024)(fold)  # records repeat their keys


def parse_document(text: str, source: str) -> Any:
    """Unlike in a table of totals, numbers stay text, since the code 1.10 is not 1.1, and no key may come twice."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Record:
        record = dict(pairs)
        if len(record) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f'In {source}, an object has the key "{shown(key)}" twice. Keep one.')
        return record

    decoder = json.JSONDecoder(object_pairs_hook=without_repeats, parse_int=str, parse_float=str)
    return parse_json(text, source, suffix_of(source) == "jsonl", decoder.decode)


def text_field(record: Record, names: Sequence[str]) -> str | None:
    """The text of the first of these fields that the record has."""
    texts = {fold_key(key): value.strip() for key, value in record.items() if isinstance(value, str)}
    return next((texts[name] for name in map(fold_key, names) if texts.get(name)), None)


def outermost_records(value: Any, id_fields: Sequence[str]) -> Iterator[Record]:
    """The outermost objects that have an id or a name. One with no id takes the key that it is filed under."""
    if isinstance(value, list):
        for item in value:
            yield from outermost_records(item, id_fields)
    elif isinstance(value, dict) and text_field(value, [*id_fields, *NAMES]):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            is_filed = isinstance(item, dict) and text_field(item, NAMES) and not text_field(item, id_fields)
            yield from outermost_records({id_fields[0]: key, **item} if is_filed else item, id_fields)


def records_with_parents(value: Any, id_fields: Sequence[str], parent_fields: Sequence[str]) -> Iterator[Record]:
    """The objects that name their parent, and the others beside them. With no ids, they go by their keys."""
    objects = [item for item in _contents(value) if isinstance(item, dict)]
    if any(text_field(item, parent_fields) for item in objects):
        if isinstance(value, dict) and not any(text_field(item, id_fields) for item in objects):
            objects = [{"id": key, **item} for key, item in value.items() if isinstance(item, dict)]
        yield from objects
    for item in _contents(value):
        if isinstance(item, dict | list):
            yield from records_with_parents(item, id_fields, parent_fields)


def listed_objects(value: Any) -> Iterator[Record]:
    """Every object that is an item of a list, outer ones first."""
    for item in _contents(value):
        if isinstance(value, list) and isinstance(item, dict):
            yield item
        if isinstance(item, dict | list):
            yield from listed_objects(item)


def first_fields(document: Any) -> list[str]:
    """What the objects start with, inner ones first. It may be their id under a name that we do not know."""
    starts = (next(iter(item.items())) for item in listed_objects(document) if item)
    outer_first = dict.fromkeys(key for key, value in starts if isinstance(value, str))
    return list(reversed(outer_first))


def sheet_of_records(records: Sequence[Record], source: str) -> Sheet:
    """The records' fields of text, as a table."""
    times_used = Counter(key for record in records for key, value in record.items() if isinstance(value, str))
    columns = {}
    for key, _ in times_used.most_common(_MOST_FIELDS):
        values = (record.get(key) for record in records)
        columns[key] = pa.array([value if isinstance(value, str) else None for value in values], pa.string())
    return sheet_of_arrow(pa.table(columns), source)


def _contents(value: Any) -> Iterable[Any]:
    """The values of an object, or the items of a list."""
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
