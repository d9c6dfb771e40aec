"""Users' rows as Arrow columns: from a pandas, Polars or Arrow table, or from records. Neither library is imported."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.flow.names import PICK_ONE, ColumnPath, find_path, require_path


class LocalTable:
    """A column is converted only when it is asked for, so the others may hold anything.

    names: the columns' names as text. cells_at: from a position among them, the cells in any form that Arrow reads.
    """

    def __init__(self, names: Sequence[Any], cells_at: Callable[[int], Any]) -> None:
        self._names = [str(name) for name in names]
        self._cells_at = cells_at
        self._converted: dict[ColumnPath, pa.Array] = {}

    @staticmethod
    def of(rows: Any) -> "LocalTable":
        if isinstance(rows, Mapping):
            return _of_records([rows])
        if isinstance(rows, list) and rows and all(isinstance(record, Mapping) for record in rows):
            return _of_records(rows)
        if isinstance(rows, pa.Table | pa.RecordBatch):
            return LocalTable(rows.schema.names, rows.column)
        if is_polars(rows):
            return LocalTable(rows.columns, lambda at: _arrow_of_polars(rows.to_series(at)))
        if is_pandas(rows):
            return _of_pandas(rows)
        library = type(rows).__module__.split(".")[0]
        remedy = " For Spark's, use the pyspark.ml classes, or convert it with toArrow()." * (library == "pyspark")
        raise InputError(
            f"The rows must be a pandas or Polars DataFrame, an Arrow table, or a dict for each record, not a "
            f"{library} {type(rows).__name__}.{remedy}"
        )

    def has(self, name: str) -> bool:
        return find_path(name, self._names_under) is not None

    def column(self, name: str, remedy: str = PICK_ONE) -> pa.Array:
        """The column or nested field called `name`, in one piece and of a plain type, with null in place of NaN."""
        return self._at(require_path(name, self._names_under, remedy))

    def _names_under(self, path: ColumnPath) -> Sequence[str]:
        if not path:
            return self._names
        kind = self._at(path).type
        return [field.name for field in kind] if pa.types.is_struct(kind) else []

    def _at(self, path: ColumnPath) -> pa.Array:
        if path not in self._converted:
            if len(path) == 1:
                cells = _as_arrow(self._names[path[0]], self._cells_at(path[0]))
            else:
                cells = pc.struct_field(self._at(path[:-1]), [path[-1]])
            self._converted[path] = _plain(cells)
        return self._converted[path]


def is_pandas(value: Any) -> bool:
    return hasattr(type(value), "iloc") and hasattr(type(value), "itertuples") and not hasattr(type(value), "to_spark")


def is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars.") and hasattr(value, "to_series")


def _arrow_of_polars(series: Any) -> Any:
    return series.to_list() if series.dtype.is_object() else series.to_arrow()


def _of_records(records: Sequence[Mapping[Any, Any]]) -> LocalTable:
    """A key that only some records have is an error, as it is in a record on its own."""
    names = list(dict.fromkeys(name for record in records for name in record))

    def cells_at(position: int) -> list[Any]:
        name = names[position]
        for number, record in enumerate(records):
            if name not in record:
                raise InputError(f'The record at position {number} has no "{name}". For a missing value, give None.')
        return [record[name] for record in records]

    return LocalTable(names, cells_at)


def _of_pandas(frame: Any) -> LocalTable:
    """The named levels of the index count as columns too."""
    columns = list(frame.columns)
    levels = [name for name in frame.index.names if name is not None and name not in columns]

    def cells_at(position: int) -> Any:
        if position < len(columns):
            return frame.iloc[:, position]
        return frame.index.get_level_values(levels[position - len(columns)])

    return LocalTable([*columns, *levels], cells_at)


def _as_arrow(name: str, cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        if any(hasattr(cell, "toArray") for cell in cells):  # MLlib's vectors, as toPandas leaves them
            return _as_arrow(name, [cell.toArray() if hasattr(cell, "toArray") else cell for cell in cells])
        raise InputError(
            f'Column "{name}" cannot be read as one type ({error}). Give all its cells the same plain type, such as '
            "numbers or text."
        ) from None


def _plain(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.string(), pa.string_view()):
        cells = cells.cast(pa.large_string())  # so that one array can hold over 2 GB of text
    if cells.type == pa.float16():
        cells = cells.cast(pa.float32())
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_floating(cells.type) and (is_nan := pc.is_nan(cells)).true_count:
        cells = pc.if_else(is_nan, None, cells)
    return cells
