"""From a data set and its totals to a fitted model."""

from dataclasses import dataclass, replace

import numpy as np

from llp_spark.errors import InputError, quote_some
from llp_spark.proportions.all_bags import AllBags
from llp_spark.proportions.bags.intercept import Intercept
from llp_spark.proportions.likelihood.calibration import calibrated, tempered
from llp_spark.proportions.likelihood.class_shapes import has_class_shapes
from llp_spark.proportions.likelihood.trial import LikelihoodTrial
from llp_spark.proportions.likelihood.wrong_totals import wrong_in_sample
from llp_spark.proportions.mean_map.trial import MeanMapTrial
from llp_spark.proportions.memory import check_memory
from llp_spark.proportions.model import FittedProportions
from llp_spark.proportions.prevalence.reference import build_reference
from llp_spark.proportions.problem import LIKELIHOOD, MEAN_MAP, Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.proportions.selection import better_mean_map, select
from llp_spark.proportions.summary import ProportionsSummary
from llp_spark.proportions.trust.assumption import AssumptionTest, check_assumption
from llp_spark.proportions.trust.importance import feature_importance
from llp_spark.proportions.trust.judge import judge
from llp_spark.proportions.trust.score_check import check_scores

_SHAPES_USED = "Held-out data bore out the shapes of the classes, so those were used too."
_MEAN_MAP_WON = "Both methods suit the bags, and it did better on held-out rows."
_SCREENINGS = 2  # the worst totals can hide the next worst


@dataclass(frozen=True)
class _Choice:
    trial: MeanMapTrial | LikelihoodTrial
    reason: str
    test: AssumptionTest


def fit_proportions(problem: Problem, all_bags: AllBags | None = None) -> FittedProportions:
    """Choose a method on the sample, fit it to all rows, calibrate it, and judge the result.

    all_bags: where the bags are too many for the driver, `problem` holds some of them, and this reaches the rest.
    """
    check_memory(problem)
    learned, choice = _finish(_choose(problem), all_bags)
    learned = replace(learned, parameters=learned.level(learned.parameters))
    if not np.isfinite(learned.parameters).all():
        raise InputError("The fit did not end in finite numbers. Give a larger --reg-param.")

    summary = _summary(learned, choice)
    summary = summary if all_bags is None else all_bags.describe(summary)
    reference = build_reference(learned.problem, learned, choice.test)
    return FittedProportions(
        learned.features.map, learned.parameters, problem.label_basis, summary, reference=reference
    )


def _finish(choice: _Choice, all_bags: AllBags | None) -> tuple[MethodResult, _Choice]:
    trial = choice.trial
    learned = trial.finish(all_bags)
    if isinstance(trial, MeanMapTrial):
        return learned, choice

    may_use_shapes = all_bags is None and choice.test.holds is not False and has_class_shapes(learned.problem)
    if may_use_shapes and (shaped := trial.with_class_shapes(learned)):
        learned, choice = shaped, replace(choice, reason=f"{choice.reason} {_SHAPES_USED}")
    learned = tempered(learned) if trial.by_label else calibrated(learned)

    if trial.by_label and (mean_map := better_mean_map(learned)):
        return mean_map.finish(all_bags), replace(choice, trial=mean_map, reason=_MEAN_MAP_WON)
    return learned, choice


def _summary(learned: MethodResult, choice: _Choice) -> ProportionsSummary:
    problem, by_mean_map = learned.problem, isinstance(choice.trial, MeanMapTrial)
    data, totals = problem.data, problem.totals
    notes = [*totals.notes, *learned.notes]
    if (held := totals.rows.sum() / totals.population.sum()) < 0.9:
        notes.append(
            f"The rows are {100 * held:.2g}% of those that the totals count, and are taken as a random sample of them."
        )
    if absent := [name for name, present in zip(totals.classes, problem.present, strict=True) if not present]:
        notes.append(f"No bag with rows holds any of {quote_some(absent)}, so no row is predicted to.")
    return ProportionsSummary(
        classes=totals.classes,
        target_shares=tuple(problem.target_shares.tolist()),
        rows=data.survey.fingerprint.rows,
        bags=len(data.bags),
        unused_bags=totals.unused_bags,
        method=MEAN_MAP if by_mean_map else LIKELIHOOD,
        reason=choice.reason,
        kernel=problem.settings.kernel if problem.has_bandwidth else "linear",
        bandwidth=learned.features.bandwidth,
        penalty=learned.penalty,
        objective=learned.objective,
        passes=data.passes,
        converged=bool(learned.converged),
        trust=judge(learned, choice.test, by_mean_map),
        importance=feature_importance(problem, learned),
        notes=tuple(notes),
    )


def _choose(problem: Problem) -> _Choice:
    """Try the problem on the sample, and again without any totals that the trial shows to be wrong."""
    choice = _try(problem)
    for _ in range(0 if problem.labelled else _SCREENINGS):
        trial = choice.trial
        wrong = wrong_in_sample(trial.problem, trial.features.sample, trial.parameters)
        rest = problem.without(wrong)
        if np.array_equal(rest.trusted, trial.problem.trusted):
            break
        choice = _try(rest)
    return choice


def _try(problem: Problem) -> _Choice:
    """Test the paper's assumption on the features, pick a method by it, and test it again on that method's scores."""
    features = problem.features(problem.settings.bandwidth or 1.0)
    factors, pattern = problem.totals.noise
    test = check_assumption(problem.data, features.sample, problem.shares, factors * pattern.trace())
    trial, reason = select(problem, features, test.holds)
    if test.holds is False or problem.labelled or problem.suppressed:
        return _Choice(trial, reason, test)
    held_out = Intercept(problem, trial.features.sample).aligned(trial.held_out, trial.parameters)
    if check_scores(problem, held_out).possible:
        return _Choice(trial, reason, test)
    return _Choice(*select(problem, features, False), replace(test, holds=False, scores_fit=False))
