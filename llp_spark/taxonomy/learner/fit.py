"""From labelled rows to a classifier.

1. Deal the sample to folds, keeping the rows of one item together.
2. Count each class's sparse features, which settles the parameters that the model needs.
3. On the sample, choose the penalty and the kernel's width by held-out rows.
4. Minimise over all rows: on the driver if the sample holds them, else with one pass for each step.
5. Blend the experts with the weights that suit held-out rows.
"""

from dataclasses import dataclass

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.data.dataset import Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.features.encoder import Encoder
from llp_spark.features.feature_map import FeatureMap, fit_feature_map
from llp_spark.solver.settings import FitSettings
from llp_spark.taxonomy.back_off import LEAST_COST
from llp_spark.taxonomy.learner.classes import Classes, find_classes
from llp_spark.taxonomy.learner.classifier import Classifier
from llp_spark.taxonomy.learner.copies import views_of
from llp_spark.taxonomy.learner.cost_sensitive import CostSensitive
from llp_spark.taxonomy.learner.folds import Folds, deal_folds
from llp_spark.taxonomy.learner.passes import Passes
from llp_spark.taxonomy.learner.probabilistic import ClassCounts, Probabilistic
from llp_spark.taxonomy.learner.search import VARIANCES, Learner, RankedSample, search, solve
from llp_spark.taxonomy.learner.summary import FittedTaxonomy, TaxonomySummary, grade
from llp_spark.taxonomy.tree import Tree

METHODS = ("probabilistic", "cost-sensitive", "cost-sensitive-parent-child")
PROBABILISTIC, COST_SENSITIVE, PARENT_CHILD = METHODS

_BANDWIDTHS = (1.0, 0.5, 0.25)


@dataclass(frozen=True)
class TaxonomySettings(FitSettings):
    """threshold: that at which the model will back off, and so is graded."""

    method: str = PROBABILISTIC
    threshold: float = LEAST_COST


def learn(data: Dataset, tree: Tree, labels: np.ndarray, settings: TaxonomySettings) -> FittedTaxonomy:
    """`labels` holds the leaf of `tree` that each of the data's bags stands for."""
    classes = find_classes(data, tree, labels)
    size, weight = len(classes.leaves), classes.weights.sum()
    # A fork keeps only the features of its own rows, so far fewer parameters than features × classes exist.
    outputs = max(size // 8, 16) if settings.method == PROBABILISTIC else len(classes.tree)
    encoder = fit_encoder(data.features, data.survey, data.sample_weights, outputs)
    has_width = bool(encoder.dense_width) and settings.kernel != "linear"
    variances = VARIANCES if settings.penalty is None else [1 / (2 * settings.penalty * weight)]
    folds, passes = _hold_out(data, encoder, classes)

    best = None
    for bandwidth in _BANDWIDTHS if has_width and settings.bandwidth is None else [settings.bandwidth or 1.0]:
        sample = _sample(data, _feature_map(data, encoder, settings, bandwidth), classes, folds)
        sample_counts = ClassCounts.of(sample.rows, size)
        counts = sample_counts if passes is None else passes.counts
        learner = _learner(settings.method, classes, counts, sample.rows.design.dense_width)
        choice = search(learner, sample, sample_counts, folds.splits, variances)
        if best is not None and choice.blend.log_loss >= best[0].blend.log_loss:
            break
        best = choice, learner, sample, bandwidth
    assert best is not None
    choice, learner, sample, bandwidth = best

    if passes is None:
        # One fold's point is badly wrong on some rows that it lacked. Under a weak penalty, the step that rights them
        # overshoots, and ends far from any model that was graded.
        start = np.mean(choice.points, axis=0)
        solution = solve(learner.sums(sample.rows), choice.variance, start, learner.tolerance(counts))
    else:
        solution, choice = passes.solve(learner, sample, choice)

    def classifier(feature_map: FeatureMap, experts: list[np.ndarray]) -> Classifier:
        parameters = choice.blend.parameters(learner.layout, choice.folds[0].levels, experts)
        return Classifier(feature_map, classes.tree, classes.leaves, learner.layout, parameters)

    experts = [learner.fitted_expert(solution.parameters), *learner.counted_experts(counts)]
    fitted = classifier(sample.feature_map, experts)
    pairs = zip(choice.folds, choice.points, strict=True)
    graded = ((classifier(fold.feature_map, fold.experts(point)), fold.split) for fold, point in pairs)
    grades, label_loss = grade(graded, sample, folds, classes, settings.threshold)
    summary = TaxonomySummary(
        rows=classes.rows,
        classes=size,
        depth=int(classes.tree.depths.max()),
        method=settings.method,
        kernel=settings.kernel if encoder.dense_width else "linear",
        bandwidth=bandwidth if has_width else None,
        penalty=float(1 / (2 * choice.variance * weight)),
        parameters=fitted.parameters.size,
        passes=data.passes,
        converged=solution.converged,
        held_out=grades,
        threshold=settings.threshold,
        grouped=data.piece.rows.groups is not None,
    )
    return FittedTaxonomy(fitted, summary, classes.labelled, label_loss)


def _hold_out(data: Dataset, encoder: Encoder, classes: Classes) -> tuple[Folds, Passes | None]:
    rows = data.piece.rows
    views = views_of(encoder, *encoder.encode(rows.columns)) if rows.groups is None else []
    folds = deal_folds(data, encoder, views)
    return folds, None if data.complete else Passes(data, encoder, classes, views, folds)


def _feature_map(data: Dataset, encoder: Encoder, settings: TaxonomySettings, bandwidth: float) -> FeatureMap:
    rows, size = data.piece.rows, settings.kernel_features
    return fit_feature_map(encoder, rows, data.sample_weights, settings.kernel, size, bandwidth, data.seed)


def _sample(data: Dataset, feature_map: FeatureMap, classes: Classes, folds: Folds) -> RankedSample:
    """If the sample is not all rows, it weighs as many rows as it holds."""
    columns = data.piece.rows.columns
    ranks, weights = classes.by_rank(data.sample_bags, data.sample_weights)
    if not data.complete:
        weights *= len(weights) / weights.sum()
    return RankedSample(columns, feature_map, Block(feature_map.design(columns), ranks, weights), folds.repeat_share)


def _learner(method: str, classes: Classes, counts: ClassCounts, dense_width: int) -> Learner:
    if method == PROBABILISTIC:
        return Probabilistic.of(classes.edges, counts, dense_width)
    widths = dense_width, counts.features.shape[1]
    return CostSensitive.of(classes.costs, classes.leaves, *widths, parent_child=method == PARENT_CHILD)
