"""What is known about each bag, in the one form that the learners read."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

KEY_JOINER = "\x1f"  # stands between the parts of a key of several columns


def show_key(key: str) -> str:
    """A key as a person would write it, for messages."""
    return key.replace(KEY_JOINER, ", ")


@dataclass(frozen=True)
class Totals:
    """The reported proportions of the bags that have rows. Arrays have one entry, or one row, per bag.

    classes: sorted; whole numbers by value.
    keys: each bag's key as text.
    rows: how many rows of the bag we hold (their summed weight, where rows are weighted).
    shares: bags × classes. A row adds up to one, but noise can push a share outside [0, 1]. NaN where a share is
        unknown: a suppressed cell, the remainder beside it, and every cell of a bag whose counts are all zero.
    population: how many individuals the shares were counted over; `rows` where the table does not say.
    suppressed: bags × classes, true where the count is only known to lie under `suppressed_below`.
    noise_scale: the standard deviation of the privacy noise on each reported count.
    derived_class: the class whose count was not reported but is the population less the others, if any.
    unused_bags: how many bags had proportions but no rows.
    notes: what the reader did that the user should know, a sentence each.
    """

    classes: tuple[str, ...]
    keys: pa.Array
    rows: np.ndarray
    shares: np.ndarray
    population: np.ndarray
    suppressed: np.ndarray | None = None
    suppressed_below: float = 0.0
    noise_scale: float = 0.0
    derived_class: int | None = None
    unused_bags: int = 0
    notes: tuple[str, ...] = ()
