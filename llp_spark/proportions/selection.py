"""Choosing the method and the bandwidth from the bags alone."""

import logging
from typing import TypeVar

from llp_spark.proportions.likelihood.trial import LikelihoodTrial
from llp_spark.proportions.mean_map.estimates import lead_in_log_loss
from llp_spark.proportions.mean_map.trial import MeanMapTrial
from llp_spark.proportions.problem import AUTO, LIKELIHOOD, MEAN_MAP, MappedSample, Problem
from llp_spark.proportions.result import MethodResult

Trial = TypeVar("Trial", MeanMapTrial, LikelihoodTrial)

_LABELS_PER_PARAMETER = 30  # with bags worth this many labels, the mean map is as good as true labels
_FEW_BAGS_PER_CLASS = 2  # with more, a contest between the methods gained nothing
_CLEAR_LEAD = 1.0  # in standard errors
_NARROWER, _WIDER = (0.5, 0.25, 0.125), (2.0,)

log = logging.getLogger("llp_spark")


def select(problem: Problem, features: MappedSample, holds: bool | None) -> tuple[MeanMapTrial | LikelihoodTrial, str]:
    """The trial to finish on all rows, and why it was chosen. `holds`: whether a class looks the same in every bag."""
    log.info("Choosing the settings on held-out data")
    if problem.settings.method == MEAN_MAP:
        return MeanMapTrial.of(problem, features), "As asked."
    asked = problem.settings.method == LIKELIHOOD
    method, reason = (LIKELIHOOD, "As asked.") if asked else _method(problem, features, holds)
    by_label = holds is not False and not problem.suppressed and not problem.dealt_at_random
    if method == MEAN_MAP:
        mean_map = MeanMapTrial.of(problem, features)
        if holds is None or not mean_map.choice.impossible:
            return _best_bandwidth(mean_map), reason
        by_label, reason = False, "The mean map's held-out objective went below zero, so it does not suit."
    return _best_bandwidth(LikelihoodTrial.of(problem, features).tuned(by_label)), reason


def better_mean_map(learned: MethodResult) -> MeanMapTrial | None:
    """The mean map, if held-out rows clearly prefer it to a finished likelihood.

    With hardly a bag to hold out, the likelihood's prior is a mere guess, where the mean map chooses its own λ.
    """
    problem, features = learned.problem, learned.features
    if problem.settings.method != AUTO or problem.has_shares.sum() > _FEW_BAGS_PER_CLASS * problem.present.sum():
        return None
    mean_map = MeanMapTrial.of(problem, features)
    lead = lead_in_log_loss(problem, features.sample, mean_map.held_out, learned.held_out)
    return mean_map if lead > _CLEAR_LEAD and not mean_map.choice.impossible else None


def _method(problem: Problem, features: MappedSample, holds: bool | None) -> tuple[str, str]:
    if problem.suppressed:
        return LIKELIHOOD, "Only it can use counts that are suppressed."
    if problem.labelled:
        return MEAN_MAP, "Every bag holds one class, so this is ordinary logistic regression."
    if holds is None and not (problem.data.complete and problem.related is None):
        return MEAN_MAP, "There are too few bags for the likelihood."
    if holds is False:
        return LIKELIHOOD, "A class does not look the same in every bag, which the mean map would need."
    if not problem.trusted.all() and not problem.data.well_sampled.all():
        return LIKELIHOOD, "Some totals look wrong, and only it checks those of every bag."
    if problem.dealt_at_random:
        return LIKELIHOOD, "The bags differ little more than random ones do, and it learns most from those."
    parameters = features.map.width * problem.label_basis.shape[1]
    if not problem.data.complete or problem.worth_in_labels > _LABELS_PER_PARAMETER * parameters:
        return MEAN_MAP, "Nothing shows a class to differ between bags, and the bags are large."
    return LIKELIHOOD, "Both methods suit the bags, and it learns more from so few rows."


def _best_bandwidth(best: Trial) -> Trial:
    """Halve the bandwidth, or else double it, for as long as held-out data clearly prefer that."""
    problem, first = best.problem, best
    if problem.settings.bandwidth is not None or not problem.has_bandwidth:
        return best
    for bandwidths in (_NARROWER, _WIDER):
        for bandwidth in bandwidths if best is first else ():
            challenger = best.with_features(problem.features(bandwidth))
            if not challenger.beats(best):
                break
            best = challenger
    return best
