"""Proportions held by their keys, in a dict or a pandas index, laid out as the table that they stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from llp_spark.errors import InputError
from llp_spark.readers.cells import column_of
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.sheet import Sheet, make_sheet

_SHAPES = "Give {bag: rate}, {bag: {class: value}} or {bag: [value, ...]}, the same way for every bag."


def as_table(source: Any, bag_names: Sequence[str], layout: ProportionsLayout) -> tuple[Any, ProportionsLayout]:
    """What `read_sheet` can read, and the layout with whatever the source's shape settles."""
    if isinstance(source, Mapping):
        return _sheet_of_dict(source, bag_names, layout)
    if hasattr(type(source), "iloc") and list(source.index.names) == [None] * len(bag_names):
        # Numbers in the index of a DataFrame are more likely row numbers than bags.
        keyed = source.ndim == 1 or not (source.index.dtype.kind in "iu" or set(bag_names) & set(source.columns))
        return source.rename_axis(bag_names) if keyed else source, layout
    return source, layout


def _sheet_of_dict(
    source: Mapping[Any, Any], bag_names: Sequence[str], layout: ProportionsLayout
) -> tuple[Sheet, ProportionsLayout]:
    values = [dict(value.items()) if hasattr(value, "iloc") else value for value in source.values()]
    shapes = {_shape(value) for value in values}
    if len(shapes) != 1:
        raise InputError(f"The dict of proportions {'mixes shapes' if shapes else 'is empty'}. {_SHAPES}")
    if all(name in source for name in bag_names) and _shape(values[0]) not in (None, -1):  # {column: [cell, ...]}
        return make_sheet("the dict", list(map(str, source)), [column_of(list(cells)) for cells in values]), layout
    keys = [key if isinstance(key, tuple) else (key,) for key in source]
    for key in keys:
        if len(key) != len(bag_names):
            raise InputError(f"The dict's key {key} does not have one part for each bag column: {list(bag_names)}.")

    columns: dict[str, Sequence[object]]
    if isinstance(values[0], Mapping):
        keys = [key for key, value in zip(keys, values, strict=True) for _ in value]
        columns = {
            "class" if "label" in bag_names else "label": [label for value in values for label in value],
            "value": [number for value in values for number in value.values()],
        }
    elif (width := shapes.pop()) is not None:
        names = layout.class_cols or [str(at) for at in range(width)]
        if len(names) != width:
            raise InputError(f"The dict has {width} values for each bag, but {len(names)} classes are named.")
        columns = dict(zip(names, zip(*values, strict=True), strict=True))
        layout = replace(layout, class_cols=names)
    else:
        # 1.0 is typed as a rate, where 1 may be a count.
        rates = any(isinstance(value, float) for value in values) and all(value in (0, 1) for value in values)
        columns = {"rate" if rates and not layout.rest_label else "1": values}
    cells = [*([key[at] for key in keys] for at in range(len(bag_names))), *columns.values()]
    return make_sheet("the dict", [*bag_names, *columns], [column_of(column) for column in cells]), layout


def _shape(value: object) -> int | None:
    """-1 for a mapping, the length of a list, and None for a single value."""
    if isinstance(value, Mapping):
        return -1
    return len(value) if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim) else None  # type: ignore[arg-type]
