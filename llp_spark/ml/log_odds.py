"""A two-class model's log-odds as columns. A linear model of numbers is plain SQL, so its rows never enter Python."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

from llp_spark.engine.predictions import log_odds
from llp_spark.engine.scoring import score_column
from llp_spark.features.columns import PACKED_NUMBERS
from llp_spark.features.kernels import Linear
from llp_spark.features.scaling import LIMIT, Scaler
from llp_spark.ml.columns import feature_inputs
from llp_spark.proportions.fitted import Predictor
from llp_spark.tables.names import column

LOG_ODDS = "__llp_spark_log_odds"

_MAX_SQL_WIDTH = 256  # beyond this, planning the expression takes seconds
_INFINITY = "double('inf')"


def log_odds_steps(frame: DataFrame, predictor: Predictor, more: Mapping[str, Column]) -> list[dict[str, Column]]:
    """Columns to add in turn, the last of which is `LOG_ODDS`. `more` is what the predictor's shift reads."""
    scorer, encoder = predictor.scorer, predictor.scorer.encoder
    inputs = feature_inputs(frame, encoder.features)
    scalers = [part for part in (encoder.numbers, *encoder.vectors) if isinstance(part, Scaler)]
    only_numbers = not encoder.strings and len(scalers) > len(encoder.vectors)
    linear = isinstance(scorer.kernel, Linear) and predictor.shift is None
    if not (linear and only_numbers and encoder.dense_width <= _MAX_SQL_WIDTH):
        return [{LOG_ODDS: score_column(frame, {**inputs, **more}, partial(log_odds, predictor), DoubleType())}]

    contrast = predictor.label_basis[1] - predictor.label_basis[0]
    slopes = np.split(scorer.dense_coefficients @ contrast, np.cumsum([scaler.width for scaler in scalers]))
    arrays, terms, checks = {}, [_number(scorer.intercept @ contrast)], []
    for number, (cells, scaler) in enumerate(zip(_arrays(frame, predictor, inputs), scalers, strict=True)):
        name = f"__llp_spark_cells{number}"
        arrays[name] = cells.cast("array<double>")
        terms += _terms(name, scaler, slopes[number])
        checks.append(_is_usable(name, len(scaler.centre)))
    return [arrays, {LOG_ODDS: F.expr(f"if({' AND '.join(checks)}, {_sum(terms)}, NULL)")}]


def _arrays(frame: DataFrame, predictor: Predictor, inputs: Mapping[str, Column]) -> list[Column]:
    """The number columns as one array, then each vector."""
    features = {f"x{position}": feature for position, feature in enumerate(predictor.scorer.encoder.features)}
    numbers = (inputs[name] for name, feature in features.items() if feature.kind == "number")
    arrays = [inputs[PACKED_NUMBERS] if PACKED_NUMBERS in inputs else F.array(*numbers)]
    for name, feature in features.items():
        if feature.kind == "vector":
            values, data_type = column(frame, feature.name)
            arrays.append(_cells(values) if isinstance(data_type, VectorUDT) else inputs[name])
    return arrays


def _cells(vector: Column) -> Column:
    """`vector_to_array` alone is slow for dense vectors, and fails on a null."""
    parts = F.unwrap_udt(vector)
    return F.when(parts["type"] == 1, parts["values"]).when(parts["type"] == 0, vector_to_array(vector))


def _terms(array: str, scaler: Scaler, slopes: np.ndarray) -> list[str]:
    """`Scaler.write`, times the slopes."""
    cells = [f"get({array}, {position})" for position in range(len(scaler.centre))]
    values = list(cells)
    for position, middle, spread in zip(scaler.heavy, scaler.heavy_centre, scaler.heavy_scale, strict=True):
        values[position] = _asinh(f"(({cells[position]} - {_number(middle)}) / {_number(spread)})")
    terms = []
    for value, centre, scale, slope in zip(values, scaler.centre, scaler.scale, slopes, strict=False):
        centred, limit = f"nanvl(coalesce({value} - {_number(centre)}, 0D), 0D)", LIMIT * scale
        terms.append(f"greatest(least({centred}, {_number(limit)}), {_number(-limit)}) * {_number(slope / scale)}")
    for position, slope in zip(scaler.often_missing, slopes[len(cells) :], strict=True):
        terms.append(f"if({cells[position]} IS NULL OR isnan({cells[position]}), {_number(slope)}, 0D)")
    return terms


def _asinh(value: str) -> str:
    """Spark's own loses all precision for large negative values."""
    return f"signum({value}) * asinh(abs({value}))"


def _is_usable(array: str, length: int) -> str:
    # The lambda also keeps Spark from fusing the sum into one method too long for the JVM to compile: 8 times slower.
    suspect = f"array_max({array}) >= {_INFINITY} OR array_min({array}) = -{_INFINITY}"  # NaN is the greatest
    infinite = f"({suspect}) AND exists({array}, __llp_spark_cell -> abs(__llp_spark_cell) = {_INFINITY})"
    return f"array_size({array}) = {length} AND ({infinite}) IS NOT TRUE"


def _sum(terms: Sequence[str]) -> str:
    """Balanced, because Spark walks expressions recursively."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]


def _number(value: float | np.ndarray) -> str:
    return f"({float(value)!r}D)"
