"""The likelihood of the sample. Every fit starts here, and ends here if the sample holds all rows."""

from dataclasses import dataclass, replace
from functools import partial

from llp_spark.data.bag_sample import Block
from llp_spark.proportions.likelihood.regimes.interface import Progress
from llp_spark.proportions.scores.intercept import Intercept


@dataclass(frozen=True)
class OnDriver:
    sample: Block

    def refine(self, progress: Progress) -> Progress:
        solution = progress.likelihood.fit(progress.cross_fit.prior, progress.solution.parameters)
        match_intercept = partial(
            Intercept(progress.evidence, self.sample).matched, shares=progress.evidence.target_shares
        )
        return replace(progress, solution=solution, match_intercept=match_intercept)
