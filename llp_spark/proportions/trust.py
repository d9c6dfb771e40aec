"""How far a fit can be trusted, judged without labels."""

from dataclasses import replace

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.proportions.assumption import AssumptionTest
from llp_spark.proportions.bag_features import between_bags, identifying_features, leading_rows
from llp_spark.proportions.bounds import condition_number, error_bound, sensitivity
from llp_spark.proportions.counts import counts_of, modelled
from llp_spark.proportions.estimates import estimate_quality
from llp_spark.proportions.held_out import HeldOutBags
from llp_spark.proportions.intercept import Intercept
from llp_spark.proportions.problem import MEAN_MAP, Learned, Problem
from llp_spark.proportions.summary import BagFit, Trust
from llp_spark.proportions.totals import show_key

CONFIDENT, CAUTIOUS, UNINFORMATIVE = "confident", "cautious", "uninformative"
_SHOWN_BAGS, _WORST_BAGS = 300, 5
_LEAST_SHOWN_ROWS = 5  # the totals of a smaller bag come close to a row's label
_MANY_BAGS = 100


def judge(problem: Problem, learned: Learned, test: AssumptionTest) -> Trust:
    trust = Trust(CAUTIOUS, (), test)
    if not problem.suppressed:
        trust = _with_mixing_figures(trust, problem, learned)
    misfit = None
    if learned.held_out_bags is not None:
        trust, misfit = _with_held_out_bags(trust, problem, learned.held_out_bags)
    verdict, reasons = _verdict(trust, problem, learned, misfit)
    return replace(trust, verdict=verdict, reasons=tuple(reasons))


def _with_mixing_figures(trust: Trust, problem: Problem, learned: Learned) -> Trust:
    used, sample = problem.shares.any(axis=1), learned.features.sample
    shares, rows = problem.shares[used][:, problem.present], problem.data.bags.rows[used]
    trust = replace(trust, condition_number=condition_number(shares, rows))
    if trust.condition_number is None or (trust.assumption.holds is False and not problem.labelled):
        return trust
    # A refit's level leans away from its held-out bags' shares, which would pass for ranking them the wrong way round.
    held_out = Intercept(problem, sample).aligned(learned.held_out, learned.parameters)
    log_loss, accuracy, auc = estimate_quality(problem, sample, held_out)
    trust = replace(trust, log_loss=log_loss, accuracy=accuracy, auc=auc, sensitivity=sensitivity(problem, sample))
    if len(shares) > shares.shape[1] or learned.features.bandwidth is None or sample.design.sparse is not None:
        return trust
    target_rows = problem.in_target @ problem.data.bags.rows
    return replace(trust, error_bound=error_bound(shares, rows, problem.target_shares[problem.present], target_rows))


def _with_held_out_bags(trust: Trust, problem: Problem, found: HeldOutBags) -> tuple[Trust, float | None]:
    """Also returns the bags' misses over what chance alone would give."""
    totals = problem.totals
    counts, mean = counts_of(problem).take(found.bags), found.shares.T[modelled(len(totals.classes))]
    reported, rows = totals.shares[found.bags], totals.rows[found.bags]
    known = ~np.isnan(reported).any(axis=1) & counts.weight.any(axis=0)
    if np.count_nonzero(known) < 2:
        return trust, None
    weights, shares = rows[known], reported[known]
    others = (weights @ shares - weights[:, None] * shares) / (weights.sum() - weights)[:, None]
    error, guess = (
        np.average(np.abs(shares - guess).sum(axis=1) / 2, 0, weights) for guess in (found.shares[known], others)
    )

    surprises = np.abs(counts.residuals(mean, counts.bag_effect(mean))).max(axis=0)
    shown = np.flatnonzero(known & (problem.data.bags.rows[found.bags] >= _LEAST_SHOWN_ROWS))

    def describe(places: np.ndarray) -> tuple[BagFit, ...]:
        return tuple(
            BagFit(
                show_key(totals.keys[found.bags[at]].as_py()),
                float(rows[at]),
                tuple(reported[at].tolist()),
                tuple(found.shares[at].tolist()),
                float(surprises[at]),
            )
            for at in places
        )

    trust = replace(
        trust,
        share_error=float(error),
        guess_error=float(guess),
        worst_bags=describe(shown[np.argsort(-surprises[shown], kind="stable")[:_WORST_BAGS]]),
        held_out_bags=describe(shown[np.argsort(found.bags[shown])[:_SHOWN_BAGS]]),
    )
    return trust, float(np.mean(np.square(counts.residuals(mean, 0.0))[:, known]))


def _verdict(trust: Trust, problem: Problem, learned: Learned, misfit: float | None) -> tuple[str, list[str]]:
    holds = True if problem.labelled else trust.assumption.holds
    rows = leading_rows(problem)
    scores = learned.features.sample.design.take(rows).dot(learned.parameters)
    between = float(np.mean(between_bags(scores, problem.data.sample_bags[rows])))
    majority = problem.target_shares.max()
    rows_learned = trust.accuracy is not None and (
        trust.accuracy.lower > majority + (1 - majority) / 20 or (trust.auc is not None and trust.auc.lower > 0.55)
    )
    skill = 1 - trust.share_error / trust.guess_error if trust.share_error is not None and trust.guess_error else None

    if not problem.labelled and (names := identifying_features(problem)):
        return UNINFORMATIVE, [
            f"Some features merely identify the bag: {quote_some(names)}. So the model can match every total without "
            "learning anything about rows. Leave them out, or use bags that cut across them."
        ]
    if holds is False and between > 0.95:
        return UNINFORMATIVE, [
            "The predictions hardly vary within a bag: the features tell bags apart, not rows. Add features of the "
            "rows, or use bags that mix them more."
        ]
    if not rows_learned and not problem.suppressed and problem.worth_in_labels < 25 and (skill or 0) < 0.3:
        return UNINFORMATIVE, [
            "The bags' shares are all but equal, or the bags too few, to show what sets the classes apart. Add bags "
            "whose shares differ, or cut these into smaller ones."
        ]
    if not rows_learned and (skill is None or skill < 0.03) and (skill is not None or trust.accuracy is not None):
        return UNINFORMATIVE, [
            "On held-out data the model is not clearly better than guessing. Add features or bags, and check that the "
            "totals belong to these rows."
        ]

    doubts = [] if learned.converged else ["The fit stopped short of its optimum."]
    if holds is None:
        doubts.append(
            "With no more bags than classes, it cannot be confirmed that a class looks the same in every bag, and the "
            "model and its estimates rest on that. One more bag would allow a test."
        )
    elif holds and trust.accuracy is not None and rows_learned and trust.accuracy.upper - trust.accuracy.lower < 0.15:
        return CAUTIOUS if doubts else CONFIDENT, doubts or ["The bags support the estimates of row-level quality."]
    elif holds is False and problem.settings.method == MEAN_MAP:
        doubts.append("The mean map needs a class to look the same in every bag, and it does not. Try --method auto.")
    elif len(problem.data.bags) >= _MANY_BAGS and (skill or 0) > 0.25 and between < 0.5 and (misfit or 9) < 2:
        support = "Many held-out bags are predicted about as well as chance allows, and predictions vary within bags."
        return CAUTIOUS if doubts else CONFIDENT, doubts or [support]
    elif holds:
        doubts.append("The bags pin down the quality of row-level predictions only loosely. More bags would help.")
    else:
        doubts.append(
            "The model assumes that, given its features, a row's class does not depend on its bag. Totals cannot "
            "confirm that, so good held-out shares do not prove that rows are right. Check a few rows if you can."
        )
    return CAUTIOUS, doubts
