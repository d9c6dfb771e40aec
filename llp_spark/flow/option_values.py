"""What users give for an option, as the plain value that it stands for. A value of the wrong kind is a TypeError."""

import os
from numbers import Real
from typing import Any

import numpy as np

from llp_spark.flow.names import as_list


def to_name(value: Any) -> str:
    """Classes, and so pandas' columns, are often numbers."""
    if not isinstance(value, str | Real):
        raise TypeError(f"Give one name, not {value!r}")
    return str(value)


def to_names(value: Any) -> list[str]:
    """A set is refused because it has no order, which most lists of names need."""
    names = as_list(value)
    if isinstance(value, set | frozenset) or not all(isinstance(name, str | Real) for name in names):
        raise TypeError(f"Give a name or a list of names, not {value!r}")
    return [str(name) for name in names]


def to_number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"Give a number, not {value!r}")
    return float(value)


def to_whole(value: Any) -> int:
    if not to_number(value).is_integer():
        raise TypeError(f"Give a whole number, not {value!r}")
    return int(value)


def to_flag(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"Give True or False, not {value!r}")
    return bool(value)


def to_source(value: Any) -> Any:
    """A path becomes text. A table that is given as an object stays as it is."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def to_bag_names(value: Any) -> list[Any]:
    """One name or several, as text. A name with several parts becomes a list."""
    return [list(map(str, name)) if isinstance(name, tuple | list) else str(name) for name in as_list(value)]


def to_shares(value: Any) -> Any:
    """{class: share}, a list of shares, or one rate, in Python's own types."""
    if hasattr(value, "items"):
        return {str(name): np.asarray(share).tolist() for name, share in value.items()}
    return np.asarray(value).tolist()
