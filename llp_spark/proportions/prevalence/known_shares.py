"""Adjusting probabilities to bags whose shares are known, in bounded memory.

A round sends each bag's scores to one place and solves for its shift there. Of a huge bag it sends only a sample, with
the exact mean probability under the present shift, which corrects the sample; a round or two more then settle it.
"""

from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
from scipy.special import pdtr

from llp_spark.errors import InputError, quote_some
from llp_spark.features.batches import matrix_of
from llp_spark.proportions.bags.shifts import ScoredRows, solve_adjustments
from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.model import Predictor
from llp_spark.solver.objective import softmax

BAG = "bag"  # the column with the hash of the bag, or the batch, whose shift a row takes
_CHANGED = (
    "The data changed while they were being scored: a bag or batch is new. Read a Delta table or files that stay as "
    "they are, and write out any column that is random or depends on the time."
)


@dataclass(frozen=True)
class ByGroup:
    """A row of numbers for each bag or batch, such as the shift of its class scores. `hashes` is sorted."""

    hashes: np.ndarray
    values: np.ndarray

    def positions(self, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each of `hashes` is, and whether it is there at all."""
        distinct = pa.array(hashes).dictionary_encode()
        found = np.minimum(np.searchsorted(self.hashes, distinct.dictionary.to_numpy()), len(self.hashes) - 1)
        positions = found[distinct.indices.to_numpy()]
        return positions, self.hashes[positions] == hashes

    def __call__(self, batch: pa.RecordBatch) -> np.ndarray:
        positions, found = self.positions(batch.column(BAG).to_numpy())
        if not found.all():
            raise InputError(_CHANGED)
        return self.values[positions]


def carried(name: str, batch: pa.RecordBatch) -> np.ndarray:
    """In place of a `ByGroup`, where each row has been joined with its bag's numbers."""
    if batch.column(name).null_count:
        raise InputError(_CHANGED)
    return matrix_of(batch.column(name))


@dataclass(frozen=True)
class Targets:
    """Per bag. shares: NaN where unknown. ceiling: what a suppressed count lies under, else zero."""

    shares: np.ndarray
    ceiling: np.ndarray
    population: np.ndarray
    noise_scale: np.ndarray

    @staticmethod
    def check_classes(reported: tuple[str, ...], classes: tuple[str, ...]) -> None:
        if strangers := [name for name in reported if name not in classes]:
            raise InputError(
                f"The proportions have the classes {quote_some(strangers)}, and the model has only "
                f"{quote_some(classes, limit=20)}. Name them as when fitting: see --class-cols and --rest-label."
            )

    @staticmethod
    def of(totals: Totals, classes: tuple[str, ...]) -> "Targets":
        """In the order of a model's `classes`. One that the table never names has no share."""
        columns, size = [classes.index(name) for name in totals.classes], len(totals.rows)
        shares, ceiling = np.zeros((size, len(classes))), np.zeros((size, len(classes)), np.float32)
        shares[np.isnan(totals.shares).all(axis=1)] = np.nan
        shares[:, columns] = totals.shares
        if totals.suppressed is not None:
            ceiling[:, columns] = totals.suppressed * totals.suppressed_below
        return Targets(shares, ceiling, np.maximum(totals.population, 1), np.full(size, totals.noise_scale, np.float32))

    def take(self, bags: np.ndarray) -> "Targets":
        return Targets(*(getattr(self, part.name)[bags] for part in fields(self)))

    def doubts(self, rows: np.ndarray) -> np.ndarray:
        """Bags × 2: the share of the population that is not among its `rows`, and the variance of its counts."""
        held, ceiling = np.minimum(rows / self.population, 1), self.ceiling.max(axis=1)
        variance = np.square(held) * (np.square(self.noise_scale) + np.maximum(np.square(ceiling) - 1, 0) / 12)
        unknown = np.isnan(self.shares).any(axis=1) & (ceiling == 0)
        return np.column_stack([1 - held, np.where(unknown, np.inf, variance)])

    def filled(self, expected: np.ndarray) -> np.ndarray:
        """The shares, with those that are unknown as the model expects them, given what is known."""
        unknown = np.isnan(self.shares)
        capped = unknown & (self.ceiling > 0)
        if not unknown.any():
            return self.shares
        # The mean of a Poisson count that is known to be `most` at most.
        mean, most = expected * self.population[:, None], np.maximum(np.ceil(self.ceiling.astype(float)) - 1, 0)
        chance = pdtr(most, mean)
        count = np.where(chance > 1e-250, mean * pdtr(np.maximum(most - 1, 0), mean) / (chance + 1e-300), most)
        shares = np.where(capped, count * (most > 0) / self.population[:, None], np.nan_to_num(self.shares))
        free = unknown & ~capped
        takers = np.where(free.any(axis=1, keepdims=True), free * (expected + 1e-300), capped * (shares + 1e-300))
        left = np.maximum(1 - np.where(takers > 0, 0, shares).sum(axis=1, keepdims=True), 0)
        shares = np.where(takers > 0, left * takers / np.maximum(takers.sum(axis=1, keepdims=True), 1e-300), shares)
        return shares / shares.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class RowsToShift:
    """Rows to solve with: a row's scores or, where `exact`, the mean probabilities of some rows of a huge bag."""

    bags: np.ndarray
    weights: np.ndarray
    exact: np.ndarray
    values: np.ndarray


def sample_limit(classes: int) -> int:
    """How many rows of one bag are held at once."""
    return min(2**17, 2**21 // classes)


def gather(
    predictor: Predictor, present: ByGroup, kept_share: np.ndarray, batch: pa.RecordBatch, weights: np.ndarray
) -> RowsToShift:
    """What a batch tells about the bags of `present`. Of each, `kept_share` of the rows are sampled."""
    bags, found = present.positions(batch.column(BAG).to_numpy())
    if not found.any():
        return RowsToShift(bags[found], weights[found], found[found], present.values[:0, :-1])
    scores, unusable = predictor.scores(batch if found.all() else batch.filter(found))
    used = ~unusable & (weights[found] > 0)
    scores, bags, weights = scores[used], bags[found][used], weights[found][used]

    thinned = kept_share[bags] < 1
    huge, within = np.unique(bags[thinned], return_inverse=True)
    rows = ScoredRows(scores[thinned], weights[thinned], within, len(huge))
    sizes = rows.sum(np.ones(len(within)))
    means = rows.sum(rows.shifted(present.values[huge, :-1])[0]) / sizes[:, None]
    kept = np.random.default_rng([len(bags), *scores[:1].ravel().view(np.uint64)]).random(len(bags)) < kept_share[bags]
    exact = np.arange(kept.sum() + len(huge)) >= kept.sum()
    return RowsToShift(
        np.append(bags[kept], huge), np.append(weights[kept], sizes), exact, np.vstack([scores[kept], means])
    )


def settle(targets: Targets, present: np.ndarray, evidence: RowsToShift) -> tuple[np.ndarray, ...]:
    """For the bags of `evidence`: their positions, new adjustments, filled shares, and how far off they were."""
    bags, within = np.unique(evidence.bags, return_inverse=True)
    targets, present = targets.take(bags), present[bags, :-1].astype(float)
    sample, sums = (
        ScoredRows(evidence.values[part], evidence.weights[part], within[part], len(bags))
        for part in (~evidence.exact, evidence.exact)
    )
    sampled, exact = sample.sum(softmax(sample.scores + present[sample.bags])[0]), sums.sum(sums.scores)
    is_huge = exact.sum(axis=1) > 0
    exact = np.where(is_huge[:, None], exact, sampled)
    size = sampled.sum(axis=1, keepdims=True)
    expected = exact / exact.sum(axis=1, keepdims=True)

    shares = targets.filled(expected)
    noise = np.square(targets.noise_scale / targets.population) * size[:, 0] * exact.sum(axis=1)
    # The sample is asked to move as far as all rows must. Exact shares move by a ratio, which keeps them positive.
    scaled = shares * (sampled + 1e-12) / (expected + 1e-12)
    counts = np.where(noise[:, None] > 0, sampled + size * (shares - expected), scaled)
    counts *= size / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    unseen, variance = targets.doubts(size[:, 0]).T
    exactness = (1 - unseen) * (variance == 0) * ~is_huge
    adjustments = solve_adjustments(sample, counts, noise, exactness, present if present.any() else None)
    gaps = np.abs(shares - expected - noise[:, None] * present / np.maximum(size, 1e-300)).max(axis=1)
    return bags, adjustments, shares, gaps
