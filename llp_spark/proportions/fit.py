"""From a data set and its totals to a fitted model."""

import numpy as np

from llp_spark.errors import InputError
from llp_spark.proportions.assumption import check_assumption
from llp_spark.proportions.fitted import Fitted
from llp_spark.proportions.problem import MEAN_MAP, Problem
from llp_spark.proportions.summary import Summary, Trust
from llp_spark.solver.learner import PENALTIES, fit_loss


def fit_proportions(problem: Problem) -> Fitted:
    data, totals, settings = problem.data, problem.totals, problem.settings
    features = problem.features(settings.bandwidth or 1.0)
    factors, pattern = problem.noise
    test = check_assumption(data, features.sample, problem.shares, factors * pattern.trace())
    penalties = PENALTIES if settings.penalty is None else [settings.penalty]
    fit = fit_loss(data, features.map, features.sample, problem.mean_map, penalties)
    if not np.isfinite(fit.solution.parameters).all():
        raise InputError("The fit did not end in finite numbers. Give a larger --reg-param.")
    summary = Summary(
        classes=totals.classes,
        target_shares=tuple(problem.target_shares.tolist()),
        rows=int(data.bags.rows.sum()),
        bags=len(data.bags),
        unused_bags=totals.unused_bags,
        method=MEAN_MAP,
        reason="",
        kernel=settings.kernel,
        bandwidth=features.bandwidth,
        penalty=fit.choice.penalty,
        objective=fit.solution.value,
        passes=data.passes,
        converged=fit.solution.converged,
        trust=Trust("cautious", (), test),
        notes=totals.notes,
    )
    return Fitted(features.map, fit.solution.parameters, problem.label_basis, summary)
