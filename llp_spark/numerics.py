"""Division that is safe where a weight or a count is zero."""

from typing import Any

import numpy as np

TINY = 1e-300  # as a floor it changes no real number, and keeps a quotient or a logarithm finite


def ratio(part: Any, whole: Any) -> Any:
    """part / whole, for a `whole` that is not negative. Nothing out of nothing is zero."""
    return part / np.maximum(whole, TINY)
