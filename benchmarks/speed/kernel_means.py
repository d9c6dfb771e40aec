"""Kernel means per bag: `aggregate` against a pandas UDF followed by groupBy with Summarizer.mean.

Both compute the same 512 Gaussian features in float32, read the same Parquet files and replace a period of a Delta
table. The peer is handed the finished feature map, and returns its features as Arrow lists, not as objects per row.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.stat import Summarizer
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.speed import harness
from benchmarks.speed.harness import OURS, Bench, Race
from llp_spark.engine.increments.table import open_statistics
from llp_spark.features.feature_map import FeatureMap
from llp_spark.ml.increments.statistics import BagStatistics

COLUMNS = [f"x{position}" for position in range(64)]
PEER = "pandas UDF, groupBy, Summarizer.mean"


def generated(bench: Bench, rows: int, bags: int) -> DataFrame:
    features = (F.randn(position).cast("float").alias(name) for position, name in enumerate(COLUMNS))
    bag = F.pmod(F.hash("id"), F.lit(bags)).alias("bag")
    return bench.spark.range(rows, numPartitions=4).select(F.lit("2026-03-01").alias("day"), bag, *features)


def peer_means(data: DataFrame, feature_map: FeatureMap) -> DataFrame:
    scaler, kernel = feature_map.encoder.numbers, feature_map.kernel
    centre, scale = scaler.centre.astype(np.float32), scaler.scale.astype(np.float32)

    @F.pandas_udf("array<float>")
    def kernel_features(rows: pd.DataFrame) -> pd.Series:
        features = kernel((rows.to_numpy() - centre) / scale)
        starts = np.arange(len(rows) + 1, dtype=np.int32) * features.shape[1]
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.ListArray.from_arrays(starts, features.ravel())))

    vectors = data.select("day", "bag", array_to_vector(kernel_features(F.struct(*COLUMNS))).alias("features"))
    mean = vector_to_array(Summarizer.mean(F.col("features")), "float32")
    return vectors.groupBy("day", "bag").agg(mean.alias("mean"), F.count("*").alias("rows"))


def race(bench: Bench, rows: int, bags: int) -> Race:
    spark, data = bench.spark, bench.stored(generated(bench, rows, bags))
    ours, theirs = (str(bench.folder / f"{name}-{bags}") for name in ("statistics", "means"))
    statistics = BagStatistics(spark, ours)
    statistics.aggregate(data.where("bag % 50 = 0"), bagCol="bag", periodCol="day", featuresCol=COLUMNS, kernel="rbf")
    feature_map = open_statistics(spark, ours).setup.feature_map

    def peer(rows: DataFrame = data) -> None:
        writer = peer_means(rows, feature_map).write.format("delta").mode("overwrite")
        writer.option("replaceWhere", "day = '2026-03-01'").save(theirs)

    peer(data.where("bag % 50 = 0"))  # each has now had a small run to warm up on
    contenders = {OURS: lambda: statistics.aggregate(data), PEER: peer}
    found = bench.race(f"Kernel means: {rows:,} rows, 64 columns, 512 features, {bags:,} bags", contenders, False)

    sums, means = (spark.read.format("delta").load(path).where("bag = 0").first() for path in (ours, theirs))
    gap = np.abs(np.array(sums.sums) / sums.rows + feature_map.basis.centre - means.mean).max()
    assert sums.rows == means.rows and gap < 1e-4, f"The means of bag 0 differ by {gap}"
    found.notes[PEER] = f"same means, to {gap:.0e}"
    return found


def run(bench: Bench) -> Iterator[Race]:
    yield race(bench, bench.rows(2_000_000), 1000)


if __name__ == "__main__":
    harness.main(run)
