"""Taxonomy weights and risk, against joining every row to its ancestors in Spark SQL; and growth in nodes."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from math import isclose
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from benchmarks.speed.harness import OURS, Bench, Race, drain
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.readers.taxonomies.weights import weights_table
from llp_spark.taxonomy.costs import Costs, harmonic

PEER = "Spark SQL, joining rows to their ancestors"
FLOOR = "a bare groupBy(label).count()"
MODELS = {"a": 0.2, "b": 0.25}  # the share of rows that each model gets wrong
FILES = 8


def weights(bench: Bench) -> Iterator[Race]:
    yield floor_race(bench, bench.rows(50_000_000))
    yield weights_race(bench, 5, bench.rows(20_000_000))


def risk(bench: Bench) -> Iterator[Race]:
    for levels in (3, 5):
        yield risk_race(bench, levels, bench.rows(20_000_000))


def in_nodes(bench: Bench) -> Iterator[Race]:
    yield preparing(bench)
    yield growth(bench, bench.rows(10_000_000))


def floor_race(bench: Bench, size: int) -> Race:
    taxonomy, rows = Taxonomy.read(edges(5)), corpus(bench, 5, size, {})
    return bench.race(
        f"Taxonomy weights against the floor: {size:,} rows, {len(taxonomy.tree):,} nodes",
        {
            OURS: lambda: drain(taxonomy.calibrate(rows).weights_table()),
            FLOOR: lambda: drain(rows.groupBy("label").count()),
        },
    )


def weights_race(bench: Bench, levels: int, size: int) -> Race:
    taxonomy, rows = Taxonomy.read(edges(levels)), corpus(bench, levels, size, {})
    closure = bench.stored(ancestors(bench, taxonomy))
    return bench.race(
        f"Taxonomy weights: {size:,} rows, {len(taxonomy.tree):,} nodes",
        {
            OURS: lambda: drain(taxonomy.calibrate(rows).weights_table()),
            PEER: lambda: drain(counts_by_join(rows, closure)),
        },
    )


def risk_race(bench: Bench, levels: int, size: int) -> Race:
    taxonomy, rows = Taxonomy.read(edges(levels)), corpus(bench, levels, size, MODELS)
    closure = bench.stored(ancestors(bench, taxonomy))
    race = bench.race(
        f"Taxonomy risk of two models: {size:,} rows, {len(taxonomy.tree):,} nodes",
        {
            OURS: lambda: [score.risk for score in taxonomy.risk(rows, "label", list(MODELS)).scores],
            PEER: lambda: risks_by_join(rows, closure),
        },
    )
    assert all(map(isclose, race.results[OURS], race.results[PEER])), race.results
    race.notes = {name: "risks " + ", ".join(f"{risk:.6f}" for risk in risks) for name, risks in race.results.items()}
    return race


def preparing(bench: Bench) -> Race:
    spine = {f"s{at}": f"s{at - 1}" for at in range(1, 10_000)} | {f"leaf{at}": f"s{at}" for at in range(10_000)}
    trees = {"111,111 nodes": edges(5), "1,111,111 nodes": edges(6), "20,000 nodes, 10,000 deep": spine}
    return bench.race(
        "Preparing a taxonomy: reading, checking, weights table and costs",
        {name: partial(prepare, source) for name, source in trees.items()},
        warm_up=False,
    )


def growth(bench: Bench, size: int) -> Race:
    jobs = {}
    for levels in (5, 6):
        taxonomy, rows = Taxonomy.read(edges(levels)), corpus(bench, levels, size, MODELS)
        jobs[f"weights, {len(taxonomy.tree):,} nodes"] = lambda t=taxonomy, r=rows: drain(
            t.calibrate(r).weights_table()
        )
        jobs[f"risk, {len(taxonomy.tree):,} nodes"] = lambda t=taxonomy, r=rows: t.risk(r, "label", list(MODELS))
    return bench.race(f"Growth in nodes: {size:,} rows", jobs, warm_up=False)


def prepare(source: object) -> None:
    taxonomy = Taxonomy.read(source)
    leaves = np.flatnonzero(taxonomy.tree.is_leaf)
    taxonomy = taxonomy.with_counts([taxonomy.tree.nodes[at] for at in leaves], np.ones(len(leaves)))
    weights_table(taxonomy)
    Costs(taxonomy.tree, taxonomy.weights.labelled).between(leaves, leaves[::-1])


def edges(levels: int) -> pa.Table:
    """Ten children to a node. "1" is the root, and a node's id is its parent's with one more digit."""
    ids = np.concatenate([10**level + np.arange(10**level) for level in range(levels + 1)])
    return pa.table({"node": pa.array(ids).cast("string"), "parent": pa.array(ids // 10, mask=ids == 1).cast("string")})


def corpus(bench: Bench, levels: int, size: int, models: Mapping[str, float]) -> DataFrame:
    """Lopsided labels. A wrong answer is a sibling (60%), the parent (20%), a cousin (15%) or any leaf (5%)."""
    leaves, random, folder = 10**levels, np.random.default_rng(0), Path(tempfile.mkdtemp(dir=bench.folder))
    names = pa.array(np.arange(2 * leaves)).cast("string")
    for part in range(FILES):
        labels = leaves + (random.random(size // FILES) ** 4 * leaves).astype(int) * 7919 % leaves
        columns = {"label": labels}
        for name, error in models.items():
            draw = random.random(len(labels)) / error
            span = np.select([draw < 0.8, draw < 0.95], [10, 100], leaves)
            other = labels - labels % span + random.integers(span)
            columns[name] = np.select([draw >= 1, draw < 0.2], [labels, labels // 10], other)
        pq.write_table(pa.table({name: names.take(ids) for name, ids in columns.items()}), folder / f"{part}.parquet")
    return bench.spark.read.parquet(str(folder))


def ancestors(bench: Bench, taxonomy: Taxonomy) -> DataFrame:
    """Every node beside itself and each of its ancestors, as small integers. The peer is given this for free."""
    tree, parts = taxonomy.tree, []
    nodes = above = np.arange(len(tree))
    while len(nodes):
        parts.append(pa.table({"node": pa.array(tree.nodes).take(nodes), "ancestor": above.astype(np.int32)}))
        nodes, above = nodes[above > 0], tree.parents[above[above > 0]]
    return bench.spark.createDataFrame(pa.concat_tables(parts))


def counts_by_join(rows: DataFrame, closure: DataFrame) -> DataFrame:
    return rows.join(F.broadcast(closure), F.col("label") == F.col("node")).groupBy("ancestor").count()


def risks_by_join(rows: DataFrame, closure: DataFrame) -> list[float]:
    """Each row is joined to one array of ancestors per column, which is quicker than a row for each ancestor."""
    counts = counts_by_join(rows, closure).toArrow()
    found = counts["count"].to_numpy()
    table = pa.table({"ancestor": counts["ancestor"], "h": harmonic(found), "h_less_one": harmonic(found - 1)})
    steps = closure.join(F.broadcast(rows.sparkSession.createDataFrame(table)), "ancestor", "left").fillna(0.0)
    lines = steps.groupBy("node").agg(F.sort_array(F.collect_list(F.struct("ancestor", "h", "h_less_one"))).alias("up"))
    lines = F.broadcast(lines.select("node", "up.ancestor", "up.h_less_one", F.element_at("up.h", -1).alias("h")))
    for name in ("label", *MODELS):
        rows = rows.join(lines.alias(f"of_{name}"), F.col(name) == F.col(f"of_{name}.node"))

    def cost(name: str) -> Column:
        shared = F.size(F.array_intersect("of_label.ancestor", f"of_{name}.ancestor"))
        fork = F.element_at("of_label.h_less_one", shared)
        own = F.when(shared == F.size(f"of_{name}.ancestor"), fork).otherwise(F.col(f"of_{name}.h"))
        return 2 * fork - own - F.element_at("of_label.h_less_one", -1)

    costs = rows.select(*(cost(name).alias(name) for name in MODELS))
    moments = costs.agg(*map(F.avg, MODELS), *map(F.stddev, MODELS), F.stddev(F.col("b") - F.col("a")))
    return list(moments.collect()[0][: len(MODELS)])
