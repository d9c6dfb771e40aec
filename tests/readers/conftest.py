import numpy as np
import pyarrow as pa
import pytest

from llp_spark.readers.keys import KeyField
from llp_spark.readers.layout import ProportionsLayout
from llp_spark.readers.totals.read import Job, read_proportions


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Match a table (text with "/" between lines, or any other source) to the bags a, b, … with these rows."""
    path = tmp_path_factory.mktemp("totals") / "totals.csv"

    def read(source, rows=(10, 10), keys="abcdefgh", known=(), **layout):
        if isinstance(source, str):
            path.write_text(source.replace(" / ", "\n"), encoding="utf-8", newline="")
            source = path
        job = Job(lambda names: [name for name in names if name in known])
        reported = read_proportions(None, source, [KeyField("bag")], ProportionsLayout(**layout), job)
        return reported.match(pa.array(list(keys[: len(rows)])), np.array(rows))

    return read
