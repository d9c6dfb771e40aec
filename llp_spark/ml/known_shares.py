"""A table of proportions, matched with the rows that are to add up to it."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from llp_spark.engine.bag_shifts import find_shifts
from llp_spark.engine.group_sums import WEIGHT
from llp_spark.ml.columns import feature_inputs, select_inputs
from llp_spark.ml.proportions_params import ProportionsParams
from llp_spark.proportions.fitted import Fitted
from llp_spark.proportions.known_shares import BAG, ByGroup, Targets
from llp_spark.tables.files import spark_errors
from llp_spark.tables.proportions import read_proportions


@dataclass(frozen=True)
class Adjustment:
    """bag: the hash of each row's bag. doubts: per bag, what `Targets.doubt` gives."""

    bag: Column
    shifts: ByGroup
    doubts: ByGroup


def fitted_bag_cols(fitted: Fitted) -> list[str]:
    return json.loads(fitted.summary.settings).get("bagCol", [])


def adjust(
    fitted: Fitted, frame: DataFrame, proportions: Any, layout: Mapping[str, Any], weight: dict[str, Column]
) -> Adjustment:
    """Count the bags and find their shifts. `layout` holds the estimator's params for reading proportions."""
    params = ProportionsParams().setParams(bagCol=fitted_bag_cols(fitted)).setParams(**layout)
    key, key_fields = params._bag_key(frame)
    bag = F.xxhash64(key)
    rows = select_inputs(frame, feature_inputs(frame, fitted.feature_map.encoder.features) | weight | {BAG: bag})
    reported = read_proportions(frame.sparkSession, proportions, key_fields, params._layout())
    Targets.check_classes(reported.classes, fitted.summary.classes)

    keyed = select_inputs(frame, {"key": key, WEIGHT: F.lit(1.0)} | weight)
    counted = keyed.groupBy("key").agg(F.count("*").alias("size"), F.sum(WEIGHT).alias(WEIGHT))
    with spark_errors("Cannot read the data"):
        bags = counted.withColumn(BAG, F.xxhash64("key")).toArrow().sort_by(BAG)
    hashes, sizes, weights = (bags.column(name).to_numpy() for name in (BAG, "size", WEIGHT))
    totals = reported.match(bags.column("key"), weights)
    for note in totals.notes:
        logging.getLogger("llp_spark").info(note)

    targets = Targets.of(totals, fitted.summary.classes)
    with spark_errors("Cannot score the data"):
        shifts = find_shifts(rows, fitted.predictor(), hashes, sizes, targets)
    return Adjustment(bag, shifts, ByGroup(hashes, np.column_stack(targets.doubt(weights)).astype(np.float32)))
