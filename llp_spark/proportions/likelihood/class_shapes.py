"""A second opinion for small data, from what each class looks like.

Totals say little about where the boundary lies, but the rows show their own clusters. So guess each row's class,
describe the classes under that guess, and guess again (EM). Each row is judged by a description that lacks it, or a
wrong guess would confirm itself. The model is then moved towards one that is trained on the guesses.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from llp_spark.features.encoder import Category, Numerals
from llp_spark.features.scaling import Scaler
from llp_spark.proportions.bags.posterior import given_shares
from llp_spark.proportions.likelihood.prior import FeatureKinds, Hyperprior, Prior
from llp_spark.proportions.likelihood.soft_labels import taught
from llp_spark.proportions.mean_map.loss import class_scores
from llp_spark.proportions.problem import AUTO, FEW_ROWS, MappedSample, Problem
from llp_spark.solver.objective import softmax

_MOST_WORK = 1e9  # rows × classes × columns²
_LEAST_CLASS_ROWS = 10
_ROUNDS = 8
_TRUST = 2 / 3  # how far the model moves
_LOOSENING = 4  # guesses say more than totals, so their prior is this much wider
_CURVATURE = 0.15  # a typical p(1 − p), which puts a ridge regression on the logistic one's scale
_USUAL_WEIGHTS = np.array([0.15, 0.6])  # of the two descriptions; the columns' is always too sure of itself
_WEIGHT_PENALTY = 20.0
_GUESS_WEIGHT = 0.1  # of the last round's guesses, beside the rows' bags


def has_class_shapes(problem: Problem) -> bool:
    """Whether the rows are all here, few, and mostly distinct numbers, and their totals exact."""
    data, totals, encoder = problem.data, problem.totals, problem.encoder
    rows = len(data.sample_bags)
    chosen = problem.settings.method == AUTO and problem.settings.penalty is None
    exact = not (problem.suppressed or totals.noise_scale) and totals.rows.sum() >= 0.9 * totals.population.sum()
    plain = all(isinstance(part, Scaler | Category) for part in (*encoder.strings, *encoder.vectors))
    return bool(
        chosen
        and exact
        and plain
        and (encoder.numbers.width or encoder.vectors or any(isinstance(part, Numerals) for part in encoder.strings))
        and data.complete
        and data.draws.sum() <= min(2 * rows, FEW_ROWS)
        and rows * len(totals.classes) * encoder.dense_width**2 <= _MOST_WORK
        and (problem.shares.T @ data.bags.rows).min() >= _LEAST_CLASS_ROWS
    )


class Shapes:
    """For bags in which a class looks the same, so that a row's bag is evidence of its class."""

    def __init__(self, problem: Problem, features: MappedSample) -> None:
        data, sample = problem.data, features.sample
        self._problem, self._sample = problem, sample
        self._columns = features.map.encoder.encode(data.piece.rows.columns)[0].astype(np.float64)
        usual = Prior(Hyperprior.of(len(problem.totals.classes)).variances)
        self._penalty = FeatureKinds.of(features.map).penalty(usual.scaled(_LOOSENING))
        self._shares = problem.shares[sample.bags]
        self._weights = sample.weights * data.draws.sum() / sample.weights.sum() * self._shares.any(axis=1)

    def refits(self, starts: Sequence[np.ndarray], folds: np.ndarray) -> list[np.ndarray]:
        """Each of `starts`, improved without the rows of its fold."""
        return [self.improved(start, folds != fold) for fold, start in enumerate(starts)]

    def improved(self, start: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
        """The parameters, after some rounds of EM on the `used` rows."""
        problem, weights = self._problem, self._weights * used
        guesses = given_shares(problem, class_scores(self._sample.design.dot(start), problem.label_basis))
        contrasts = np.linalg.svd(np.ones((1, guesses.shape[1])))[2][1:].T
        with threadpool_limits(1):  # numpy's and scipy's threads would wait on each other between these small steps
            smooth, own = self._smoother(weights), weights / problem.data.draws
            for _ in range(_ROUNDS):
                descriptions = [
                    log_densities(self._columns, guesses, weights, own, tails=10, pooled=False),
                    log_densities(smooth(guesses @ contrasts), guesses, weights, own, tails=30, pooled=True),
                ]
                guesses = given_shares(problem, self._blend(np.stack(descriptions), guesses, weights))
            return start + _TRUST * (taught(problem, self._sample, guesses, weights, self._penalty, start) - start)

    def _smoother(self, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """From values to what a ridge regression on the kernel's features predicts for each row, without that row."""
        design = self._sample.design
        features = np.column_stack([design.dense, np.ones(len(design), np.float32)])
        scaled = features * np.sqrt(weights, dtype=np.float32)[:, None]
        ridge = np.append(2 * self._penalty[: design.dense_width] / _CURVATURE, 1e-6)
        root = cholesky(scaled.T @ scaled + np.diag(ridge), lower=True).astype(np.float32)
        whitened = solve_triangular(root, features.T, lower=True, check_finite=False)
        leverage = (np.square(whitened).sum(axis=0) * weights / self._problem.data.draws)[:, None]

        def smooth(values: np.ndarray) -> np.ndarray:
            fitted = whitened.T @ (whitened @ (values * weights[:, None]).astype(np.float32))
            return (fitted - leverage * values) / np.maximum(1 - leverage, 1e-3)

        return smooth

    def _blend(self, descriptions: np.ndarray, guesses: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Class scores: the weighted sum of the descriptions that best explains the guesses and the rows' bags."""
        descriptions = descriptions - descriptions.mean(axis=2, keepdims=True)
        bag_odds = np.log(np.maximum(self._shares / np.average(self._shares, 0, weights), 1e-12))

        def scores(point: np.ndarray) -> np.ndarray:
            return np.tensordot(point[:2], descriptions, 1) + point[2:]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            found, away = scores(point), point[:2] - _USUAL_WEIGHTS
            (plain, normalisers), (in_bag, bag_normalisers) = softmax(found), softmax(found + bag_odds)
            losses = normalisers - bag_normalisers
            losses += _GUESS_WEIGHT * (normalisers - (guesses * found).sum(axis=1))
            slopes = (plain - in_bag + _GUESS_WEIGHT * (plain - guesses)) * weights[:, None]
            gradient = np.append(np.tensordot(descriptions, slopes, 2) + 2 * _WEIGHT_PENALTY * away, slopes.sum(axis=0))
            return weights @ losses + _WEIGHT_PENALTY * away @ away, gradient

        start = np.append(_USUAL_WEIGHTS, np.zeros(guesses.shape[1]))
        bounds = [(0, None)] * 2 + [(-30, 30)] * guesses.shape[1]
        return scores(minimize(objective, start, jac=True, bounds=bounds, tol=1e-11).x)


def log_densities(
    points: np.ndarray, guesses: np.ndarray, weights: np.ndarray, own: np.ndarray, tails: float, pooled: bool
) -> np.ndarray:
    """Rows × classes, up to a constant: Student's t with `tails` degrees of freedom, fitted to each class's rows less
    the `own` weight of the row itself. Covariances are drawn towards that of all classes if `pooled`, else towards
    their diagonal."""
    members, width = guesses * weights[:, None], points.shape[1]
    sizes = np.maximum(members.sum(axis=0), 1e-9)
    means = members.T @ points / sizes[:, None]
    scatters = [((points - mean).T * rows) @ (points - mean) for mean, rows in zip(means, members.T, strict=True)]
    common, spread = sum(scatters) / sizes.sum(), points.var(axis=0)
    floor, prior_rows = np.diag(0.02 * (spread + spread.mean()) + 1e-12), width * (10 if pooled else 1)
    densities = np.empty(guesses.shape)
    for at, (mean, scatter, size) in enumerate(zip(means, scatters, sizes, strict=True)):
        prior = common if pooled else np.diag(0.7 * scatter.diagonal() / size + 0.3 * common.diagonal())
        root = cholesky(scatter + prior_rows * (prior + floor), lower=True)
        distances = np.square(solve_triangular(root, (points - mean).T, lower=True, check_finite=False)).sum(axis=0)
        # Taking a row out changes the scatter by one outer product (Sherman and Morrison 1950).
        removed = np.minimum(guesses[:, at] * own, size / 2)
        stretch, rows = size / (size - removed), size - removed + prior_rows
        left = np.maximum(1 - removed * stretch * distances, 1e-6)
        volume = np.log(root.diagonal()).sum() + (np.log(left) - width * np.log(rows)) / 2
        densities[:, at] = -volume - (tails + width) / 2 * np.log1p(rows * stretch**2 * distances / left / tails)
    return densities
