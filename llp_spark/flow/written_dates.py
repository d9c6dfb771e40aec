"""A feature that a model knows as dates or times, where it arrives as text."""

import numpy as np
import pyarrow as pa

from llp_spark.errors import InputError
from llp_spark.features.raw.columns import ZONED_TIMES, Feature
from llp_spark.features.raw.numerals import OFFSET, DateForm, says_more

SHOWN_LENGTH = 40  # of a cell in a message
_DAY_MILLISECONDS = 86_400_000


def date_form(feature: Feature) -> DateForm:
    """The spellings that have one meaning for this feature."""
    return DateForm(zone=OFFSET) if feature.held == ZONED_TIMES else DateForm()


def read_moments(form: DateForm, cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's datetime64, in UTC if it has a zone, or NaT; and which cells are neither read nor missing."""
    days = form.read(cells).values
    moments = np.round(np.nan_to_num(days) * _DAY_MILLISECONDS).astype("datetime64[ms]")
    moments[np.isnan(days)] = np.datetime64("NaT")
    return moments, says_more(cells, days)


def unread_date(feature: Feature, cell: str, source: str) -> InputError:
    example = "2026-03-01 14:30+01:00" if feature.held == ZONED_TIMES else "2026-03-01 or 2026-03-01 14:30"
    return InputError(
        f'Column "{feature.name}" held {feature.held or date_form(feature)} when the model was fitted, but in {source} '
        f'it has "{cell[:SHOWN_LENGTH]}", which is no date, or whose order or time zone is new or unclear. Write such '
        f"cells as {example}, or empty them."
    )
