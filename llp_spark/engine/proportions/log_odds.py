"""A two-class model's log-odds as columns. A linear model of numbers is plain SQL, so its rows never enter Python."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType

from llp_spark.engine.inputs.features import feature_inputs
from llp_spark.engine.passes.scoring import score_column
from llp_spark.engine.proportions.predictions import log_odds
from llp_spark.features.columns import PACKED_NUMBERS, SIZE
from llp_spark.features.kernels import Linear
from llp_spark.features.scaling import LIMIT, Scaler
from llp_spark.proportions.scores.predictor import Predictor
from llp_spark.tables.names import column

LOG_ODDS = "__llp_spark_log_odds"

_MAX_SQL_WIDTH = 256  # beyond this, planning the expression takes seconds
_MAX_USUAL_WIDTH = 100  # beyond this, planning a second sum costs more than it saves on all but huge tables
_INFINITY = "double('inf')"
_LARGEST = sys.float_info.max


class _Cell(NamedTuple):
    """A centred value in SQL, the size at which it is clipped, and what each unit of it adds."""

    value: str
    limit: float
    slope: float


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
    arrays, cells, lengths = {}, [], []
    gaps: list[str] = []
    for number, (values, scaler) in enumerate(zip(_arrays(frame, predictor, inputs), scalers, strict=True)):
        name, length = f"__llp_spark_cells{number}", len(scaler.centre)
        arrays[name] = values.cast("array<double>")
        cells += _centred_cells(name, scaler, slopes[number])
        gaps += map(partial(_gap, name), scaler.often_missing, slopes[number][length:])
        lengths.append(f"array_size({name}) = {length}")
    unusual = f"if({' AND '.join(map(_is_finite, arrays))}, {_sum([*map(_clipped, cells), *gaps])}, NULL)"
    usual = _usual_sum(cells) if len(cells) <= _MAX_USUAL_WIDTH else "NULL"
    odds = f"{_number(scorer.intercept @ contrast)} + coalesce({usual}, {unusual})"
    return [arrays, {LOG_ODDS: F.expr(f"if({' AND '.join(lengths)}, {odds}, NULL)")}]


def _arrays(frame: DataFrame, predictor: Predictor, inputs: Mapping[str, Column]) -> list[Column]:
    """The number columns as one array, then each vector."""
    features = {f"x{position}": feature for position, feature in enumerate(predictor.scorer.encoder.features)}
    numbers = (inputs[name] for name, feature in features.items() if feature.kind == "number")
    arrays = [inputs[PACKED_NUMBERS] if PACKED_NUMBERS in inputs else F.array(*numbers)]
    for name, feature in features.items():
        if name + SIZE in inputs:  # `vector_to_array` is slow for dense vectors, and fails on a null
            spread = vector_to_array(column(frame, feature.name)[0])
            arrays.append(F.when(inputs[name + SIZE] >= 0, spread).otherwise(inputs[name]))
        elif feature.kind == "vector":
            arrays.append(inputs[name])
    return arrays


def _centred_cells(array: str, scaler: Scaler, slopes: np.ndarray) -> list[_Cell]:
    """`Scaler.write`, up to its clipping."""
    values = [f"get({array}, {position})" for position in range(len(scaler.centre))]
    for position, middle, spread in zip(scaler.heavy, scaler.heavy_centre, scaler.heavy_scale, strict=True):
        values[position] = _asinh(f"(({values[position]} - {_number(middle)}) / {_number(spread)})")
    return [
        _Cell(f"({value} - {_number(centre)})", float(LIMIT * scale), float(slope / scale))
        for value, centre, scale, slope in zip(values, scaler.centre, scaler.scale, slopes, strict=False)
    ]


def _usual_sum(cells: Sequence[_Cell]) -> str:
    """The sum for a row with nothing to fill in or clip, and otherwise null.

    Comparing each cell with its limit would cost more than the sum. So cells are stretched until they overflow there.
    """
    reach = 2 * sum(abs(cell.slope) * cell.limit for cell in cells) or 1.0
    terms = []
    for value, limit, slope in cells:
        stretch = _number(_LARGEST / limit) if limit >= 1 else f"{_number(1 / limit)} * {_number(_LARGEST)}"
        terms.append(f"{value} * {stretch} * {_number(slope * limit / reach)}")
    # The remainder leaves a finite sum as it is, and makes NaN of an infinite one.
    return f"nanvl({_sum(terms)} % {_INFINITY}, NULL) / {_number(_LARGEST)} * {_number(reach)}"


def _clipped(cell: _Cell) -> str:
    filled = f"nanvl(coalesce({cell.value}, 0D), 0D)"
    return f"greatest(least({filled}, {_number(cell.limit)}), {_number(-cell.limit)}) * {_number(cell.slope)}"


def _gap(array: str, position: int, slope: float) -> str:
    return f"if(isnan(get({array}, {position})) OR get({array}, {position}) IS NULL, {_number(slope)}, 0D)"


def _asinh(value: str) -> str:
    """Spark's own loses all precision for large negative values."""
    return f"signum({value}) * asinh(abs({value}))"


def _is_finite(array: str) -> str:
    # The lambda never changes the answer. It keeps Spark from fusing the sums into one method, which would be too long
    # for the JVM to compile and so ten times slower.
    infinite = f"array_contains({array}, {_INFINITY}) OR array_contains({array}, -{_INFINITY})"
    return f"(({infinite}) IS NOT TRUE OR forall({array}, __llp_spark_cell -> false))"


def _sum(terms: Sequence[str]) -> str:
    """Balanced, because Spark walks expressions recursively."""
    if len(terms) < 2:
        return terms[0] if terms else "0D"
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})"


def _number(value: float | np.ndarray) -> str:
    return f"({float(value)!r}D)"
