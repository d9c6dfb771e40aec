"""log Σ_y exp⟨θ_y, ψ(x)⟩, summed over rows: the only part of a logistic regression that is not linear in θ."""

from collections.abc import Sequence

import numpy as np

from llp_spark.features.design import Design
from llp_spark.proportions.bags.label_basis import class_scores, is_identity
from llp_spark.solver.objective import Evaluation, softmax

_CACHED_CELLS = 2**16  # rows × classes are worked on in pieces that stay in the processor's cache
_FEWEST_ROWS = 256
_MANY_OUTPUTS = 16  # from here on, points gain nothing from sharing a product


def sum_normalisers(
    design: Design, weights: np.ndarray, label_basis: np.ndarray, points: Sequence[np.ndarray]
) -> list[Evaluation]:
    """The weighted sum at each point, with its gradient. The diagonal only preconditions, so all share the first's."""
    outputs = label_basis.shape[1]
    if len(points) > 1 and outputs >= _MANY_OUTPUTS:
        return [sum_normalisers(design, weights, label_basis, [point])[0] for point in points]

    scores = design.dot(np.hstack(points))
    values = np.zeros(len(points))
    slopes = np.empty(scores.shape, np.float32, order="F")
    curvatures = np.empty_like(slopes[:, :outputs])
    piece_rows = max(_CACHED_CELLS // len(label_basis), _FEWEST_ROWS)
    for number in range(len(points)):
        own = slice(number * outputs, (number + 1) * outputs)
        for start in range(0, len(weights), piece_rows):
            rows = slice(start, start + piece_rows)
            normalisers, first, second = _normalise(scores[rows, own], label_basis)
            values[number] += weights[rows] @ normalisers
            np.multiply(first, weights[rows, None], out=slopes[rows, own], casting="same_kind")
            if number == 0:
                np.multiply(second, weights[rows, None], out=curvatures[rows], casting="same_kind")

    gradients = np.hsplit(design.transposed_dot(slopes), len(points))
    diagonal = design.diagonal(curvatures)
    return [
        Evaluation(float(value), gradient, diagonal, float(weights.sum()))
        for value, gradient in zip(values, gradients, strict=True)
    ]


def _normalise(outputs: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's log-normaliser, and its first and second derivative by each output."""
    if is_identity(basis):
        probabilities, normalisers = softmax(outputs.astype(np.float32) if len(basis) >= _MANY_OUTPUTS else outputs)
        # Raising all scores alike changes no probability, so it must not change the objective of a part of the rows.
        return normalisers - outputs.mean(axis=1), probabilities - 1 / len(basis), probabilities * (1 - probabilities)

    if basis.shape == (2, 1):  # the two classes' scores are opposite
        size = basis[1, 0]
        half_odds = np.abs(size * outputs[:, 0])
        first = size * np.tanh(size * outputs)
        return half_odds + np.log(1 + np.exp(-2 * half_odds)), first, np.maximum(size**2 - np.square(first), 0)

    probabilities, normalisers = softmax(class_scores(outputs, basis))
    first = (basis.T @ probabilities.T).T
    mean_squares = (np.square(basis).T @ probabilities.T).T
    return normalisers, first, np.maximum(mean_squares - np.square(first), 0)
