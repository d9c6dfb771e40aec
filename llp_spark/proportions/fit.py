"""From a data set and its totals to a fitted model."""

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.all_bags import AllBags
from llp_spark.proportions.assumption import check_assumption
from llp_spark.proportions.by_mean_map import MeanMapTrial
from llp_spark.proportions.class_shapes import has_class_shapes, with_class_shapes
from llp_spark.proportions.fitted import Fitted
from llp_spark.proportions.importance import feature_importance
from llp_spark.proportions.problem import LIKELIHOOD, MEAN_MAP, Problem
from llp_spark.proportions.reference import build_reference
from llp_spark.proportions.selection import select
from llp_spark.proportions.summary import Summary
from llp_spark.proportions.trust import judge


def fit_proportions(problem: Problem, all_bags: AllBags | None = None) -> Fitted:
    """Test the paper's assumption, choose a method on the sample, fit it to all rows, and judge the result.

    all_bags: where the bags are too many for the driver, `problem` holds some of them, and this reaches the rest.
    """
    data, totals = problem.data, problem.totals
    features = problem.features(problem.settings.bandwidth or 1.0)
    factors, pattern = problem.totals.noise
    test = check_assumption(data, features.sample, problem.shares, factors * pattern.trace())
    trial, reason = select(problem, features, test)
    learned = trial.finish(all_bags)
    if not isinstance(trial, MeanMapTrial) and all_bags is None and has_class_shapes(problem):
        learned = with_class_shapes(problem, learned, by_label=test.holds is not False)
        reason += " The rows are few, so the shapes of the classes were used too."
    if not np.isfinite(learned.parameters).all():
        raise InputError("The fit did not end in finite numbers. Give a larger --reg-param.")
    notes = [*totals.notes, *learned.notes]
    if (held := totals.rows.sum() / totals.population.sum()) < 0.9:
        notes.append(
            f"The rows are {100 * held:.2g}% of those that the totals count, and are taken as a random sample of them."
        )
    if absent := [name for name, present in zip(totals.classes, problem.present, strict=True) if not present]:
        notes.append(f"No bag with rows holds any of {quote_some(absent)}, so no row is predicted to.")
    summary = Summary(
        classes=totals.classes,
        target_shares=tuple(problem.target_shares.tolist()),
        rows=int(data.bags.rows.sum()),
        bags=len(data.bags),
        unused_bags=totals.unused_bags,
        method=MEAN_MAP if isinstance(trial, MeanMapTrial) else LIKELIHOOD,
        reason=reason,
        kernel=problem.settings.kernel if problem.has_bandwidth else "linear",
        bandwidth=learned.features.bandwidth,
        penalty=learned.penalty,
        objective=learned.objective,
        passes=data.passes,
        converged=bool(learned.converged),
        trust=judge(problem, learned, test),
        importance=feature_importance(problem, learned),
        notes=tuple(notes),
    )
    summary = summary if all_bags is None else all_bags.describe(summary)
    reference = build_reference(problem, learned, test)
    return Fitted(learned.features.map, learned.parameters, problem.label_basis, summary, reference=reference)
