"""Dealing the sample's rows to folds, so that a held-out row is as new to the model as a new row will be.

An item is held out whole. If it recurs, its rows are held out one by one.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from llp_spark.data.bag_sample import FOLDS
from llp_spark.data.dataset import Dataset
from llp_spark.errors import InputError
from llp_spark.features.encoders.encoder import Encoder
from llp_spark.features.raw.hashing import mix
from llp_spark.taxonomy.learner import tuning
from llp_spark.taxonomy.learner.holdout.items import Items, equal_by_chance, first_of_equals, join_near_copies
from llp_spark.taxonomy.learner.holdout.views import View

MIN_ROWS = 2 * FOLDS


@dataclass(frozen=True)
class Split:
    """The share of each sample row that one fold holds out.

    graded: whole items, and single rows of recurring ones.
    repeats: single rows of the items that stay in training.
    """

    graded: np.ndarray
    repeats: np.ndarray

    @property
    def is_held_out(self) -> np.ndarray:
        return self.graded + self.repeats > 0

    def training_weights(self, weights: np.ndarray) -> np.ndarray:
        return weights * (1 - self.graded - self.repeats)

    def held_out_weights(self, weights: np.ndarray, repeat_share: float) -> np.ndarray:
        """The weights of the held-out rows, scaled so that the repeats have `repeat_share` of their sum."""
        graded = weights * self.graded
        repeats = weights * self.repeats
        if repeats.any():
            repeats *= repeat_share / (1 - repeat_share) * graded.sum() / repeats.sum()
        return graded + repeats


@dataclass(frozen=True)
class Folds:
    """A split for each fold that is used.

    items, recurs, heads: for each sample row, its item's number, whether that recurs, and how many equal rows it is.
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
    rows = data.piece.rows
    heads = head_counts(data)
    if heads.sum() < MIN_ROWS:
        raise InputError(
            f"The data have too few rows to hold any out, which honest probabilities need. Give at least {MIN_ROWS} "
            "rows with a weight above zero."
        )

    # Work on the rows that have any weight, in a random order that comes from their content.
    contents = rows.columns.hashes()
    order = np.argsort(mix(mix(contents + rows.key_hashes()), data.seed), kind="stable")
    order = order[heads[order] > 0]
    items = Items(
        firsts=first_of_equals((contents if rows.groups is None else rows.groups)[order]),
        labels=data.sample_bags[order],
        heads=heads[order],
        weights=data.sample_weights[order],
        recurs=np.zeros(len(order), bool),
    )
    wanted_folds = ceil(tuning.HELD_OUT_ITEMS * FOLDS / len(items)) if data.complete else 1

    if rows.groups is None:
        items = replace(items, recurs=equal_by_chance(encoder, rows.columns, data.sample_weights)[order])
        folds = _by_likeness(items, [view[order] for view in views], wanted_folds, data.seed)
    else:
        folds = _by_group(items, wanted_folds)

    def in_sample_order(values: np.ndarray) -> np.ndarray:
        placed = np.zeros(len(rows), values.dtype)
        placed[order] = values
        return placed

    splits = [Split(in_sample_order(split.graded), in_sample_order(split.repeats)) for split in folds.splits]
    return Folds(splits, in_sample_order(folds.items), in_sample_order(folds.recurs), heads, folds.repeat_share)


def _by_group(groups: Items, wanted_folds: int) -> Folds:
    if len(groups) < 2:
        raise InputError("All rows are in one group, so none can be held out. Name a --group-col with several values.")
    fold_of_row = _deal(groups.firsts, groups.labels)
    weights = np.bincount(fold_of_row, groups.weights)
    usable = np.flatnonzero(2 * weights <= weights.sum())  # without one giant group, too little is left to learn from
    no_repeats = np.zeros(len(fold_of_row))
    splits = [Split((fold_of_row == fold).astype(float), no_repeats) for fold in usable[:wanted_folds]]
    return Folds(splits, groups.firsts, groups.recurs, groups.heads, repeat_share=0.0)


def _by_likeness(equals: Items, views: list[View], wanted_folds: int, seed: int) -> Folds:
    """In `equals`, an item is a row with its exact copies. Near copies are sought only for the wanted folds' rows."""
    fold_of_row = _deal(equals.firsts, equals.labels)
    probes = np.flatnonzero(fold_of_row < wanted_folds)
    items = replace(equals, firsts=join_near_copies(equals, views, probes))
    items = replace(items, recurs=items.recurs | items.are_common())
    # Only the items of the wanted folds are known whole. Unless those are all, an item follows its first row.
    fold_of_row = _deal(items.firsts, items.labels) if wanted_folds >= FOLDS else fold_of_row[items.firsts]

    is_repeated = ~items.recurs & (items.totals(items.heads) > 1)
    splits = []
    for fold, single_shares in enumerate(_scatter(items, seed).T):
        graded = np.where(items.recurs, single_shares, fold_of_row == fold)
        repeats = single_shares * (is_repeated & (fold_of_row != fold))
        repeats[np.flatnonzero(repeats)[tuning.REPEAT_ROWS :]] = 0
        if graded.any():
            splits.append(Split(graded, repeats))
    splits = splits[:wanted_folds]
    return Folds(splits, items.firsts, items.recurs, items.heads, _repeat_share(equals, items, is_repeated, splits))


def _repeat_share(equals: Items, items: Items, is_repeated: np.ndarray, splits: list[Split]) -> float:
    """Set the number of items that the repeats count as against the number that are graded."""
    graded = np.sum([split.graded for split in splits], axis=0)
    whole_items = len(np.unique(items.firsts[(graded > 0) & ~items.recurs]))
    recurring_rows = (graded * items.heads) @ items.recurs  # each counts as an item
    graded_items = whole_items + recurring_rows

    repeated_share = np.average(is_repeated, weights=items.weights)
    over_all_folds = tuning.REPEAT_ITEMS * repeated_share + equals.popularity(is_repeated)
    repeat_items = over_all_folds * len(splits) / FOLDS
    return float(repeat_items / (repeat_items + graded_items))


def _deal(firsts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's fold, where the items of each class are dealt in turn."""
    items = np.unique(firsts)
    by_class = items[np.argsort(labels[items], kind="stable")]
    fold_of_first = np.empty(len(firsts), np.intp)
    fold_of_first[by_class] = np.arange(len(items)) % FOLDS
    return fold_of_first[firsts]


def _scatter(items: Items, seed: int) -> np.ndarray:
    """Rows × folds: the share of a row's copies in each fold, where every copy goes its own way."""
    each_on_its_own = np.arange(len(items.labels))
    first_copies = np.eye(FOLDS)[_deal(each_on_its_own, items.labels)]
    other_copies = np.random.default_rng(seed).multinomial(items.heads - 1, np.full(FOLDS, 1 / FOLDS))
    return (first_copies + other_copies) / items.heads[:, None]
