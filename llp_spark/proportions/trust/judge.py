"""How far a fit can be trusted, judged without labels."""

import logging
from dataclasses import replace

import numpy as np

from llp_spark.errors import quote_some
from llp_spark.proportions.bags.counts import counts_of, modelled
from llp_spark.proportions.bags.held_out import HeldOutBags, HeldOutRows
from llp_spark.proportions.bags.intercept import Intercept
from llp_spark.proportions.bags.totals import show_key
from llp_spark.proportions.mean_map.bounds import condition_number, error_bound, feature_radius, sensitivity
from llp_spark.proportions.mean_map.estimates import Bias, estimate_quality
from llp_spark.proportions.problem import Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.proportions.summary import BagFit, Trust
from llp_spark.proportions.trust.assumption import AssumptionTest
from llp_spark.proportions.trust.bag_features import between_bags, identifying_features, leading_rows
from llp_spark.proportions.trust.named_bags import may_name
from llp_spark.proportions.trust.score_check import check_scores
from llp_spark.proportions.trust.skill import bag_evidence, shares_differ
from llp_spark.proportions.trust.verdict import CAUTIOUS, UNINFORMATIVE, Findings, decide

_SHOWN_BAGS, _WORST_BAGS = 300, 5
_LOGGED_BAGS = 20
_FIRM_WIDTH = 0.15  # of the accuracy's interval
_USEFUL_AUC = 0.55
_USEFUL_SHARE = 0.05  # of the majority guess's errors, that a model must avoid
_SCREENED_MISS = 8.0  # the mean squared miss of a wrong total that is not found, in binomial variances

log = logging.getLogger("llp_spark")


def judge(learned: MethodResult, test: AssumptionTest, by_mean_map: bool) -> Trust:
    problem = learned.problem
    # A refit's level leans away from its held-out bags' shares, which would pass for ranking them the wrong way round.
    held_out = Intercept(problem, learned.features.sample).aligned(learned.held_out, learned.parameters)
    scores = check_scores(problem, held_out)

    trust = _with_set_aside(Trust(CAUTIOUS, (), test), problem)
    if not by_mean_map:
        trust = replace(trust, spread_kept=learned.belief.share, misfit=learned.belief.misfit)
    if not problem.suppressed:
        trust = _with_mixing_figures(trust, learned, held_out, Bias(scores.leaning, _hidden_errors(problem)))
    if learned.held_out_bags is not None:
        trust = _with_held_out_bags(trust, problem, learned.held_out_bags)

    evidence = Findings(
        bags=int((problem.taught_by & problem.totals.is_reported).sum()),
        holds=True if problem.labelled else test.holds,
        shares_differ=shares_differ(counts_of(problem)),
        from_bags=_bag_evidence(problem, learned.held_out_bags),
        from_rows=scores.evidence,
        share_gain=_share_gain(trust),
        estimates_are_firm=_estimates_are_firm(trust, problem.target_shares.max()),
        misfit=np.inf if trust.misfit is None else trust.misfit,
        least_real=learned.belief.least / learned.belief.share,
        between_bags=_between_bags(learned),
        keys=() if problem.labelled else tuple(identifying_features(problem)),
        wrong_bags=trust.set_aside,
        by_mean_map=by_mean_map,
        converged=learned.converged,
    )
    verdict, reasons = decide(evidence)
    if verdict == UNINFORMATIVE:  # its estimates would be mostly the luck of the refits
        trust = replace(trust, log_loss=None, accuracy=None, auc=None)
    return replace(trust, verdict=verdict, reasons=reasons)


def _with_set_aside(trust: Trust, problem: Problem) -> Trust:
    wrong = np.flatnonzero(~problem.trusted)
    if not len(wrong):
        return trust
    named = may_name(problem)[wrong]
    if len(unnamed := wrong[~named]):  # whoever runs the fit has the data, and needs to find them
        keys = map(show_key, problem.totals.keys.take(unnamed[:_LOGGED_BAGS]).to_pylist())
        log.warning("Set aside, and not named in the model: %s.", quote_some(keys, len(unnamed), _LOGGED_BAGS))
    shown = wrong[named][:_SHOWN_BAGS]
    names = sorted(map(show_key, problem.totals.keys.take(shown).to_pylist()))
    return replace(trust, set_aside=len(wrong), set_aside_bags=tuple(names))


def _hidden_errors(problem: Problem) -> float:
    """The share of the bags' differences that may be wrong totals still, if as many again were too near to be found."""
    wrong, size = np.mean(~problem.trusted), np.median(problem.totals.population)
    return float(wrong * _SCREENED_MISS / (1 + size * problem.share_spread))


def _with_mixing_figures(trust: Trust, learned: MethodResult, held_out: HeldOutRows, bias: Bias) -> Trust:
    problem, sample = learned.problem, learned.features.sample
    used = problem.has_shares
    shares, rows = problem.shares[used][:, problem.present], problem.data.bags.rows[used]
    trust = replace(trust, condition_number=condition_number(shares, rows))
    if trust.condition_number is None or (trust.assumption.holds is False and not problem.labelled):
        return trust
    log_loss, accuracy, auc = estimate_quality(problem, sample, held_out, bias)
    trust = replace(trust, log_loss=log_loss, accuracy=accuracy, auc=auc, sensitivity=sensitivity(problem, sample))
    if len(shares) > shares.shape[1] or learned.features.bandwidth is None or sample.design.sparse is not None:
        return trust
    target_rows = problem.in_target @ problem.data.bags.rows
    bound = error_bound(shares, rows, problem.target_shares[problem.present], target_rows)
    return replace(trust, error_bound=bound * feature_radius(sample))


def _with_held_out_bags(trust: Trust, problem: Problem, found: HeldOutBags) -> Trust:
    totals = problem.totals
    counts = counts_of(problem.as_reported).take(found.bags)
    mean = found.shares.T[modelled(len(totals.classes))]
    reported, rows = totals.shares[found.bags], totals.rows[found.bags]
    known = ~np.isnan(reported).any(axis=1) & counts.weight.any(axis=0)
    if np.count_nonzero(known) < 2:
        return trust
    weights, shares = rows[known], reported[known]
    others = (weights @ shares - weights[:, None] * shares) / (weights.sum() - weights)[:, None]
    error, guess = (
        np.average(np.abs(shares - guess).sum(axis=1) / 2, 0, weights) for guess in (found.shares[known], others)
    )

    bag_effect = counts_of(problem).take(found.bags).bag_effect(mean)
    surprises = np.abs(counts.residuals(mean, bag_effect)).max(axis=0)
    shown = np.flatnonzero(known & may_name(problem)[found.bags])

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

    return replace(
        trust,
        share_error=float(error),
        guess_error=float(guess),
        worst_bags=describe(shown[np.argsort(-surprises[shown], kind="stable")[:_WORST_BAGS]]),
        held_out_bags=describe(shown[np.argsort(found.bags[shown])[:_SHOWN_BAGS]]),
    )


def _bag_evidence(problem: Problem, found: HeldOutBags | None) -> float:
    if found is None:
        return 0.0
    counts = counts_of(problem, found.seen).take(found.bags)
    predicted = found.shares.T[modelled(len(problem.totals.classes))]
    return bag_evidence(counts, predicted, found.folds, problem.data.bags.groups[found.bags])


def _share_gain(trust: Trust) -> float | None:
    if trust.share_error is None or not trust.guess_error:
        return None
    return 1 - trust.share_error / trust.guess_error


def _estimates_are_firm(trust: Trust, majority: float) -> bool:
    if trust.accuracy is None or trust.accuracy.upper - trust.accuracy.lower >= _FIRM_WIDTH:
        return False
    ranks_well = trust.auc is not None and trust.auc.lower > _USEFUL_AUC
    return ranks_well or trust.accuracy.lower > majority + _USEFUL_SHARE * (1 - majority)


def _between_bags(learned: MethodResult) -> float:
    rows = leading_rows(learned.problem)
    scores = learned.features.sample.design.take(rows).dot(learned.parameters)
    return float(np.mean(between_bags(scores, learned.problem.data.sample_bags[rows])))
