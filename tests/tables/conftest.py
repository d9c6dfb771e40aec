import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql.types import StringType, StructField

from llp_spark.tables.layout import ProportionsLayout
from llp_spark.tables.proportions import read_proportions


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Match a table (text with "/" between lines, or any other source) to the bags a, b, … with these rows."""
    path = tmp_path_factory.mktemp("totals") / "totals.csv"

    def read(source, rows=(10, 10), **layout):
        if isinstance(source, str):
            path.write_text(source.replace(" / ", "\n"), encoding="utf-8", newline="")
            source = path
        reported = read_proportions(None, source, [StructField("bag", StringType())], ProportionsLayout(**layout))
        totals = reported.match(pa.array(list("abcdefgh"[: len(rows)])), np.array(rows))
        assert totals.classes == reported.classes
        return totals

    return read
