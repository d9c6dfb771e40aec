"""What a user may fix about a fit, for any learner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitSettings:
    """A `bandwidth` or `penalty` of None is chosen. Each learner's subclass gives `method` its default."""

    method: str
    kernel: str = "rbf"
    kernel_features: int = 512
    bandwidth: float | None = None
    penalty: float | None = None
