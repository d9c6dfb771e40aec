"""Which bags a summary may name. It is saved with the model, and so must give no row or label away."""

import numpy as np

from llp_spark.features.privacy import LEAST_ROWS
from llp_spark.proportions.problem import Problem

_LEAST_OTHERS = 2  # individuals outside the largest class; a single one would know the labels of all the rest
_CROWD = 100  # individuals. So many, with mixed labels, are no copies of one person, however alike their features.


def may_name(problem: Problem) -> np.ndarray:
    """Per bag: whether it has five different rows or a crowd, and totals that leave each member's label open."""
    data, totals = problem.data, problem.totals
    _, firsts = np.unique(data.piece.rows.identities, return_index=True)
    different = np.bincount(data.sample_bags[firsts], minlength=len(data.bags))
    outside_largest = 1 - np.nan_to_num(totals.shares).max(axis=1)
    others = np.round(outside_largest * np.maximum(totals.population, data.bags.rows))
    return np.asarray(((different >= LEAST_ROWS) | (data.bags.rows >= _CROWD)) & (others >= _LEAST_OTHERS))
