"""What the readers ask of Spark, where there is one. They import none of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from llp_spark.readers.sheet import Sheet


class Cluster(Protocol):
    """Reaches remote storage and catalogs, and runs SQL. A reader that is given None has only the local disk."""

    def fetch(self, location: str) -> bytes:
        """The content of one file."""

    def open_table(self, location: str, encoding: str, text_cols: Sequence[str]) -> Any:
        """A catalog table or a folder, as a Spark DataFrame."""

    def collect(self, frame: Any, source: str, where: str | None, most_rows: int) -> "Sheet":
        """The rows of a Spark DataFrame that meet the SQL `where`. `source` names it in messages."""

    def filter(self, sheet: "Sheet", where: str) -> "Sheet":
        """The rows of a sheet that meet the SQL `where`."""
