"""Which method suits the bags, as a table of named rules. The first that applies picks the method to try.

Held-out rows can overrule it in two ways. The likelihood replaces a mean map whose held-out loss is impossible, and
with very few bags a clearly better mean map replaces the likelihood. Both are in `selection.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass

from llp_spark.proportions import tuning
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.problem import LIKELIHOOD, MEAN_MAP


@dataclass(frozen=True)
class Situation:
    """What the rules look at.

    asked: the method that the user gave, or "auto".
    holds: whether a class looks the same in every bag; None if there are too few bags to test that.
    has_all_rows: whether the sample holds them.
    checks_all_bags: whether it holds enough of every bag to check its totals.
    labels_per_parameter: how many labelled rows the bags are worth, for each parameter of the model.
    """

    asked: str
    evidence: Evidence
    holds: bool | None
    has_all_rows: bool
    checks_all_bags: bool
    labels_per_parameter: float


@dataclass(frozen=True)
class MethodRule:
    """`reason` is what the summary says."""

    name: str
    applies: Callable[[Situation], bool]
    method: str
    reason: str


RULES = (
    MethodRule("asked for the mean map", lambda bags: bags.asked == MEAN_MAP, MEAN_MAP, "As asked."),
    MethodRule("asked for the likelihood", lambda bags: bags.asked == LIKELIHOOD, LIKELIHOOD, "As asked."),
    MethodRule(
        "suppressed counts",
        lambda bags: bags.evidence.suppressed,
        LIKELIHOOD,
        "Only it can use counts that are suppressed.",
    ),
    MethodRule(
        "pure bags",
        lambda bags: bags.evidence.labelled,
        MEAN_MAP,
        "Every bag holds one class, so this is ordinary logistic regression.",
    ),
    MethodRule(
        "too few bags",
        lambda bags: bags.holds is None and (not bags.has_all_rows or bags.evidence.related is not None),
        MEAN_MAP,
        "There are too few bags for the likelihood.",
    ),
    MethodRule(
        "natural bags",
        lambda bags: bags.holds is False,
        LIKELIHOOD,
        "A class does not look the same in every bag, which the mean map would need.",
    ),
    MethodRule(
        "unchecked wrong totals",
        lambda bags: not bags.evidence.trusted.all() and not bags.checks_all_bags,
        LIKELIHOOD,
        "Some totals look wrong, and only it checks those of every bag.",
    ),
    MethodRule(
        "random bags",
        lambda bags: bags.evidence.dealt_at_random,
        LIKELIHOOD,
        "The bags differ little more than random ones do, and it learns most from those.",
    ),
    MethodRule(
        "large bags",
        lambda bags: not bags.has_all_rows or bags.labels_per_parameter > tuning.LABELS_PER_PARAMETER,
        MEAN_MAP,
        "Nothing shows a class to differ between bags, and the bags are large.",
    ),
    MethodRule(
        "small bags",
        lambda bags: True,
        LIKELIHOOD,
        "Both methods suit the bags, and it learns more from so few rows.",
    ),
)


def first_rule(situation: Situation) -> MethodRule:
    return next(rule for rule in RULES if rule.applies(situation))
