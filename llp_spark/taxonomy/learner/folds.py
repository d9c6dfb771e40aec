"""Dealing the sample's rows to folds, so that a held-out row is as new to the model as a new row will be.

An item is held out whole. If it recurs, its rows are held out one by one.
"""

from dataclasses import dataclass, replace

import numpy as np

from llp_spark.data.bag_sample import FOLDS
from llp_spark.data.dataset import Dataset
from llp_spark.errors import InputError
from llp_spark.features.encoder import Encoder
from llp_spark.features.hashing import mix
from llp_spark.taxonomy.learner.copies import View
from llp_spark.taxonomy.learner.items import Items, equal_by_chance, first_of_equals, join_near_copies

MIN_ROWS = 2 * FOLDS
HELD_OUT_ROWS = 2500  # enough to settle the blend's six weights

_REPEAT_ROWS = 500  # in a fold
_REPEAT_ITEMS = 20  # where every row has copies, the repeats count as much as so many held-out items


@dataclass(frozen=True)
class Split:
    """The share of each sample row that one fold holds out.

    graded: whole items, and single rows of recurring ones. repeats: single rows of the items that stay in training.
    """

    graded: np.ndarray
    repeats: np.ndarray


@dataclass(frozen=True)
class Folds:
    """For each sample row: a number for its item, whether that recurs, and how many equal rows it is.

    repeat_share: the part that the repeats have in choosing the settings. Beside many items it is small, and settles
    only what they leave open: a model that can tell nothing of new items must still learn those that it has seen.
    """

    splits: list[Split]
    items: np.ndarray
    recurs: np.ndarray
    heads: np.ndarray
    repeat_share: float


def head_counts(data: Dataset) -> np.ndarray:
    """How many equal rows each sample row is, if it has any weight."""
    return data.piece.copies * (data.piece.rows.weights > 0)


def deal_folds(data: Dataset, encoder: Encoder, views: list[View]) -> Folds:
    """As few folds as will do. They depend on what the rows hold, and not on their order or the weights' unit."""
    rows, heads = data.piece.rows, head_counts(data)
    if heads.sum() < MIN_ROWS:
        raise InputError(
            f"The data have too few rows to hold any out, which honest probabilities need. Give at least {MIN_ROWS} "
            "rows with a weight above zero."
        )
    contents = rows.columns.hashes()
    order = np.argsort(mix(mix(contents + rows.key_hashes()), data.seed), kind="stable")
    order = order[heads[order] > 0]
    firsts = first_of_equals((contents if rows.groups is None else rows.groups)[order])
    items = Items(firsts, data.sample_bags[order], heads[order], data.sample_weights[order], np.zeros(len(order), bool))
    wanted = -(-HELD_OUT_ROWS * FOLDS // len(items)) if data.complete else 1

    if rows.groups is None:
        items = replace(items, recurs=equal_by_chance(encoder, rows.columns, data.sample_weights)[order])
        folds = _by_likeness(items, [view[order] for view in views], wanted, data.seed)
    else:
        folds = _by_group(items, wanted)

    def in_sample_order(values: np.ndarray) -> np.ndarray:
        placed = np.zeros(len(rows), values.dtype)
        placed[order] = values
        return placed

    splits = [Split(in_sample_order(split.graded), in_sample_order(split.repeats)) for split in folds.splits]
    return Folds(splits, in_sample_order(folds.items), in_sample_order(folds.recurs), heads, folds.repeat_share)


def _by_group(groups: Items, wanted: int) -> Folds:
    if len(groups) < 2:
        raise InputError("All rows are in one group, so none can be held out. Name a --group-col with several values.")
    turns = _deal(groups.firsts, groups.labels)
    weights = np.bincount(turns, groups.weights)
    usable = np.flatnonzero(2 * weights <= weights.sum())  # without one giant group, too little is left to learn from
    splits = [Split(1.0 * (turns == fold), np.zeros(len(turns))) for fold in usable[:wanted]]
    return Folds(splits, groups.firsts, groups.recurs, groups.heads, repeat_share=0.0)


def _by_likeness(equals: Items, views: list[View], wanted: int, seed: int) -> Folds:
    turns = _deal(equals.firsts, equals.labels)
    items = replace(equals, firsts=join_near_copies(equals, views, np.flatnonzero(turns < wanted)))
    items = replace(items, recurs=items.recurs | items.are_common())
    # Only the items of the wanted folds are known whole. Unless those are all, an item follows its first row.
    turns = _deal(items.firsts, items.labels) if wanted >= FOLDS else turns[items.firsts]

    is_repeated = ~items.recurs & (items.totals(items.heads) > 1)
    splits = []
    for fold, single in enumerate(_scatter(items, seed).T):
        repeats = single * (is_repeated & (turns != fold))
        repeats[np.flatnonzero(repeats)[_REPEAT_ROWS:]] = 0
        splits.append(Split(np.where(items.recurs, single, turns == fold), repeats))
    splits = [split for split in splits if split.graded.any()][:wanted]

    graded = np.sum([split.graded for split in splits], axis=0)
    graded_items = len(np.unique(items.firsts[(graded > 0) & ~items.recurs])) + (graded * items.heads) @ items.recurs
    repeat_items = _REPEAT_ITEMS * np.average(is_repeated, weights=items.weights)
    repeat_items = (repeat_items + equals.popularity(is_repeated)) * len(splits) / FOLDS
    return Folds(splits, items.firsts, items.recurs, items.heads, float(repeat_items / (repeat_items + graded_items)))


def _deal(firsts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's fold, where the items of each class are dealt in turn."""
    items, turns = np.unique(firsts), np.empty(len(firsts), np.intp)
    turns[items[np.argsort(labels[items], kind="stable")]] = np.arange(len(items)) % FOLDS
    return turns[firsts]


def _scatter(items: Items, seed: int) -> np.ndarray:
    """Rows × folds: the share of a row's copies in each fold, where every copy goes its own way."""
    first_copies = np.eye(FOLDS)[_deal(np.arange(len(items.labels)), items.labels)]
    other_copies = np.random.default_rng(seed).multinomial(items.heads - 1, np.full(FOLDS, 1 / FOLDS))
    return (first_copies + other_copies) / items.heads[:, None]
