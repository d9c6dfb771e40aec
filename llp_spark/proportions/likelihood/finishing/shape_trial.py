"""Whether to use the classes' shapes: where they can be described, and only if held-out data prefer them."""

from dataclasses import replace
from functools import cache

import numpy as np

from llp_spark.features.encoders.encoder import Category, Encoder, Numerals
from llp_spark.features.encoders.scaling import Scaler
from llp_spark.proportions import tuning
from llp_spark.proportions.likelihood.finishing.class_shapes import ClassShapes
from llp_spark.proportions.likelihood.objective import CrossFit
from llp_spark.proportions.likelihood.trial import LikelihoodTrial, scores_rows_by_bag_folds
from llp_spark.proportions.mean_map.comparing import lead_in_telling_bags
from llp_spark.proportions.scores.held_out import HeldOutRows, score_held_out
from llp_spark.proportions.scores.result import MethodResult

_MOST_WORK = 1e9  # rows × classes × columns²


def with_class_shapes(trial: LikelihoodTrial, result: MethodResult) -> MethodResult | None:
    """The trial's `result`, moved towards what the shapes suggest. None if they are not to be used."""
    if not _can_describe_classes(result):
        return None
    data = trial.data
    likelihood = trial.likelihood
    shapes = ClassShapes(data, trial.evidence, trial.features)

    @cache
    def without_bags() -> CrossFit:
        row_folds = trial.bag_folds(likelihood)[data.sample_bags]
        refits = shapes.refits(likelihood.refits(trial.cross_fit), row_folds)
        return likelihood.cross_fit_at(trial.cross_fit.prior, np.hstack(refits))

    @cache
    def without_rows() -> HeldOutRows:
        if scores_rows_by_bag_folds(likelihood):
            return trial.held_out_rows(likelihood, without_bags())
        refits = shapes.refits(result.held_out.parameters, result.held_out.folds)
        return score_held_out(trial.features.sample, trial.evidence.label_basis, refits)

    if trial.by_label or not likelihood.holds_out:
        lead = lead_in_telling_bags(data, trial.evidence, without_rows(), result.held_out)
    else:
        lead, _ = likelihood.gain(without_bags(), trial.cross_fit)
    if lead < 0:
        return None
    return replace(
        result,
        parameters=shapes.improved(result.parameters),
        held_out=without_rows(),
        held_out_bags=trial.held_out_bags(likelihood, without_bags()) if likelihood.holds_out else None,
    )


def _can_describe_classes(result: MethodResult) -> bool:
    data = result.data
    evidence = result.evidence
    encoder = result.features.map.encoder
    distinct_rows = len(data.sample_bags)
    are_all_here = data.complete and evidence.totals.held_share >= tuning.NEARLY_ALL_ROWS
    are_few_and_distinct = data.draws.sum() <= min(2 * distinct_rows, tuning.FEW_ROWS)
    is_quick = distinct_rows * evidence.class_count * encoder.dense_width**2 <= _MOST_WORK
    smallest_class = (evidence.shares.T @ data.bags.rows).min()
    return bool(
        evidence.is_exact
        and are_all_here
        and are_few_and_distinct
        and is_quick
        and _has_shape(encoder)
        and smallest_class >= tuning.SHAPE_LEAST_CLASS_ROWS
    )


def _has_shape(encoder: Encoder) -> bool:
    """Whether a Gaussian can describe the columns: some are numbers, and none is text or a sparse vector."""
    are_dense = all(isinstance(part, Scaler | Category) for part in (*encoder.strings, *encoder.vectors))
    has_numerals = any(isinstance(part, Numerals) for part in encoder.strings)
    return are_dense and bool(encoder.numbers.width or encoder.vectors or has_numerals)
