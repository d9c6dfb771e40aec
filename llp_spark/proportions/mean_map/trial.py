"""Fitting by the mean map: a trial on the sample, then all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.all_bags import AllBags
from llp_spark.proportions.bags.held_out import HeldOutBags, HeldOutRows, score_held_out
from llp_spark.proportions.likelihood.objective import deal_folds
from llp_spark.proportions.mean_map.bag_shares import estimate_bag_shares
from llp_spark.proportions.mean_map.estimates import CLEAR_LEAD, lead_in_log_loss
from llp_spark.proportions.problem import MappedSample, Problem
from llp_spark.proportions.result import MethodResult
from llp_spark.solver.fit_loss import (
    PENALTIES,
    SAFE_PENALTY,
    PenaltyChoice,
    choose_on_sample,
    fit_loss,
    solve_on_sample,
)

_REFIT_ROWS = 12_000
_MOST_NOISE = 100  # in a refit's class means, over that in the model's
BROKEN = (
    "The held-out objective went below zero, which shows that a class does not look the same in every bag. So lambda "
    f"was set to a safe {SAFE_PENALTY:g}. --method likelihood suits such bags."
)


@dataclass(frozen=True)
class MeanMapTrial:
    problem: Problem
    features: MappedSample
    choice: PenaltyChoice

    @staticmethod
    def of(problem: Problem, features: MappedSample) -> "MeanMapTrial":
        choice = choose_on_sample(problem.data, features.sample, problem.mean_map, _penalties(problem))
        return MeanMapTrial(problem, features, choice)

    def with_features(self, features: MappedSample) -> "MeanMapTrial":
        return self.of(self.problem, features)

    def beats(self, other: "MeanMapTrial") -> bool:
        lead = lead_in_log_loss(self.problem, self.features.sample, self.held_out, other.held_out)
        return not self.choice.impossible and lead > CLEAR_LEAD

    @property
    def parameters(self) -> np.ndarray:
        return self.choice.parameters

    @cached_property
    def held_out(self) -> HeldOutRows:
        sample = self.features.sample
        return score_held_out(sample, self.problem.label_basis, self.choice.fold_parameters)

    def finish(self, all_bags: AllBags | None) -> MethodResult:
        problem, features = self.problem, self.features
        fit = fit_loss(problem.data, features.map, features.sample, problem.mean_map, _penalties(problem), self.choice)
        solution, choice, penalty = fit.solution, fit.choice, fit.choice.penalty
        if all_bags is not None:
            if problem.settings.penalty is None and not choice.impossible:  # the same prior, on more rows
                penalty *= problem.totals.rows.sum() / all_bags.weight
            solution = all_bags.refine_mean_map(problem, features, penalty, solution)
        return MethodResult(
            problem,
            features,
            solution.parameters,
            penalty,
            solution.value,
            solution.converged,
            replace(self, choice=choice).held_out,
            self._held_out_bags(),
            (BROKEN,) if choice.impossible else (),
        )

    def _held_out_bags(self) -> HeldOutBags | None:
        """Refit on the sample without each fold of the bags, and estimate the shares of that fold's bags."""
        problem, sample, loss = self.problem, self.features.sample, self.problem.mean_map
        reported = problem.has_shares | ~problem.trusted
        known = reported & (np.bincount(sample.bags, sample.weights, len(problem.shares)) > 0)
        folds = np.full(len(known), -1)
        folds[known] = deal_folds(problem.data.bags.groups[known], len(loss.gram))
        leading = slice(_REFIT_ROWS)  # the sample is in random order
        part = Block(sample.design.take(leading), sample.bags[leading], sample.weights[leading])
        rank, refits = np.linalg.matrix_rank(loss.gram, rtol=1e-10), {}

        def noise(gram: np.ndarray) -> float:
            return float(gram.sum() * loss.target_shares @ loss.mixing.inverse(gram).diagonal())

        for fold in range(folds.max() + 1):
            weights = part.weights * (known & problem.trusted & (folds != fold))[part.bags]
            gram = loss.mixing.gram(part.bags, weights)
            # Without some bags the classes may hardly differ. Such a refit is slow, and says nothing of the model.
            if np.linalg.matrix_rank(gram, rtol=1e-10) >= rank and noise(gram) < _MOST_NOISE * noise(loss.gram):
                shares = np.maximum(gram.sum(axis=0) / gram.sum(), 1e-9)
                rest = replace(loss, in_target=1.0 * known, target_shares=shares / shares.sum(), gram=gram)
                refits[fold] = solve_on_sample(rest, part, weights, self.choice.penalty, self.choice.parameters)
        return estimate_bag_shares(problem, sample, folds, refits)


def _penalties(problem: Problem) -> Sequence[float]:
    return PENALTIES if problem.settings.penalty is None else [problem.settings.penalty]
