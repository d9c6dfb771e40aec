"""A trial: a model that was fitted without each fold of the sample, and its blend on the rows that were held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.data.dataset import Dataset
from llp_spark.features.encoders.encoder import SparseVector, Text
from llp_spark.features.feature_map import FeatureMap
from llp_spark.features.raw.columns import Columns
from llp_spark.taxonomy.learner.blend import Blend, fit_blend, score_held_out
from llp_spark.taxonomy.learner.classes import Classes
from llp_spark.taxonomy.learner.classifier import Classifier
from llp_spark.taxonomy.learner.cost_sensitive import CostSensitive
from llp_spark.taxonomy.learner.counts import NO_WEIGHT, ClassCounts
from llp_spark.taxonomy.learner.forks import Choices, Layout
from llp_spark.taxonomy.learner.holdout.folds import Split
from llp_spark.taxonomy.learner.probabilistic import Probabilistic

# Each has a `layout`, a loss (`sums`) with its `start` and `tolerance`, and experts to blend.
Learner = Probabilistic | CostSensitive

_UNSEEN_IDF = np.float32(1e-6)  # not zero, since a text is divided by its length


@dataclass(frozen=True)
class RankedSample:
    """The sample's raw `columns`, and its `rows` under a feature map of one bandwidth. A row's bag is its rank."""

    columns: Columns
    feature_map: FeatureMap
    bandwidth: float
    rows: Block

    @staticmethod
    def of(data: Dataset, classes: Classes, feature_map: FeatureMap, bandwidth: float) -> "RankedSample":
        """If the sample is not all rows, it weighs as many rows as it holds."""
        columns = data.piece.rows.columns
        ranks, weights = classes.by_rank(data.sample_bags, data.sample_weights)
        if not data.complete:
            weights *= len(weights) / weights.sum()
        return RankedSample(columns, feature_map, bandwidth, Block(feature_map.design(columns), ranks, weights))


@dataclass(frozen=True)
class HeldOutFold:
    """The rows that one split holds out, as a model that was fitted without them sees them.

    feature_map: the sample's, as it would read these rows if they were new.
    counted_experts: counted on the rows that are left.
    choices: the branches that these rows take.
    """

    split: Split
    feature_map: FeatureMap
    counted_experts: list[np.ndarray]
    choices: list[Choices]

    @staticmethod
    def of(
        learner: Learner, sample: RankedSample, split: Split, repeat_share: float, training: ClassCounts
    ) -> "HeldOutFold":
        """`training` counts the rows that are left. For `repeat_share`, see `Folds`."""
        weights = split.held_out_weights(sample.rows.weights, repeat_share)
        rows = np.flatnonzero(weights)
        feature_map = _without_unseen_terms(sample.feature_map, training)
        has_text = any(isinstance(part, Text) for part in feature_map.encoder.strings)
        design = feature_map.design(sample.columns.take(rows)) if has_text else sample.rows.design.take(rows)
        choices = learner.layout.choices(Block(design, sample.rows.bags[rows], weights[rows]))
        taught = [_on_taught_branches(part, learner.layout, training) for part in choices]
        return HeldOutFold(split, feature_map, learner.counted_experts(training), taught)

    def experts(self, learner: Learner, parameters: np.ndarray) -> list[np.ndarray]:
        return [learner.fitted_expert(parameters), *self.counted_experts]


@dataclass(frozen=True)
class TaxonomyTrial:
    """variance: that of the prior on each parameter.
    rarities: for each fork, how few rows reach it; see `fork_rarities`.
    parameters: for each of `held_out`, those that were fitted without its rows.
    """

    learner: Learner
    sample: RankedSample
    variance: float
    rarities: np.ndarray
    held_out: Sequence[HeldOutFold]
    parameters: Sequence[np.ndarray]
    blend: Blend

    @staticmethod
    def of(
        learner: Learner,
        sample: RankedSample,
        variance: float,
        rarities: np.ndarray,
        held_out: Sequence[HeldOutFold],
        parameters: Sequence[np.ndarray],
    ) -> "TaxonomyTrial":
        """Fit the blend to the held-out rows."""
        scores = [
            score_held_out(learner.layout, rarities, fold.experts(learner, own), fold.choices)
            for fold, own in zip(held_out, parameters, strict=True)
        ]
        blend = fit_blend(scores, rarities.max(), learner.signed_experts)
        return TaxonomyTrial(learner, sample, variance, rarities, held_out, parameters, blend)

    def classifier(self, classes: Classes, feature_map: FeatureMap, experts: Sequence[np.ndarray]) -> Classifier:
        """These experts under the trial's blend."""
        layout = self.learner.layout
        parameters = self.blend.parameters(layout, self.rarities, experts)
        return Classifier(feature_map, classes.tree, classes.leaves, layout, parameters)

    def held_out_classifiers(self, classes: Classes) -> Iterator[tuple[Classifier, Split]]:
        """Each fold's classifier, with the split that it was fitted without."""
        for fold, own in zip(self.held_out, self.parameters, strict=True):
            yield self.classifier(classes, fold.feature_map, fold.experts(self.learner, own)), fold.split


def _without_unseen_terms(feature_map: FeatureMap, training: ClassCounts) -> FeatureMap:
    """A new item's own words are unknown, which makes the rest of its text weigh more. So must a held-out item's be."""
    is_seen = training.features.sum(axis=0) > NO_WEIGHT
    strings = []
    for part, columns in feature_map.encoder.sparse_columns():
        if isinstance(part, Text):
            part = replace(part, idf=np.where(is_seen[columns], part.idf, _UNSEEN_IDF))
        if not isinstance(part, SparseVector):
            strings.append(part)
    return replace(feature_map, encoder=replace(feature_map.encoder, strings=tuple(strings)))


def _on_taught_branches(part: Choices, layout: Layout, training: ClassCounts) -> Choices:
    """Rows on a branch that training lacks get no weight, since the saved model has no such branch."""
    is_taught = layout.forks[part.fork].add_up(training.classes) > NO_WEIGHT
    return replace(part, weights=part.weights * is_taught[part.branches])
