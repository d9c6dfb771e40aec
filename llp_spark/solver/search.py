"""The one search for a setting, such as λ, a prior's variance or the kernel's bandwidth.

It walks along a row of values, and each trial may start from the one before. A judge, which looks at held-out data,
says when a direction is no longer worth following. A learner brings only its trial and its way to compare two.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

Trial = TypeVar("Trial")


class Judge(Protocol[Trial]):
    def enter(self, trial: Trial) -> None:
        """Take note of a new trial."""

    def is_promising(self, trial: Trial) -> bool:
        """Whether to take another step from this trial."""

    @property
    def best(self) -> Trial:
        """The trial to go on with."""


def search(
    start: Trial,
    directions: Iterable[Iterable[float]],
    attempt: Callable[[float, Trial], Trial],
    judge: Judge[Trial],
) -> Trial:
    """Walk away from `start` in each direction, for as long as the judge finds that promising.

    Args:
        start: the first trial, which the judge knows already.
        directions: for each, the values to try in turn.
        attempt: makes the trial of a value, given the trial before it.

    Example, in which a trial is just its value, and those near 8 are best:
        >>> nearer = Leader(1.0, beats=lambda challenger, best: abs(challenger - 8) < abs(best - 8))
        >>> search(1.0, [(0.5, 0.25), (2.0, 4.0, 8.0, 16.0, 32.0)], lambda value, _: value, nearer)
        8.0
    """
    for values in directions:
        latest = start
        for value in values:
            if not judge.is_promising(latest):
                break
            latest = attempt(value, latest)
            judge.enter(latest)
    return judge.best


@dataclass
class Leader(Generic[Trial]):
    """The usual judge: it keeps the best trial until another `beats` it.

    patience: how many trials in a row may fail to before the walk ends.
    is_hopeless: given a trial and the best one, whether the walk ends at once.
    """

    best: Trial
    beats: Callable[[Trial, Trial], bool]
    patience: int = 1
    is_hopeless: Callable[[Trial, Trial], bool] = lambda trial, best: False
    _misses: int = 0

    def enter(self, trial: Trial) -> None:
        if self.beats(trial, self.best):
            self.best = trial
            self._misses = 0
        else:
            self._misses += 1

    def is_promising(self, trial: Trial) -> bool:
        if self.is_hopeless(trial, self.best):
            return False
        return trial is self.best or 0 < self._misses < self.patience
