"""The passes that adjust probabilities to bags' known shares."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from llp_spark.engine.group_sums import SUMS, merge, weights_of, with_sums
from llp_spark.engine.grouping import map_batches, map_groups, matrix_of, narrow_slices
from llp_spark.engine.scoring import list_array
from llp_spark.proportions.fitted import Predictor, Reference
from llp_spark.proportions.known_shares import BAG, ByGroup, Evidence, Targets, gather, sample_limit, settle
from llp_spark.proportions.subgroups import given_totals

_MAX_ROUNDS = 8
_TOLERANCE = 1e-5  # in a huge bag's shares; smaller bags are solved exactly

log = logging.getLogger("llp_spark")


def find_shifts(
    rows: DataFrame, predictor: Predictor, hashes: np.ndarray, sizes: np.ndarray, targets: Targets
) -> ByGroup:
    """`rows` has the features, BAG and maybe a weight. `hashes` is sorted, and `sizes` counts each bag's rows."""
    shifts, open_bags = np.zeros(targets.shares.shape, np.float32), np.arange(len(hashes))
    limit = sample_limit(targets.shares.shape[1])
    targets = replace(targets, shares=targets.shares.copy())
    for _ in range(_MAX_ROUNDS):
        if not len(open_bags):
            break
        log.info("Adjusting %s bags to their proportions", f"{len(open_bags):,}")
        present = ByGroup(hashes[open_bags], shifts[open_bags])
        kept_share = np.minimum(limit / sizes[open_bags], 1).astype(np.float32)
        evidence = map_batches(
            rows,
            partial(_gather, predictor, present, kept_share),
            "bag long, weight double, exact boolean, values array<double>",
        )
        finish = partial(_settle, targets.take(open_bags), present.values)
        found = map_groups(evidence, "bag", finish, "bag long, shift array<double>, shares array<double>, gap double")
        table, solved = found.toArrow(), open_bags
        for batch in filter(len, table.to_batches()):
            bags = solved[batch.column("bag").to_numpy()]
            shifts[bags], targets.shares[bags] = matrix_of(batch.column("shift")), matrix_of(batch.column("shares"))
        # A round leaves of a gap about the sample's relative error.
        unsettled = table.column("gap").to_numpy() * 3 / np.sqrt(limit) > _TOLERANCE
        open_bags = np.sort(solved[table.column("bag").to_numpy()[unsettled]])
        open_bags = open_bags[sizes[open_bags] > limit]
    if len(open_bags):
        log.warning("%d large bags still miss their proportions slightly.", len(open_bags))
    return ByGroup(hashes, shifts)


def _gather(
    predictor: Predictor, present: ByGroup, kept_share: np.ndarray, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in narrow_slices(batches, present.values.shape[1]):
        found = gather(predictor, present, kept_share, batch, weights_of(batch))
        if len(found.bags):
            columns = [found.bags, found.weights, found.exact, _lists(found.values)]
            yield pa.record_batch(columns, ["bag", "weight", "exact", "values"])


def _settle(targets: Targets, present: np.ndarray, batch: pa.RecordBatch) -> pa.RecordBatch:
    bags, weights, exact = (column.to_numpy(zero_copy_only=False) for column in batch.columns[:3])
    bags, shifts, shares, gaps = settle(targets, present, Evidence(bags, weights, exact, matrix_of(batch["values"])))
    return pa.record_batch([bags, _lists(shifts), _lists(shares), gaps], ["bag", "shift", "shares", "gap"])


def pin_cells(reference: Reference, doubts: ByGroup, sums: pa.RecordBatch) -> pa.RecordBatch:
    """Whole bags' sums by subgroup, with their errors as the totals leave them."""
    cells = merge(sums)
    totals, hashes = matrix_of(cells.column(SUMS)).copy(), cells.column(BAG).to_numpy()
    distinct, bags = np.unique(hashes, return_inverse=True)
    unseen, noise = doubts.values[doubts.positions(distinct)[0]].T
    totals[:, 2:] = given_totals(reference, bags, totals[:, 1], totals[:, 2:], unseen, noise)
    return with_sums(cells.drop_columns([BAG, SUMS]), totals)


def _lists(values: np.ndarray) -> pa.Array:
    return list_array(values, np.zeros(len(values), bool))
