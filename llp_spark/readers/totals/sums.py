"""Whether columns of numbers add up to something: the evidence that they are classes, and of their unit."""

import numpy as np

from llp_spark.readers.layout import FRACTIONS, PERCENTAGES, ProportionsLayout

WHOLE = {FRACTIONS: 1.0, PERCENTAGES: 100.0}
_TELLING_BAGS = 10_000  # a pattern that holds in this many bags is no chance
_MISCOUNT = 0.005  # published totals often miss their parts by a ballot or two
LEAST_ROUNDING, _MOST_ROUNDING = 0.011, 0.05
_CHANCE = 4  # standard deviations
_TINY = 1e-6
_CLEARLY_MORE = 1.05


def miscount(totals: np.ndarray) -> np.ndarray:
    """By how many individuals a stated total may miss the sum of its parts."""
    return np.maximum(_MISCOUNT * totals, 1)


def is_near(values: np.ndarray, target: np.ndarray | float, slack: np.ndarray | float = 0.0) -> np.ndarray:
    return np.abs(values - target) <= slack + _TINY


def is_clearly_more(counted: float, size: float) -> bool:
    return bool(counted > _CLEARLY_MORE * size)


def is_whole(values: np.ndarray) -> bool:
    return not (np.nan_to_num(values) % 1).any()


def rounding_allowance(shares: np.ndarray) -> float:
    """How far from one rounding can take the sum of a bag's shares."""
    to_whole_percent = np.nanmax(np.abs(shares * 100 - np.round(shares * 100)), initial=0) < 1e-4
    half_step = 0.005 if to_whole_percent else 0.0005
    return float(np.clip(shares.shape[1] * half_step, LEAST_ROUNDING, _MOST_ROUNDING)) + _TINY


def telling_bags(values: np.ndarray) -> np.ndarray:
    """The positions of bags from all over the table that count someone."""
    counting = np.flatnonzero((np.abs(values) > 0).any(axis=1))
    return counting[:: 1 + len(counting) // _TELLING_BAGS]


def make_a_whole(values: np.ndarray) -> str | None:
    """The unit in which the bags' values add up to the whole."""
    values = np.nan_to_num(values[telling_bags(values)])
    for units, whole in WHOLE.items():
        if _mostly_add_up(values, np.full(len(values), whole), whole * rounding_allowance(values / whole), 0):
            return units
    return None


def add_up_to(values: np.ndarray, sizes: np.ndarray, layout: ProportionsLayout, is_stated: bool = True) -> bool:
    """Whether the bags' counts add up to their `sizes`: a total that `is_stated`, or the rows of the data."""
    bags = telling_bags(values)
    bags = bags[~np.isnan(sizes[bags])]
    values, sizes = np.nan_to_num(cells := values[bags]), sizes[bags]
    withheld = np.isnan(cells).sum(axis=1) * layout.suppressed_below * layout.withholds_counts
    sizes = sizes - np.clip(sizes - values.sum(axis=1), 0, withheld)
    slack = miscount(sizes) if is_stated else _MISCOUNT * sizes
    return _mostly_add_up(values, sizes, slack, layout.noise_scale * (values.shape[1] + 1) ** 0.5)


def _mostly_add_up(values: np.ndarray, target: np.ndarray, slack: np.ndarray | float, noise: float) -> bool:
    """At least half the bags must, since some may be wrong; and no column may be better left out."""
    gaps = target - values.sum(axis=1)
    close = is_near(gaps, 0, slack + _CHANCE * noise)
    if not close.any() or 2 * close.sum() < len(close):
        return False
    if noise:
        return bool(abs(gaps[close].sum()) <= _CHANCE * noise * close.sum() ** 0.5)
    gains = np.abs(gaps)[:, None] - np.abs(gaps[:, None] + values)
    return bool((np.sign(gains.round(9)).sum(axis=0) <= 0).all())
