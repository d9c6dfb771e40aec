import numpy as np
import pyarrow as pa
import pytest

from llp_spark.data.dataset import Dataset
from llp_spark.data.reducing import in_memory
from llp_spark.errors import InputError
from llp_spark.features.raw.columns import Feature
from llp_spark.features.raw.numerals import NumberForm
from llp_spark.features.raw.rows import Rows

FEATURES = [Feature("age", "number"), Feature("share", "string", form=NumberForm(unit="%"))]
SOUND = {"x0": [30.0, 40.0, 50.0], "x1": ["1%", "2%", "3%"], "bag": ["a", "a", "b"], "weight": [1.0, 0.0, 2.5]}


@pytest.mark.parametrize(
    ("change", "message", "rows"),
    [
        ({"x0": [np.inf, 40.0, -np.inf]}, 'Feature column "age" is infinite', "2 rows"),
        ({"x1": ["1%", "0.02", "3%"]}, 'Feature column "share" has another unit.* was made for', "1 row"),
        ({"weight": [None, -1.0, np.inf]}, "The weight is null, negative or not finite", "3 rows"),
    ],
)
def test_a_faulty_row_is_refused_with_or_without_a_survey(change, message, rows):
    batch = pa.record_batch(SOUND | change)
    one_row_each = pa.Table.from_batches([batch[at : at + 1] for at in range(3)])
    with pytest.raises(InputError, match=rf"{message} in {rows}\. .*--where"):
        Dataset(in_memory(one_row_each), FEATURES)
    with pytest.raises(InputError, match=rf"{message} in some rows\. .*--where"):
        Rows.read_checked(batch, FEATURES, widths=[])
