"""The class means of eq. 15, taken of the model's probabilities g, and their errors.

They come from the mixing system on held-out rows, drawn towards what the probabilities themselves imply, which counts
as n₀ labelled rows of each class:

    C = (PᵀWP + n₀I)⁻¹ (PᵀWM + n₀C₀),    C₀[y] = Σ q(y | x) g(x) / Σ q(y | x),

where q is g shifted to meet each bag's shares. If a class does not look the same in every bag, all bags count as one.
"""

from dataclasses import dataclass

import numpy as np

from llp_spark.proportions.model import Probes, Unmixing
from llp_spark.proportions.problem import Problem

IMPLIED_ROWS = 30.0  # the usual n₀
_LEAST_RESIDUAL = 0.01  # of a summary's variance
_SURENESS_SLACK = 0.03  # the last summary is a probability, on which refits differ by about this much


@dataclass(frozen=True)
class SampleView:
    """The sample's rows under the model. Values are the probabilities and then the probes' summaries.

    held_out, own: rows × values, under the row's refit and under the model itself.
    unseen: zero unless the refit lacked the row, and scaled to a mean of one. posterior: q.
    classes: the positions of the classes that g and q have.
    """

    held_out: np.ndarray
    own: np.ndarray
    unseen: np.ndarray
    weights: np.ndarray
    posterior: np.ndarray
    classes: np.ndarray

    @property
    def probabilities(self) -> np.ndarray:
        return self.held_out[:, : len(self.classes)]

    @property
    def drift(self) -> np.ndarray:
        """How far the refits' probabilities are from the model's."""
        return self.probabilities - self.own[:, : len(self.classes)]

    @property
    def unseen_weights(self) -> np.ndarray:
        return self.weights * self.unseen


@dataclass(frozen=True)
class _System:
    """The mixing system over the sample's rows.

    shares: rows × classes, the row's bag's. weights: in independent rows. share_noise: the shares' error, per row.
    """

    shares: np.ndarray
    weights: np.ndarray
    share_noise: np.ndarray


def fit_unmixing(
    problem: Problem, view: SampleView, implied_rows: float, confounding: float | None
) -> tuple[Unmixing, Probes]:
    """`implied_rows` is the most that n₀ can be. With a `confounding`, the relative error of C₀, bags count as one."""
    classes, prior, weights = len(view.classes), problem.target_shares[view.classes], view.unseen_weights
    system, by_class = _system(problem, view, confounding is None), class_portions(view.posterior, weights)
    # Where only some rows were held out, they show how far the model flatters its own rows, and correct all of them.
    values = view.own + view.unseen[:, None] * (view.held_out - view.own)
    weighted = system.shares * system.weights[:, None]
    gram, sums = weighted.T @ system.shares, weighted.T @ values
    implied = class_portions(view.posterior, view.weights).T @ values
    centred = view.probabilities - np.average(view.probabilities, axis=0, weights=weights)
    between = _second_moments(by_class.T @ centred, weights @ view.posterior)
    within = (1 + 1e-6) * _second_moments(centred, weights) - between  # never nothing, though classes may lie apart

    if confounding is None:
        implied_rows = _implied_rows(implied_rows, gram, (sums - gram @ implied)[:, :classes], within)
    else:
        rough = _invert(implied[:, :classes], within, prior)[0]
        implied_rows = 1 / (1 / implied_rows + confounding**2 / max(np.trace(rough.T @ within @ rough), 1e-9))
    errors = np.linalg.inv(gram + implied_rows * np.eye(classes))
    class_means, probe_means = np.hsplit(errors @ (sums + implied_rows * implied), [classes])

    matrix, offset, metric, blind = _invert(class_means, within, prior)
    blind += class_means.diagonal() <= prior @ class_means  # a class that the model does not favour on its own rows
    row_shares = view.probabilities @ matrix + offset
    row_variances = np.maximum(by_class.T @ np.square(row_shares) - np.square(by_class.T @ row_shares), 0)
    # The correction above is noisy, and each fold's rows also shaped the other folds' refits.
    refit_variances = (view.unseen.max() + 3) * by_class.T @ np.square(view.drift @ matrix)
    mean_variances = _mean_variances(system, errors, implied_rows, row_variances + refit_variances)

    residuals = view.held_out[:, classes:] - row_shares @ probe_means
    # With few distinct rows the shares explain every summary, and the refits' own quirks would raise the alarm.
    spread = np.average(np.square(view.held_out[:, classes:] - prior @ probe_means), 0, weights)
    floor = np.append(_LEAST_RESIDUAL * spread[:-1], _LEAST_RESIDUAL * spread[-1] + _SURENESS_SLACK**2)
    whitening = _whitening(_second_moments(residuals, weights) + np.diag(floor), 1e-4)
    probes = Probes(probe_means, whitening, by_class.T @ np.square(residuals @ whitening).sum(axis=1))
    return Unmixing(matrix, offset, metric, row_variances, errors, mean_variances, blind), probes


def class_portions(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows × classes: each row's part in a mean over that class."""
    parts = probabilities * weights[:, None] + 1e-300
    return parts / parts.sum(axis=0)


def _system(problem: Problem, view: SampleView, separate: bool) -> _System:
    data, totals, bags = problem.data, problem.totals, problem.data.sample_bags
    draws = problem.data.draws
    held = np.bincount(bags, draws, len(totals.rows))
    unseen = np.clip(1 - held / np.maximum(data.bags.rows, 1) * totals.rows / np.maximum(totals.population, 1e-9), 0, 1)
    factors, pattern = problem.totals.noise
    if separate:
        # A bag that the sample holds more densely than others tells more, so each row counts once.
        shares, weights, strata = problem.shares[bags][:, view.classes], data.sample_weights, bags
    else:
        weights, strata = data.sample_weights, np.zeros(len(bags), int)
        shares = np.broadcast_to(weights @ view.posterior / weights.sum(), view.posterior.shape)
    scales = np.bincount(strata, weights) / np.maximum(np.bincount(strata, np.square(weights) / draws), 1e-300)
    sampling = unseen[bags, None] * np.maximum(shares * (1 - shares), 0)
    return _System(
        shares, weights * scales[strata], sampling + np.outer((held * factors)[bags], pattern.diagonal()[view.classes])
    )


def _implied_rows(most: float, gram: np.ndarray, surprise: np.ndarray, within: np.ndarray) -> float:
    """n₀: the fewer, the more the bags contradict the class means that the probabilities imply."""
    sizes, directions = np.linalg.eigh(gram)
    told = sizes > 1e-9 * sizes[-1]
    sizes, dimensions = sizes[told], len(gram) - 1
    squares = np.square(directions[:, told].T @ surprise @ _whitening(within, 1e-3)).sum(axis=1)
    candidates = most * np.logspace(0, -4, 17)
    variances = sizes + np.square(sizes) / candidates[:, None]
    # The level of C₀ is right by construction, so the last direction says nothing about its contrasts.
    return float(candidates[(squares / variances + dimensions * np.log(variances))[:, :-1].sum(axis=1).argmin()])


def _invert(
    class_means: np.ndarray, within: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Least squares in the metric of the rows' noise. Shares that the means leave open stay at `prior`."""
    centring = np.eye(len(prior)) - 1 / len(prior)
    whitened = _whitening(within, 1e-3)
    contrasts = centring @ class_means @ whitened
    metric = contrasts @ contrasts.T + (1e-6 + 1e-13 * np.square(contrasts).sum()) * np.eye(len(prior))
    matrix = whitened @ np.linalg.solve(metric, contrasts).T @ centring
    blind = np.square(centring - centring @ class_means @ matrix).sum(axis=0)
    return matrix, prior - prior @ class_means @ matrix, metric, blind


def _mean_variances(system: _System, errors: np.ndarray, implied_rows: float, row_variances: np.ndarray) -> np.ndarray:
    """For each class's mean, the variance of the rows that it rests on, weighted by their influence."""
    influence, implied = np.square(system.shares @ errors) * system.weights[:, None], implied_rows * np.square(errors)
    variances = influence.T @ (system.shares @ row_variances + system.share_noise) + implied @ row_variances
    return variances / (influence.sum(axis=0) + implied.sum(axis=0))[:, None]


def _second_moments(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (values * weights[:, None]).T @ values / max(weights.sum(), 1e-300)


def _whitening(covariance: np.ndarray, least: float) -> np.ndarray:
    """Directions in which nothing varies are kept, as if it varied `least` times as much as it does on average."""
    variances, directions = np.linalg.eigh(covariance)
    return directions / np.sqrt(np.maximum(variances, least * max(variances.mean(), 1e-12)))
