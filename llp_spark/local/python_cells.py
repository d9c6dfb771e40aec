"""Cells that are Python objects, as in records and in pandas' object columns, to one Arrow column.

Arrow would force the first cell's type on the others, so that a time after a date lost its time of day.
"""

from datetime import date, datetime
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa


def is_python(cells: Any) -> bool:
    return isinstance(cells, list) or getattr(cells, "dtype", None) == np.dtype(object)


def is_missing(cell: Any) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and np.isnan(cell))


def as_arrow(cells: Any) -> pa.Array | pa.ChunkedArray:
    """A ValueError names two cells whose kinds differ."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if is_python(cells) and not set(map(type, cells)) <= {str, float, type(None)}:  # Arrow refuses to mix these
        cells = list(map(_plain_cell, cells))
        _check_one_kind(cells)
    return pa.array(cells, from_pandas=True)


def _plain_cell(cell: Any) -> Any:
    if isinstance(cell, np.datetime64):
        is_day = np.datetime_data(cell.dtype)[0] == "D"
        return (cell if is_day else cell.astype("datetime64[us]")).item()
    if hasattr(cell, "toArray"):  # one of MLlib's vectors, as toPandas leaves them
        return cell.toArray()
    return None if is_missing(cell) else cell


def _check_one_kind(cells: list[Any]) -> None:
    first_of_kind: dict[str, int] = {}
    for position, cell in enumerate(cells):
        if cell is not None:
            first_of_kind.setdefault(_kind(cell), position)
    if len(first_of_kind) > 1:
        raise ValueError(" and ".join(f"{kind} at position {at}" for kind, at in first_of_kind.items()))


def _kind(cell: Any) -> str:
    if isinstance(cell, str):
        return "text"
    if isinstance(cell, bool | np.bool_):
        return "true or false"
    if isinstance(cell, Number):
        return "a number"
    if isinstance(cell, datetime):
        return "a time without a zone" if cell.utcoffset() is None else "a time with a zone"
    return "a date" if isinstance(cell, date) else "another value"
