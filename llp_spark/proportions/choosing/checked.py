"""The two checks that can send a choice of method back: the paper's assumption, and totals that look wrong."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from llp_spark.data.bag_sample import BagSample, MappedSample
from llp_spark.proportions import tuning
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.sufficiency import without_bags
from llp_spark.proportions.bags.wrong_totals import wrong_in_sample
from llp_spark.proportions.likelihood.trial import LikelihoodTrial
from llp_spark.proportions.mean_map.trial import MeanMapTrial
from llp_spark.proportions.scores.intercept import Intercept
from llp_spark.proportions.trust.assumption import AssumptionTest, check_assumption
from llp_spark.proportions.trust.score_check import check_scores


@dataclass(frozen=True)
class Selection:
    """A method as it was tried on the sample, why it was chosen, and the test of the assumption that led there."""

    trial: MeanMapTrial | LikelihoodTrial
    reason: str
    test: AssumptionTest


def select_and_test(
    data: BagSample,
    evidence: Evidence,
    features: MappedSample,
    try_method: Callable[[bool | None], tuple[MeanMapTrial | LikelihoodTrial, str]],
) -> Selection:
    """Test the assumption on the features, try a method, and test it again on that method's scores.

    try_method: from whether the assumption holds to a trial and its reason.
    """
    test = check_assumption(data, evidence, features.sample)
    trial, reason = try_method(test.holds)
    if test.holds is False or evidence.labelled or evidence.suppressed:
        return Selection(trial, reason, test)
    held_out = Intercept(evidence, trial.features.sample).aligned(trial.held_out, trial.parameters)
    if check_scores(data, evidence, held_out).possible:
        return Selection(trial, reason, test)
    return Selection(*try_method(False), replace(test, holds=False, scores_fit=False))


def select_without_wrong_totals(select: Callable[[Evidence], Selection], evidence: Evidence) -> Selection:
    """Select, and select again without any totals that the trial shows to be wrong."""
    selection = select(evidence)
    for _ in range(0 if evidence.labelled else tuning.SCREENINGS):
        trial = selection.trial
        wrong = wrong_in_sample(trial.data, trial.evidence, trial.features.sample, trial.parameters)
        rest = without_bags(evidence, wrong)
        if np.array_equal(rest.trusted, trial.evidence.trusted):
            break
        selection = select(rest)
    return selection
