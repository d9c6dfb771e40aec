"""How far to believe the spread of the likelihood's scores within a bag.

The likelihood reads every difference between bags as one between rows. In natural bags a part of it is the bag's own,
and the scores then set a bag's rows too far apart. Held-out totals bear on that. If the share s of the spread is real,
a bag's count misses its prediction with the variance

    rows · (V + 2 (1 − s) W)  +  the bag's own effect,

where V is the bag's mean of p(1 − p) and W its variance of p. So small misses show that s is large. Large ones leave s
open, since the bags' own effects would explain them too. The belief is the posterior mean of s.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from llp_spark.proportions.bags.counts import ReportedCounts

# The prior. On 44 real cases the best s had a mean near one half, and the gain moved by under 2% between such priors.
_SHARES = np.linspace(0.025, 0.975, 20)
_SHARE_PRIOR = np.sqrt(_SHARES) * (1 - _SHARES)
_EFFECTS, _LARGEST_EFFECT = 14, 2.0  # the bags' own effects on the log-odds are equally likely on a log scale
_FAINTEST_EFFECT = 0.15  # beside the luck of a bag's count, so that large bags too may have next to none
_MODEL_IS_RIGHT = 0.1  # the chance that s is one and the bags have no effect of their own

_LEAST_VARIANCE = 0.03  # of the binomial's; it allows for the error of a held-out prediction
_SPENT_BAGS = 50  # the same bags chose the settings, which flatters few of them much and many hardly
_DOUBT = 0.1  # the quantile of s that `least` is
_MOST_CELLS = 40_000


@dataclass(frozen=True)
class Belief:
    """share: s. least: a value that s exceeds in nine cases of ten.

    misfit: the held-out bags' squared misses, over the variance that the likelihood claims for them.
    """

    share: float = 1.0
    least: float = 1.0
    misfit: float | None = None


def belief_from_bags(counts: ReportedCounts, mean: np.ndarray, variance: np.ndarray) -> Belief:
    """`mean` and `variance` are the held-out bags' means of p and of p(1 − p), as classes × bags."""
    cells = np.flatnonzero(counts.weight.T > 0)[:_MOST_CELLS]  # the bags lie in a random order
    if len(cells) < 2:
        return untested_belief()
    binomial = np.maximum(mean * (1 - mean), 1e-12)
    spread = counts.own_luck * np.clip(1 - variance / binomial, 0, 1)  # W, as a share of the binomial variance
    squares, spread, crowd, weights = (
        part.T.ravel()[cells] for part in (counts.squared_misses(mean), spread, counts.crowd, counts.weight)
    )

    def expected(share: float, bag_effect: float) -> np.ndarray:
        return 1 + (1 - 2 * share) * spread + _LEAST_VARIANCE + bag_effect**2 * crowd

    def evidence(share: float, bag_effect: float) -> float:
        variances = expected(share, bag_effect)
        return float(-weights @ (squares / variances + np.log(variances)) / 2)

    effects = np.geomspace(_FAINTEST_EFFECT / np.sqrt(max(np.median(crowd), 1)), _LARGEST_EFFECT, _EFFECTS)
    with_effects = np.array([[evidence(share, effect) for effect in effects] for share in _SHARES])
    # Misses with heavier tails than the Gaussian's, as those of small counts have, say less.
    best_share, best_effect = np.unravel_index(with_effects.argmax(), with_effects.shape)
    ratios = squares / expected(_SHARES[best_share], effects[best_effect])
    tempering = 2 / max(float(ratios.var()), 2) * len(counts.rows[0]) / (len(counts.rows[0]) + _SPENT_BAGS)

    prior = (1 - _MODEL_IS_RIGHT) * _SHARE_PRIOR / _SHARE_PRIOR.sum() / _EFFECTS
    logs = np.append(
        tempering * with_effects + np.log(prior)[:, None], tempering * evidence(1, 0) + np.log(_MODEL_IS_RIGHT)
    )
    chances = softmax(logs)
    posterior = np.append(chances[:-1].reshape(with_effects.shape).sum(axis=1), chances[-1])
    misfit = float(weights @ squares / (weights @ expected(1, 0)))
    return _belief(posterior, _chance_part(counts, mean, variance), misfit)


def untested_belief() -> Belief:
    """For bags of which none can be held out."""
    return _belief(np.append(_SHARE_PRIOR / _SHARE_PRIOR.sum(), 0), 0.0, None)


def _belief(posterior: np.ndarray, chance_part: float, misfit: float | None) -> Belief:
    """What bags differ in by the luck of the draw cannot be their own effect, so that part is believed in full."""
    shares = np.append(_SHARES, 1)
    shares = shares + (1 - shares) * chance_part**2
    least = shares[np.searchsorted(np.cumsum(posterior), _DOUBT)]
    return Belief(float(posterior @ shares), float(least), misfit)


def _chance_part(counts: ReportedCounts, mean: np.ndarray, variance: np.ndarray) -> float:
    """The share of the predictions' variance between bags that rows dealt at random would give."""
    rows = counts.rows[0]
    overall = np.average(mean, 1, rows)[:, None]
    between = np.square(mean - overall) @ rows
    within = np.maximum(mean * (1 - mean) - variance, 0) @ rows
    by_chance = within.sum() * (len(rows) - 1) / max(rows.sum() - len(rows), 1)
    return float(min(by_chance / max(between.sum(), 1e-300), 1))
