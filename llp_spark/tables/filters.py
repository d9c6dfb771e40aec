"""Users' SQL conditions, and the rows that they leave out."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from llp_spark.tables.failures import spark_errors
from llp_spark.tables.names import column

SQL_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


@dataclass(frozen=True)
class Filter:
    """A user's SQL `condition`, and the `whole` of the rows before it was applied."""

    whole: DataFrame
    condition: str

    def left_out(self, keys: Sequence[str]) -> DataFrame | None:
        """The rows that it removes; None if it goes by the columns `keys` alone, and so cannot part rows of one key."""
        key_columns = self.whole.select(*(column(self.whole, name)[0] for name in keys))
        if reads_only(key_columns, self.condition):
            return None
        return not_meeting(self.whole, self.condition)


_FILTERS = WeakKeyDictionary[DataFrame, Filter]()


def filter_of(frame: DataFrame) -> Filter | None:
    """The filter that made this very DataFrame, if `filtered` applied it. One further upstream cannot be seen."""
    return _FILTERS.get(frame)


def filtered(frame: DataFrame, condition: str, problem: str) -> DataFrame:
    """The rows that meet a user's SQL, which is checked now."""
    with spark_errors(problem):
        rows = frame.where(condition)
        _ = rows.select("*").schema  # on Connect, a filter alone takes over its input's schema unchecked
    _FILTERS[rows] = Filter(frame, condition)
    return rows


def not_meeting(frame: DataFrame, condition: str) -> DataFrame:
    """The rows for which the condition is false or null."""
    return frame.where(~F.expr(condition).eqNullSafe(True))


def reads_only(frame: DataFrame, condition: str) -> bool:
    """Whether the condition depends on nothing but the frame's columns. Spark refuses to count by a random one."""
    try:
        _ = frame.select(F.count_if(F.expr(condition))).schema
    except AnalysisException:
        return False
    return True
