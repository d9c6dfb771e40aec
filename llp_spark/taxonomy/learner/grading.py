"""Grading a trial's classifiers on the rows that each was fitted without."""

from typing import NamedTuple

import numpy as np

from llp_spark.features.raw.columns import Columns
from llp_spark.taxonomy.back_off import back_off
from llp_spark.taxonomy.learner.classes import Classes
from llp_spark.taxonomy.learner.classifier import Classifier
from llp_spark.taxonomy.learner.holdout.folds import Folds, Split
from llp_spark.taxonomy.learner.holdout.items import group_totals
from llp_spark.taxonomy.learner.summary import WORTH_SAYING, Grades
from llp_spark.taxonomy.learner.trials import TaxonomyTrial

_ROOT = 0  # its position in a tree


class _Answers(NamedTuple):
    """An entry for each held-out row.

    rows: its position in the sample. graded, repeats: its shares in the `Split`.
    nodes: the answer, with backing off. likeliest: the likeliest class.
    """

    rows: np.ndarray
    graded: np.ndarray
    repeats: np.ndarray
    nodes: np.ndarray
    likeliest: np.ndarray


def grade(trial: TaxonomyTrial, folds: Folds, classes: Classes, threshold: float) -> tuple[Grades, np.ndarray]:
    """The grades, and for each node the part of the risk that comes from rows with that label."""
    costs = classes.costs
    edge_weights = classes.corpus.harmonic_weights
    by_fold = [
        _answer(classifier, split, trial.sample.columns, threshold, edge_weights)
        for classifier, split in trial.held_out_classifiers(classes)
    ]
    rows, graded, repeats, answers, likeliest = map(np.concatenate, zip(*by_fold, strict=True))

    labels = classes.leaves[trial.sample.rows.bags[rows]]
    weights = trial.sample.rows.weights[rows]
    shares = graded * weights / (graded @ weights)
    losses = costs.between(labels, answers)
    has_backed_off = ~(costs.tree.is_leaf[answers] | costs.are_right(likeliest, answers))
    has_copies = group_totals(folds.items, folds.heads) > 1
    shows_repeats = repeats.any() and folds.repeat_share >= WORTH_SAYING
    grades = Grades(
        rows=round(graded @ folds.heads[rows]),
        risk=float(shares @ losses),
        accuracy=float(shares @ costs.are_right(labels, answers)),
        backed_off=float(shares @ has_backed_off),
        likeliest_risk=float(shares @ costs.between(labels, likeliest)),
        likeliest_accuracy=float(shares @ (likeliest == labels)),
        root_risk=float(shares @ costs.between(labels, _ROOT)),
        items=len(np.unique(folds.items[rows[graded > 0]])),
        recurring=float(shares @ (folds.recurs & has_copies)[rows]),
        repeat_risk=float(np.average(losses, weights=repeats * weights)) if shows_repeats else None,
    )
    return grades, np.bincount(labels, shares * losses, len(costs.tree))


def _answer(
    classifier: Classifier, split: Split, sample: Columns, threshold: float, edge_weights: np.ndarray
) -> _Answers:
    rows = np.flatnonzero(split.is_held_out)
    answers = []
    likeliest = []
    for logs in classifier.log_probabilities(sample.take(rows)):
        nodes, _ = back_off(classifier.tree, classifier.class_nodes, np.exp(logs), threshold, edge_weights)
        answers.append(nodes)
        likeliest.append(classifier.class_nodes[logs.argmax(axis=1)])
    return _Answers(rows, split.graded[rows], split.repeats[rows], np.concatenate(answers), np.concatenate(likeliest))
