"""Whether the features, or the predictions, merely tell which bag a row is in."""

import numpy as np
from scipy import sparse

from llp_spark.features.columns import Matrix
from llp_spark.proportions.problem import Problem

_CONSTANT = 0.99
_ROWS = 10_000
_MOST_COPIES = 10


def between_bags(values: Matrix, bags: np.ndarray) -> np.ndarray:
    """For each column, the share of its variance that lies between the bags, less what chance puts there."""
    kinds, position, sizes = np.unique(bags, return_inverse=True, return_counts=True)
    if len(bags) < 2 * len(kinds):
        return np.zeros(values.shape[1])
    values = np.nan_to_num(values - np.nan_to_num(values[0])) if isinstance(values, np.ndarray) else values
    sums = sparse.csr_array((sizes[position] ** -0.5, (position, np.arange(len(bags))))) @ values
    with np.errstate(all="ignore"):
        squares = (values * values).sum(axis=0)
        within = (squares - (sums * sums).sum(axis=0)) / (len(bags) - len(kinds))
        total = (squares - np.square(values.sum(axis=0)) / len(bags)) / (len(bags) - 1)
        return np.nan_to_num(np.where(total > 1e-9 * squares / len(bags), 1 - within / total, 0))


def leading_rows(problem: Problem) -> np.ndarray:
    """Enough sample rows to show what varies within a bag. The sample holds equal rows once, so they are repeated."""
    data = problem.data
    rows = np.flatnonzero(data.well_sampled[data.sample_bags])[:_ROWS]
    return np.repeat(rows, np.minimum(data.draws[rows], _MOST_COPIES).astype(int))[:_ROWS]


def identifying_features(problem: Problem) -> list[str]:
    """The feature columns that are constant within bags, if together they tell most bags apart."""
    rows = leading_rows(problem)
    columns, features = problem.data.piece.rows.columns.take(rows), problem.data.features
    bags = problem.data.sample_bags[rows]
    present, first = np.unique(bags, return_index=True)
    marks = {}
    numbers = [feature.name for feature in features if feature.kind == "number"]
    for at in np.flatnonzero(between_bags(columns.numbers, bags) > _CONSTANT):
        marks[numbers[at]] = np.nan_to_num(columns.numbers[first, at])
    vectors = [feature.name for feature in features if feature.kind == "vector"]
    for name, matrix in zip(vectors, columns.vectors, strict=True):
        if (constant := between_bags(matrix, bags) > _CONSTANT).any():
            marks[name] = np.nan_to_num(matrix[first] @ (constant * np.sqrt(np.arange(2, len(constant) + 2))))
    strings = [feature.name for feature in features if feature.kind in ("string", "text")]
    for name, column in zip(strings, columns.strings, strict=True):
        # Rare values get no parameter, so a bag's own value matters only if the bag has some rows.
        steady = np.mean(column.codes == column.codes[first][np.searchsorted(present, bags)]) > _CONSTANT
        if steady and len(column.values) > 1 and len(bags) >= 5 * len(present):
            marks[name] = column.codes[first]
    if not marks or 2 * len(np.unique(np.column_stack(list(marks.values())), axis=0)) <= len(present):
        return []
    return list(marks)
