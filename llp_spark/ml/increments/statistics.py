"""Bags' kernel sums, stored period by period, and models fitted from them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from llp_spark.engine.increments.aggregator import (
    Period,
    bag_records,
    commits,
    left_out_records,
    list_periods,
    sample_parts,
    watch_periods,
    without_small_bags_sums,
)
from llp_spark.engine.increments.table import (
    MAP,
    StatisticsTable,
    blobs,
    identity_of,
    open_statistics,
    setup_lines,
    stamped,
)
from llp_spark.engine.inputs.csv_dates import as_model_dates
from llp_spark.errors import InputError
from llp_spark.ml.increments.aggregation import Aggregation
from llp_spark.ml.increments.fit import fit_statistics
from llp_spark.ml.model import LabelProportionModel
from llp_spark.proportions.increments.setup import StatisticsSetup
from llp_spark.tables.failures import spark_errors
from llp_spark.tables.filters import Filter, filter_of, filtered
from llp_spark.tables.locations import Location
from llp_spark.tables.output.destination import Destination
from llp_spark.tables.sources import read_source

_LEAST_SHARE_OF_PERIOD = 0.5  # a source may lose some rows, but one that lacks more is probably not all there

log = logging.getLogger("llp_spark")


@dataclass(frozen=True)
class Aggregated:
    """rows: per period that was written. replaced: the rows that those periods had before, if they were there."""

    feature_map: str
    rows: dict[str, int]
    replaced: dict[str, int]
    sampled: bool
    data_version: int | None


class BagStatistics:
    """Bags' sums of features, stored period by period, from which a model is fitted without the rows.

    spark: the session. location: a Delta table, by path or by name. The first `aggregate` creates it, and fixes its
    feature map.

        statistics = BagStatistics(spark, "ads.statistics")
        statistics.aggregate(today, bagCol="campaign", periodCol="day", featuresCol=["site", "hour"], keepSample=True)
        model = statistics.fit(proportions="conversions.csv")
    """

    def __init__(self, spark: SparkSession, location: Location) -> None:
        self.spark = spark
        self.location = location

    def aggregate(
        self, data: DataFrame | Location, where: str | None = None, encoding: str = "utf-8", **params: Any
    ) -> Aggregated:
        """Replace each period that occurs in `data`: a DataFrame, a path or a table's name.

        A new table needs `bagCol` and `periodCol`. It takes the estimator's params for features and kernel, or a
        `featureMap`: a model or other statistics. `keepSample=True` also stores real rows, which `fit` needs.

        where: SQL that picks the rows. encoding: that of a CSV file.

        The result says how many rows each period now has:

            statistics.aggregate("ads.impressions", where="day = '2026-03-01'", keepSample=True).rows
        """
        job = Aggregation(**params)
        stored = self._open([] if isinstance(data, DataFrame) else [data])
        job.inherit(self.spark, stored.setup if stored else None, str(self.location))
        record: dict[str, Any] = {"command": "aggregate", "where": where}
        if not isinstance(data, DataFrame):
            text, numbers = job.csv_columns()
            source = read_source(
                self.spark,
                data,
                where,
                encoding,
                text,
                number_cols=numbers,
                fitted=job.fixed_features,
                read_dates=as_model_dates,
            )
            data = source.frame
            record = record | {"data": source.location, "data_version": source.version}
        elif where is not None:
            data = filtered(data, where, f'Cannot apply the filter "{where}"')

        rows = job.rows(data)
        left_out = job.left_out(data)
        with spark_errors("Cannot read the data"):
            periods = list_periods(rows, job["periodCol"])
            if stored and not job["allowFewerRows"]:
                _check_periods_are_whole(periods, stored, filter_of(data), job["periodCol"])
            setup = job.setup_for(data)
        identity = stored.identity if stored else identity_of(setup)
        sample_rows = job["sampleRows"] if job["keepSample"] else 0
        with spark_errors(f"Cannot write {self.location}"):
            for turn, together in enumerate(commits(periods, sample_rows)):
                watched = watch_periods(rows, together, with_features=bool(sample_rows))
                parts = _records(rows, left_out, setup, together, sample_rows)
                creating = not stored and turn == 0
                if creating:
                    parts.append(blobs(self.spark, MAP, {None: setup_lines(setup)}))
                table = reduce(DataFrame.union, (stamped(part, identity) for part in parts))
                self._write(watched.guard(table), together, creating, record | {"feature_map": identity})
        written = {period.name: period.rows for period in periods}
        replaced = {name: stored.rows[name] for name in written if stored and name in stored.rows}
        return Aggregated(identity, written, replaced, bool(sample_rows), record.get("data_version"))

    @spark_errors("Cannot fit the statistics")
    def fit(self, where: str | None = None, **params: Any) -> LabelProportionModel:
        """The mean map, without the rows. `where` is SQL on `period` and `bag`; `params` are the estimator's.

        The features and the kernel are the table's, so `proportions` is the only param that must be given:

            statistics.fit(where="period >= '2026-03-01'", proportions="conversions.csv")
        """
        return fit_statistics(open_statistics(self.spark, self.location), where, params)

    def _open(self, inputs: list[Location]) -> StatisticsTable | None:
        destination = Destination(self.spark, self.location, overwrite=True, inputs=inputs)
        if destination.format != "delta":
            raise InputError(f"Statistics are a Delta table, and {self.location} is {destination.format}. Rename it.")
        return open_statistics(self.spark, self.location) if destination.exists else None

    def _write(self, table: DataFrame, periods: list[Period], creating: bool, record: Mapping[str, Any]) -> None:
        names = [period.name for period in periods]
        log.info("Summing %s into %s", " to ".join(dict.fromkeys([names[0], names[-1]])), self.location)
        condition = "period IN ('" + "', '".join(names) + "')"
        destination = Destination(
            self.spark, self.location, replace_where=None if creating else condition, where=condition
        )
        destination.write(table, metadata={**record, "periods": names}, partition_by=["period"])


def _records(
    rows: DataFrame, left_out: DataFrame | None, setup: StatisticsSetup, periods: list[Period], sample_rows: int
) -> list[DataFrame]:
    """What is stored of these periods: the bags' sums, any sample, and the bags that a filter took rows from."""
    sums = bag_records(rows, setup.feature_map, periods)
    parts = [sums, sample_parts(rows, setup, periods, sample_rows)] if sample_rows else [without_small_bags_sums(sums)]
    if left_out:
        parts.append(left_out_records(left_out, periods))
    return parts


def _check_periods_are_whole(
    periods: list[Period], stored: StatisticsTable, applied: Filter | None, period_col: str
) -> None:
    """A filter that grazes the day before must not replace it with some of its rows."""
    may_cut = applied is not None and applied.left_out([period_col]) is not None
    least_share = 1 if may_cut else _LEAST_SHARE_OF_PERIOD
    for period in periods:
        if period.rows < least_share * (before := stored.rows.get(period.name, 0)):
            raise InputError(
                f'Period "{period.name}" has {before:,} rows in {stored.source.location}, and this run would replace '
                f"them with {period.rows:,}. Pick whole periods with --where or, if that is meant, add "
                "--allow-fewer-rows."
            )
