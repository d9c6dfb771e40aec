"""A model that was fitted to dates reads them from a CSV file in any spelling with one meaning."""

from datetime import UTC, date, datetime

import pytest
from pyspark.sql import functions as F

from llp_spark.engine.inputs.csv_dates import as_model_dates
from llp_spark.errors import InputError
from llp_spark.features.raw.columns import Feature
from llp_spark.tables.sources import read_source

FITTED = [Feature("day", "number", True, "dates"), Feature("at", "number", True, "times with a zone")]


def read(spark, path, *lines):
    path.write_text("\n".join(["day,at", *lines]))
    return read_source(spark, path, number_cols=["day", "at"], fitted=FITTED, read_dates=as_model_dates).frame


def test_dates_get_the_type_and_value_of_their_iso_spelling(spark, tmp_path):
    days = ["1 Mar 2026", "25/03/2026", "20260302", "03.04.2026", "NA", ""]
    rows = read(spark, tmp_path / "a.csv", *(f"{day},1 Mar 2026 2:30:07 PM +02:00" for day in days))
    assert rows.dtypes == [("day", "date"), ("at", "timestamp")]
    found_days, seconds = zip(*rows.select("day", F.unix_seconds("at")).collect(), strict=True)
    assert found_days == (date(2026, 3, 1), date(2026, 3, 25), date(2026, 3, 2), date(2026, 4, 3), None, None)
    assert set(seconds) == {datetime(2026, 3, 1, 12, 30, 7, tzinfo=UTC).timestamp()}


@pytest.mark.parametrize(("line", "cell"), [("03/04/2026,", "03/04/2026"), (",1 Mar 2026 14:30", "1 Mar 2026 14:30")])
def test_an_unclear_order_or_a_lost_zone_is_refused(spark, tmp_path, line, cell):
    with pytest.raises(InputError, match=f'when the model was fitted, but in .* it has "{cell}"'):
        read(spark, tmp_path / "a.csv", "1 Mar 2026,", line)
