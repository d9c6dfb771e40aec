"""The mean map with its first step taken in advance. The bags' sums are exact; of the rows, a sample is left."""

from dataclasses import dataclass

import numpy as np

from llp_spark.data.bag_sample import Block
from llp_spark.numerics import ratio
from llp_spark.proportions.bags.averages import within_bags
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import class_scores
from llp_spark.proportions.increments.stored_bags import StoredBags
from llp_spark.proportions.mean_map.loss import MeanMap, mean_map_of
from llp_spark.proportions.mean_map.mixing import MixingSums
from llp_spark.solver.objective import softmax


@dataclass(frozen=True)
class StoredMeanMap(MeanMap):
    """Gives any part of the sample, such as a fold, the sums that the same part of all rows would have.

    expected: bags × classes, a guess at the mean probabilities of each bag of the target; zero for the others.
    exact_sums, exact_expected: features × classes, ψ summed over all rows under P, and under `expected`.
    thinning: see `StoredBags`.
    """

    expected: np.ndarray
    exact_sums: np.ndarray
    exact_expected: np.ndarray
    thinning: np.ndarray

    @staticmethod
    def of(stored: StoredBags, evidence: Evidence) -> "StoredMeanMap":
        expected = np.clip(np.nan_to_num(evidence.totals.shares), 0, 1) * evidence.in_target[:, None]
        expected = ratio(expected, expected.sum(axis=1, keepdims=True))
        exact_sums, exact_expected = np.hsplit(stored.add_up(np.hstack([evidence.shares, expected])), 2)
        return StoredMeanMap(
            **vars(mean_map_of(evidence)),
            expected=expected,
            exact_sums=exact_sums,
            exact_expected=exact_expected,
            thinning=stored.thinning,
        )

    def sum_bags(self, block: Block, weights: np.ndarray) -> MixingSums:
        """`block` is the whole sample, and `weights` picks the part."""
        # A fold of all rows deviates from its share of the sums as the sample's fold does, but by √thinning as much.
        share = weights.sum() / block.weights.sum()
        deviations = (weights - share * block.weights) * np.sqrt(self.thinning[block.bags])
        gram, sums = self.mixing.sums(block, deviations)
        gram = gram + share * self.gram
        sums = sums + share * self.exact_sums

        # The log-normaliser's gradient, Σ p(y | x) ψ(x), has the sample's error, which would drown a rare class. With
        # `expected` in place of p that error is known, and moving the class means by it cancels most of the true one.
        expected = self.expected[block.bags]
        of_sample = block.design.transposed_dot(expected * weights[:, None])
        of_all = block.design.transposed_dot(expected * deviations[:, None]) + share * self.exact_expected
        known = (of_sample[-1] > 0) & (of_all[-1] > 0)
        errors = np.zeros_like(sums)
        errors[:, known] = of_sample[:, known] / of_sample[-1, known] - of_all[:, known] / of_all[-1, known]
        return gram, sums + errors @ self.mixing.adjusted(gram)

    def deviation(self, block: Block, point: np.ndarray) -> float:
        """Only the sample gives the log-normaliser, so what is left of its noise does not fall with more rows."""
        scores = class_scores(block.design.dot(point), self.label_basis)
        scores -= scores.mean(axis=1, keepdims=True)
        _, normalisers = softmax(scores)
        weights = block.weights * self.in_target[block.bags]
        left = within_bags(normalisers - (scores * self.expected[block.bags]).sum(axis=1), block.bags, weights)
        unsampled_per_row = ratio(1, self.thinning[block.bags]) - 1
        of_sampling = np.average(unsampled_per_row * left**2, 0, weights)
        return float(np.sqrt(super().deviation(block, point) ** 2 + of_sampling))
