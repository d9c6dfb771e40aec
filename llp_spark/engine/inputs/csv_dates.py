"""A CSV column that a model knows as dates or times, in a spelling that Spark's cast does not read."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from llp_spark.engine.passes.scoring import score_column
from llp_spark.errors import InputError
from llp_spark.features.columns import ZONED_TIMES, Feature
from llp_spark.features.numerals import OFFSET, DateForm, says_more

_DAY_MILLISECONDS = 86_400_000
_MIDNIGHT = "T00:00:00.000"
_UNREAD = "unread"
_SHOWN_LENGTH = 40


def fitted_dates(rows: DataFrame, cell: Column, feature: Feature, source: str) -> Column:
    """The cells in the type that their ISO spelling would have had. One pass checks that each has one meaning."""
    is_zoned = feature.held == ZONED_TIMES
    form = DateForm(zone=OFFSET) if is_zoned else DateForm()
    iso = score_column(rows, {"cell": cell}, partial(_in_iso, form), StringType())
    unread, has_times = (
        rows.select(cell.alias("cell"), iso.alias("iso"))
        .agg(F.min(F.when(F.col("iso") == _UNREAD, F.col("cell"))), F.bool_or(~F.col("iso").endswith(_MIDNIGHT)))
        .collect()[0]
    )
    if unread is not None:
        example = "2026-03-01 14:30+01:00" if is_zoned else "2026-03-01 or 2026-03-01 14:30"
        raise InputError(
            f'Column "{feature.name}" held {feature.held or form} when the model was fitted, but in {source} it has '
            f'"{unread[:_SHOWN_LENGTH]}", which is no date, or whose order or time zone is new or unclear. Write such '
            f"cells as {example}, or empty them."
        )
    if is_zoned:
        return F.concat(iso, F.lit("Z")).try_cast("timestamp")
    return iso.try_cast("timestamp_ntz" if has_times else "date")


def _in_iso(form: DateForm, batch: pa.RecordBatch) -> pa.Array:
    """In UTC, if the cells have a zone. A missing one is null."""
    cells = pc.dictionary_encode(batch.column("cell").fill_null(""))
    days = form.read(cells.dictionary).values
    iso = np.datetime_as_string(np.round(np.nan_to_num(days) * _DAY_MILLISECONDS).astype("datetime64[ms]"))
    is_unread = says_more(cells.dictionary, days)
    return pa.array(np.where(is_unread, _UNREAD, iso), mask=np.isnan(days) & ~is_unread).take(cells.indices)
