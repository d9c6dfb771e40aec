"""What the sample's probabilities become, given their bags' shares."""

import numpy as np

from llp_spark.data.bag_sample import BagSample
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.label_basis import probabilities_of
from llp_spark.proportions.bags.shifts import ScoredRows, solve_shifts

_STEPS_PER_DIGIT = 2


def given_shares(
    data: BagSample,
    evidence: Evidence,
    scores: np.ndarray,
    classes: np.ndarray | slice = slice(None),
    digits: int = 6,
) -> np.ndarray:
    """Rows × `classes`: the probabilities of `scores`, shifted until each bag's meet its shares to so many `digits`.

    A bag stays as it is if its shares are unknown, or the sample holds too little of it.
    """
    shares = evidence.totals.shares[:, classes]
    has_rows = data.well_sampled & (data.by_bag(data.sample_weights) > 0)
    usable = has_rows & evidence.trusted & np.isclose(shares.sum(axis=1), 1)
    rows = ScoredRows(scores, data.sample_weights, data.sample_bags, len(usable)).of_bags(usable)

    sizes = rows.bag_weights
    noise_factors, _ = evidence.totals.noise
    counts = shares[usable] * sizes[:, None]
    noise = noise_factors[usable] * np.square(sizes)
    shifts = np.zeros(shares.shape)
    shifts[usable] = solve_shifts(rows, counts, noise, tolerance=10.0**-digits, max_steps=_STEPS_PER_DIGIT * digits)
    return probabilities_of(np.add(scores, shifts[data.sample_bags], order="F"))
