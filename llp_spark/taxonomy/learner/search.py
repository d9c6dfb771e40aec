"""Choosing the penalty on held-out rows of the sample.

The penalty is held as the variance of a Gaussian prior on each parameter, λ = 1 / (2 × variance × rows), because
that, unlike λ, carries over from a sample to all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.features.columns import Columns
from llp_spark.features.encoder import SparseVector, Text
from llp_spark.features.feature_map import FeatureMap
from llp_spark.solver.lbfgs import minimise
from llp_spark.solver.objective import Evaluation, Objective, Solution
from llp_spark.taxonomy.learner.blend import Blend, fit_blend, fork_levels, score_held_out
from llp_spark.taxonomy.learner.copies import sparse_columns
from llp_spark.taxonomy.learner.cost_sensitive import CostSensitive
from llp_spark.taxonomy.learner.folds import Split
from llp_spark.taxonomy.learner.forks import Choices, Layout
from llp_spark.taxonomy.learner.probabilistic import NO_WEIGHT, ClassCounts, Probabilistic

Learner = Probabilistic | CostSensitive

VARIANCES = (1.0, 10.0, 100.0, 1e3, 1e4, 1e5)
MAX_STEPS = 200
_UNSEEN_IDF = np.float32(1e-6)  # not zero, since a text is divided by its length
_CLEAR_GAIN = 0.005  # of the held-out log-loss; a weaker penalty takes more steps, so it must earn them


@dataclass(frozen=True)
class RankedSample:
    """The sample's raw `columns`, and its `rows` under the feature map, by rank. repeat_share: see `Folds`."""

    columns: Columns
    feature_map: FeatureMap
    rows: Block
    repeat_share: float


class Fold:
    """Held-out rows, and the experts that are counted on `training`, the rows that are left.

    feature_map: the sample's, as it would read the held-out rows if they were new.
    """

    def __init__(
        self, learner: Learner, sample: RankedSample, split: Split, training: ClassCounts, levels: np.ndarray
    ) -> None:
        self.learner, self.split, self.levels = learner, split, levels
        self.feature_map = _without_unseen_terms(sample.feature_map, training)
        self.counted = learner.counted_experts(training)
        graded, repeats = sample.rows.weights * split.graded, sample.rows.weights * split.repeats
        if repeats.any():
            repeats *= sample.repeat_share / (1 - sample.repeat_share) * graded.sum() / repeats.sum()
        rows = np.flatnonzero(graded + repeats)
        has_text = any(isinstance(part, Text) for part in self.feature_map.encoder.strings)
        design = self.feature_map.design(sample.columns.take(rows)) if has_text else sample.rows.design.take(rows)
        held_out = Block(design, sample.rows.bags[rows], (graded + repeats)[rows])
        self.choices = [_taught(part, learner.layout, training) for part in learner.layout.choices(held_out)]

    def experts(self, parameters: np.ndarray) -> list[np.ndarray]:
        return [self.learner.fitted_expert(parameters), *self.counted]


def _without_unseen_terms(feature_map: FeatureMap, training: ClassCounts) -> FeatureMap:
    """A new item's own words are unknown, which makes the rest of its text weigh more. So must a held-out item's be."""
    encoder, is_seen = feature_map.encoder, training.features.sum(axis=0) > NO_WEIGHT
    strings = [(part, columns) for part, columns in sparse_columns(encoder) if not isinstance(part, SparseVector)]
    parts = (
        replace(part, idf=np.where(is_seen[columns], part.idf, _UNSEEN_IDF)) if isinstance(part, Text) else part
        for part, columns in strings
    )
    return replace(feature_map, encoder=replace(encoder, strings=tuple(parts)))


def _taught(part: Choices, layout: Layout, training: ClassCounts) -> Choices:
    """Without the rows on a branch that training lacks: the saved model has no such branch."""
    is_taught = layout.forks[part.fork].add_up(training.classes) > NO_WEIGHT
    return replace(part, weights=part.weights * is_taught[part.branches])


@dataclass(frozen=True)
class VarianceChoice:
    """`points` holds the parameters fitted without each of `folds`."""

    variance: float
    blend: Blend
    folds: Sequence[Fold]
    points: Sequence[np.ndarray]


def solve(sums: Objective, variance: float, start: np.ndarray, tolerance: float) -> Solution:
    """Minimise the mean of `sums` under the penalty."""

    def objective(point: np.ndarray) -> Evaluation:
        found = sums(point)
        return found.mean().penalised(point, np.array(1 / (2 * variance * found.weight), np.float32))

    return minimise(objective, start, tolerance, MAX_STEPS, first_length=0.25)


def blend_folds(variance: float, folds: Sequence[Fold], points: Sequence[np.ndarray]) -> VarianceChoice:
    pairs = zip(folds, points, strict=True)
    held_out = [score_held_out(fold.learner.layout, fold.levels, fold.experts(at), fold.choices) for fold, at in pairs]
    return VarianceChoice(
        variance, fit_blend(held_out, folds[0].levels.max(), folds[0].learner.signed_experts), folds, points
    )


def search(
    learner: Learner, sample: RankedSample, counts: ClassCounts, splits: Sequence[Split], variances: Sequence[float]
) -> VarianceChoice:
    """Walk up `variances`, each solve starting from the last, while the blend's held-out log-loss clearly falls.

    counts: the sample's.
    """
    levels, folds, objectives = fork_levels(learner.layout, counts.classes), [], []
    for split in splits:
        training = replace(sample.rows, weights=sample.rows.weights * (1 - split.graded - split.repeats))
        folds.append(Fold(learner, sample, split, ClassCounts.of(training, len(counts.classes)), levels))
        objectives.append(learner.sums(training))

    best, points = None, [learner.start(counts)] * len(folds)
    tolerance = learner.tolerance(counts)
    for variance in variances:
        points = [solve(sums, variance, at, tolerance).parameters for sums, at in zip(objectives, points, strict=True)]
        choice = blend_folds(variance, folds, points)
        if best is not None and choice.blend.log_loss > (1 - _CLEAR_GAIN) * best.blend.log_loss:
            break
        best = choice
    assert best is not None
    return best
