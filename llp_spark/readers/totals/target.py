"""The target: the rows whose class shares the model is to match. By default that is all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.bags.totals import Totals, show_key
from llp_spark.readers.cells import column_of
from llp_spark.readers.keys import KeyField, locate, spell_keys
from llp_spark.readers.totals.read import ReportedProportions, read_proportions

TARGET_KEY = "\x1ethe target"  # the rows of another table travel as one more bag
_BAGS_SHOWN = 5


def named_bags(names: Sequence[Any], fields: Sequence[KeyField], keys: pa.Array) -> np.ndarray:
    """Which of the data's `keys` are named. With several key columns, a name is a tuple or has "/" between parts."""
    parts = [name if isinstance(name, list) else name.split("/", len(fields) - 1) for name in names]
    if not parts or any(len(name) != len(fields) for name in parts):
        raise InputError(f"Each of --target-bags needs one part per bag column: {'/'.join(f.name for f in fields)}.")
    columns = [column_of(cells) for cells in zip(*parts, strict=True)]
    wanted = spell_keys(columns, fields, keys, lambda _: "in --target-bags").fill_null("").unique()
    found, _ = locate(keys, wanted, fields)
    unmatched = np.delete(wanted.to_numpy(zero_copy_only=False), found[found >= 0])
    if absent := list(map(show_key, unmatched)):
        known = quote_some(map(show_key, keys[:_BAGS_SHOWN].to_pylist()), len(keys))
        raise InputError(f"The target bags {quote_some(absent)} have no rows. Name some of the data's: {known}.")
    return found >= 0


def read_target_shares(shares: Any, classes: Sequence[str]) -> np.ndarray:
    """The shares of another table, given as {class: value}, as values in the order of `classes`, or as one rate."""
    if isinstance(shares, list):
        if len(shares) != len(classes):
            raise InputError(f"--target-proportions needs one value for each of the classes {quote_some(classes)}.")
        shares = dict(zip(classes, shares, strict=True))
    elif isinstance(shares, int | float):
        if len(classes) > 2:
            raise InputError(
                f"One number gives the target's shares only of two classes, and there are {quote_some(classes)}. Give "
                "each one's share in --target-proportions (`targetProportions`)."
            )
        shares = {classes[0]: 1 - shares, classes[1]: shares}
    if unknown := [name for name in shares if name not in classes]:
        raise InputError(f"The target's classes {quote_some(unknown)} are not among the bags': {quote_some(classes)}.")
    table = {"target": dict.fromkeys(classes, 0) | shares}
    reported = read_proportions(None, table, [KeyField("bag")])
    return reported.match(pa.array(["target"]), np.ones(1)).shares[0]


def match_with_target(
    reported: ReportedProportions, keys: pa.Array, rows: np.ndarray, given: Any
) -> tuple[Totals, np.ndarray]:
    """The totals of bags among which is `TARGET_KEY`, and which bag that is. `given`: the target's shares."""
    is_target = pc.equal(keys, TARGET_KEY).to_numpy(zero_copy_only=False)
    if not is_target.any():
        raise InputError("The target table has no rows. Check --target-data.")
    others = reported.match(keys.filter(~is_target), rows[~is_target])
    at = int(is_target.argmax())
    shares = read_target_shares(given, others.classes)
    totals = replace(
        others,
        keys=keys,
        rows=rows,
        shares=np.insert(others.shares, at, shares, axis=0),
        population=np.insert(others.population, at, rows[at]),
        suppressed=None if others.suppressed is None else np.insert(others.suppressed, at, False, axis=0),
    )
    return totals, is_target
