"""A user's table of old and new nodes."""

import os
from collections.abc import Mapping
from typing import Any

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import trimmed_text_of
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.files import read_text, suffix_of
from llp_spark.readers.sheet import Sheet, read_sheet
from llp_spark.readers.taxonomies.forms.fixed import dump_columns

_KINDS = ("", " node", " id", " code", " label", " path", " name")
_OLD = [word + kind for kind in _KINDS for word in ("old", "from")]
_NEW = [word + kind for kind in _KINDS for word in ("new", "to")]


def read_label_map(cluster: Cluster | None, source: Any, encoding: str = "utf-8") -> list[tuple[str, str]]:
    """The pairs of old and new in a table, a dict, or NCBI's merged.dmp."""
    if suffix_of(source) == "dmp":
        location = os.fspath(source)
        return list(zip(*dump_columns(read_text(cluster, location, encoding), location), strict=True))
    if isinstance(source, Mapping):
        pairs = [(trimmed_text_of(old), trimmed_text_of(new)) for old, new in source.items()]
    else:
        sheet = read_sheet(cluster, source, [*_OLD, *_NEW], encoding=encoding)
        pairs = list(zip(_cells(sheet, _OLD), _cells(sheet, _NEW), strict=True))
    if retired := [old for old, new in pairs if old and not new]:
        raise InputError(
            f"The label map gives no new node for {quote_some(retired)}. Map a retired node to the one that takes its "
            "rows, such as its parent."
        )
    return [(old, new) for old, new in pairs if old]  # a row with no old node only announces a new one


def _cells(sheet: Sheet, names: list[str]) -> list[str]:
    """The cells of the column that has one of these names."""
    column = sheet.find(*names)
    if column is None:
        raise InputError(
            f'A label map needs the columns "old" and "new", which {sheet.source} lacks. {sheet.describe_header()} '
            "Add or rename them."
        )
    return sheet.strings(column)
