"""The mean map (Quadrianto, Smola, Caetano and Le 2009).

With class means C, target shares p and mean operator μ_y = p(y) C_y, it minimises

    mean over the target of log Σ_y exp⟨θ_y, ψ(x)⟩  −  Σ_y ⟨θ_y, μ_y⟩  +  λ‖θ‖².

ψ ends in a constant whose parameter is not penalised. That makes the mean probability over the target equal p.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from llp_spark.data.dataset import Block
from llp_spark.proportions.mean_map.mixing import Mixing
from llp_spark.solver.fit_loss import Loss
from llp_spark.solver.objective import Evaluation, softmax

MixingSums = tuple[np.ndarray, np.ndarray]

_CACHED_CELLS = 2**16
_MANY_OUTPUTS = 16  # from here on, points gain nothing from sharing a product


def plain_labels(classes: int) -> np.ndarray:
    """The label basis of the identity kernel. Two classes need only their difference, which halves the work."""
    return np.array([[-1.0], [1.0]]) / np.sqrt(2) if classes == 2 else np.eye(classes)


def class_scores(scores: np.ndarray, label_basis: np.ndarray) -> np.ndarray:
    """Rows × classes from rows × outputs, kept column-major."""
    return np.array(scores, np.float64, order="F") if _is_identity(label_basis) else (label_basis @ scores.T).T


def _is_identity(basis: np.ndarray) -> bool:
    return basis.shape[0] == basis.shape[1] == np.count_nonzero(basis) and bool((basis.diagonal() == 1).all())


def prior_parameters(width: int, shares: np.ndarray, label_basis: np.ndarray) -> np.ndarray:
    """Parameters that give every row the probabilities `shares`."""
    parameters = np.zeros((width, label_basis.shape[1]))
    parameters[-1] = intercept_of(np.log(np.maximum(shares, 1e-9)), label_basis)
    return parameters


def intercept_of(scores: np.ndarray, label_basis: np.ndarray) -> np.ndarray:
    """The outputs that give these class scores, up to a constant."""
    return np.linalg.lstsq(label_basis - label_basis.mean(axis=0), scores - scores.mean())[0]


def entropy(shares: np.ndarray) -> float:
    return float(-shares @ np.log(np.maximum(shares, 1e-300)))


@dataclass
class MeanMap(Loss):
    """in_target: per bag, one if its rows belong to the target.

    label_basis: B, classes × outputs. θ_y = Σ_z B_yz v_z, so BBᵀ is the kernel between classes.
    gram: PᵀWP over all rows.
    """

    mixing: Mixing
    in_target: np.ndarray
    target_shares: np.ndarray
    label_basis: np.ndarray
    gram: np.ndarray

    def __post_init__(self) -> None:
        self.scale = min(1.0, max(2 * entropy(self.target_shares), 0.01))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"in_target": self.in_target.astype(bool)}  # an eighth of the size, for every task

    def statistics(self, block: Block, weights: np.ndarray) -> MixingSums:
        """Step 1, sum the bags: PᵀWP and (PᵀWM)ᵀ."""
        shares = self.mixing.shares.take(block.bags, axis=0)
        weighted = shares * weights[:, None]
        return weighted.T @ shares, block.design.transposed_dot(weighted)

    def linear_term(self, statistics: MixingSums) -> np.ndarray:
        """Step 2, solve the mixing system: the mean operator."""
        class_means = self.mixing.class_means(*statistics)
        class_means[-1] = 1  # the constant's mean, even in a fold that lacks a bag
        return (class_means * self.target_shares) @ (self.label_basis - self.label_basis.mean(axis=0))

    def sums(self, block: Block, weights: np.ndarray, points: Sequence[np.ndarray]) -> list[Evaluation]:
        """Step 3, the log-normaliser over the target: the only part of the objective that is not linear."""
        outputs = self.label_basis.shape[1]
        if len(points) > 1 and outputs >= _MANY_OUTPUTS:
            return [self.sums(block, weights, [point])[0] for point in points]
        weights, scores = weights * self.in_target[block.bags], block.design.dot(np.hstack(points))
        values, slopes = np.zeros(len(points)), np.empty(scores.shape, np.float32, order="F")
        curvatures = np.empty_like(slopes[:, :outputs])
        step = max(_CACHED_CELLS // len(self.label_basis), 256)
        for number, start in product(range(len(points)), range(0, len(weights), step)):
            rows, own = slice(start, start + step), slice(number * outputs, (number + 1) * outputs)
            normalisers, means, variances = _normalise(scores[rows, own], self.label_basis)
            values[number] += weights[rows] @ normalisers
            np.multiply(means, weights[rows, None], out=slopes[rows, own], casting="same_kind")
            if not number:  # the diagonal only preconditions, so nearby points can share it
                np.multiply(variances, weights[rows, None], out=curvatures[rows], casting="same_kind")
        gradients, diagonal = block.design.transposed_dot(slopes), block.design.diagonal(curvatures)
        return [
            Evaluation(float(value), gradient, diagonal, float(weights.sum()))
            for value, gradient in zip(values, np.hsplit(gradients, len(points)), strict=True)
        ]

    def start(self, width: int) -> np.ndarray:
        return prior_parameters(width, self.target_shares, self.label_basis)

    def over(self, bags: np.ndarray, weights: np.ndarray) -> "MeanMap":
        """The same, with the mixing system of just these rows."""
        return replace(self, gram=self.mixing.gram(bags, weights))

    def stand_in_labels(self, bags: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rows × classes, t: for any f, the weighted mean of Σ_y t_y f(x, y) estimates the target's mean of f."""
        shares = self.mixing.shares[bags]
        teaching = max(np.average(shares.any(axis=1), 0, weights), 1e-300)  # the other rows' labels are zero
        return shares @ (self.gram.sum() / teaching * self.mixing.inverse(self.gram) * self.target_shares)

    def row_losses(self, scores: np.ndarray, bags: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """A term for each row of class scores, whose weighted mean is the objective without its penalty."""
        in_target = self.in_target[bags] * weights.sum() / max(weights @ self.in_target[bags], 1e-300)
        scores = scores - scores.mean(axis=1, keepdims=True)
        return in_target * softmax(scores)[1] - (self.stand_in_labels(bags, weights) * scores).sum(axis=1)

    def deviation(self, block: Block, point: np.ndarray) -> float:
        losses = self.row_losses(class_scores(block.design.dot(point), self.label_basis), block.bags, block.weights)
        return float(np.sqrt(np.average(np.square(within_bags(losses, block.bags, block.weights)), 0, block.weights)))


def _normalise(scores: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log-normaliser, and its first and second derivative by each output."""
    if _is_identity(basis):
        means, normalisers = softmax(scores.astype(np.float32) if len(basis) >= _MANY_OUTPUTS else scores)
        # Raising all scores alike changes no probability, so it must not change the objective of a part of the rows.
        return normalisers - scores.mean(axis=1), means - 1 / len(basis), means * (1 - means)
    if basis.shape == (2, 1):  # the two classes' scores are opposite
        size = basis[1, 0]
        half_odds = np.abs(size * scores[:, 0])
        means = size * np.tanh(size * scores)
        return half_odds + np.log(1 + np.exp(-2 * half_odds)), means, np.maximum(size**2 - np.square(means), 0)
    probabilities, normalisers = softmax(class_scores(scores, basis))
    means = (basis.T @ probabilities.T).T
    return normalisers, means, np.maximum((np.square(basis).T @ probabilities.T).T - np.square(means), 0)


def within_bags(values: np.ndarray, bags: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's value less its bag's mean. The bags' sizes are given, so only this part is noise."""
    _, bags, sizes = np.unique(bags, return_inverse=True, return_counts=True)
    means = np.bincount(bags, weights * values) / np.maximum(np.bincount(bags, weights), 1e-300)
    return values - np.where(sizes > 1, means, np.average(values, 0, weights))[bags]  # a lone row shows no spread
