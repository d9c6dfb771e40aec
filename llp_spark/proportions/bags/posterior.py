"""The sample's probabilities by bag: their means, and what they become given the bags' shares."""

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.bags.shifts import ScoredRows, solve_shifts
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.problem import Problem
from llp_spark.solver.objective import softmax


def sample_shares(problem: Problem, sample: Block, parameters: np.ndarray) -> np.ndarray:
    """Bags × classes: the mean probabilities of each bag's rows in the sample; zero if it has none there."""
    probabilities = softmax(class_scores(sample.design.dot(parameters), problem.label_basis))[0]
    return ScoredRows(probabilities, sample.weights, sample.bags, len(problem.shares)).means(probabilities)


def given_shares(
    problem: Problem, scores: np.ndarray, classes: np.ndarray | slice = slice(None), tolerance: float = 1e-6
) -> np.ndarray:
    """`scores` is rows × `classes`. A bag stays as it is if its shares are unknown, or the sample holds too little."""
    data, shares = problem.data, problem.totals.shares[:, classes]
    usable = data.well_sampled & problem.trusted & np.isclose(shares.sum(axis=1), 1)
    usable &= np.bincount(data.sample_bags, data.sample_weights, len(usable)) > 0
    rows = ScoredRows(scores, data.sample_weights, data.sample_bags, len(usable)).of_bags(usable)
    sizes = rows.sum(np.ones(len(rows.bags)))
    counts, noise = shares[usable] * sizes[:, None], problem.totals.noise[0][usable] * np.square(sizes)
    shifts, steps = np.zeros(shares.shape), round(-2 * np.log10(tolerance))
    shifts[usable] = solve_shifts(rows, counts, noise, tolerance=tolerance, max_steps=steps)
    return softmax(np.add(scores, shifts[data.sample_bags], order="F"))[0]
