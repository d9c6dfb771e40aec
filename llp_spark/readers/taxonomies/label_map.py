"""A user's table of old and new nodes."""

import os
from collections.abc import Mapping
from typing import Any

from llp_spark.errors import InputError, quote_some
from llp_spark.readers.cells import text_of
from llp_spark.readers.cluster import Cluster
from llp_spark.readers.files import read_text
from llp_spark.readers.sheet import Sheet, read_sheet
from llp_spark.readers.taxonomies.formats import dump_columns
from llp_spark.readers.taxonomies.read import suffix_of

_KINDS = ("", " node", " id", " code", " label", " path", " name")
_OLD = [word + kind for kind in _KINDS for word in ("old", "from")]
_NEW = [word + kind for kind in _KINDS for word in ("new", "to")]


def read_label_map(cluster: Cluster | None, source: Any, encoding: str = "utf-8") -> list[tuple[str, str]]:
    """The pairs of old and new in a table, a dict, or NCBI's merged.dmp."""
    if suffix_of(source) == "dmp":
        location = os.fspath(source)
        return list(zip(*dump_columns(read_text(cluster, location, encoding), location), strict=True))
    if isinstance(source, Mapping):
        pairs = [((text_of(old) or "").strip(), (text_of(new) or "").strip()) for old, new in source.items()]
    else:
        sheet = read_sheet(cluster, source, [*_OLD, *_NEW], encoding=encoding)
        old, new = (sheet.text(_column(sheet, names)).fill_null("").to_pylist() for names in (_OLD, _NEW))
        pairs = list(zip(old, new, strict=True))
    if retired := [old for old, new in pairs if old and not new]:
        raise InputError(
            f"The label map gives no new node for {quote_some(retired)}. Map a retired node to the one that takes its "
            "rows, such as its parent."
        )
    return [(old, new) for old, new in pairs if old]  # a row with no old node only announces a new one


def _column(sheet: Sheet, names: list[str]) -> int:
    found = sheet.find(*names)
    if found is None:
        raise InputError(
            f'A label map needs the columns "old" and "new". The header of {sheet.source} reads '
            f"{quote_some((name[:60] for name in sheet.names), limit=12)}. Add or rename them."
        )
    return found
