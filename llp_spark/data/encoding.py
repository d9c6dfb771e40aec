"""Fitting the encoder to what the survey found."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from llp_spark.data.survey import ALWAYS_DENSE_LENGTH, Survey
from llp_spark.errors import InputError
from llp_spark.features.columns import Feature, Matrix, Strings
from llp_spark.features.drift import with_profiles
from llp_spark.features.encoder import Category, Encoder, Numerals, SparseVector, Text, as_dense, in_order
from llp_spark.features.hashing import hash_strings
from llp_spark.features.numerals import Form, NumberForm, find_form, says_more
from llp_spark.features.privacy import LEAST_ROWS, Holders, different_rows
from llp_spark.features.respelling import ValueCounts, value_hashes
from llp_spark.features.scaling import Scaler, fit_scaler
from llp_spark.features.text import HASH_WIDTH, bucket, split_words

MAX_PARAMETERS = 2**24
MAX_DENSE_COLUMNS = 4096
_NAMED_LEVEL_ROWS = 10  # copies included; a rarer value is not worth a dense column
_NAMED_LEVELS = 64
_HASHED_LEVEL_ROWS = 5
_TERM_ROWS = 2


def _with_form(feature: Feature, values: Any) -> Feature:
    if feature.kind != "string" or feature.is_code:
        return feature
    return replace(feature, form=find_form(values.values, feature.name))


def fit_encoder(features: Sequence[Feature], survey: Survey, weights: np.ndarray, outputs: int) -> Encoder:
    """Fit to the survey's counts and its sample, weighted by `weights`, for a model with `outputs` scores per row."""
    sample, rows = survey.sample.pieces[0], survey.individuals
    different = different_rows(sample.rows, weights)
    columns, weights = different.columns, different.weights
    vectors = [
        _fit_vector(matrix, cells, holders, rows, weights)
        for matrix, cells, holders in zip(columns.vectors, survey.cells, survey.cell_holders, strict=True)
    ]
    vector_columns = sum(len(part.kept) for part in vectors if isinstance(part, SparseVector))
    if vector_columns * outputs > MAX_PARAMETERS:
        raise InputError(
            f"{vector_columns:,} sparse feature columns occur, which with {outputs:,} classes makes more than "
            f"{MAX_PARAMETERS:,} parameters. Hash the features to fewer columns, or merge classes."
        )
    room = (MAX_PARAMETERS // outputs - vector_columns) // max(len(columns.strings), 1)
    raw = in_order(features, repeat(None), columns.strings, columns.vectors)
    features = [_with_form(feature, values) for feature, values in raw]
    string_features = [feature for feature in features if feature.kind in ("string", "text")]
    strings: list[Category | Text] = []
    for position, (feature, column) in enumerate(zip(string_features, columns.strings, strict=True)):
        if feature.kind == "text" or (not (feature.form or feature.is_code) and _reads_as_text(column)):
            strings.append(_fit_text(survey.terms[position], survey.term_holders[position], rows, room))
        else:
            sampled = sample.rows.columns.strings[position]
            copies = sampled.counts(sample.copies)[pc.index_in(column.values, sampled.values).to_numpy()]
            strings.append(_fit_category(column, copies, weights, survey.values[position], room, feature.form))
    encoder = Encoder(tuple(features), fit_scaler(columns.numbers, weights), tuple(strings), tuple(vectors))
    if encoder.dense_width > 2 * MAX_DENSE_COLUMNS:
        raise InputError(
            f"The features make {encoder.dense_width:,} dense columns, and the limit is {2 * MAX_DENSE_COLUMNS:,}. "
            "Name fewer in --feature-cols, or assemble them into one vector."
        )
    return with_profiles(encoder, columns)


def _reads_as_text(column: Strings) -> bool:
    """Many different values, of several words each, are text. Ids and dates have no spaces to speak of."""
    if len(column.values) <= 30:
        return False
    first = column.values[:1000]
    spaces = pc.mean(pc.count_substring_regex(first, r"\S\s+\S|\p{Han}|\p{Hiragana}|\p{Katakana}|\p{Thai}")).as_py()
    return bool(spaces >= 1.5 and len(split_words(first)[1]) >= 2.5 * len(first))


def _most_frequent(counts: sparse.csr_array, least: int, room: int) -> tuple[np.ndarray, np.ndarray]:
    counts.sum_duplicates()
    chosen = np.sort(np.argsort(-counts.data, kind="stable")[: min(room, np.count_nonzero(counts.data >= least))])
    return counts.indices[chosen].astype(np.int32), counts.data[chosen]


def _fit_text(terms: sparse.csr_array, holders: Holders, rows: float, room: int) -> Text:
    storable = terms.copy()
    storable.data *= holders.are_enough(terms.indices)
    kept, counts = _most_frequent(storable, _TERM_ROWS, room)
    return Text(kept, (1 + np.log((1 + rows) / (1 + counts))).astype(np.float32))


def _fit_category(
    column: Strings, copies: np.ndarray, weights: np.ndarray, values: ValueCounts, room: int, form: Form | None
) -> Category:
    """column: of different rows. copies: the individuals that hold each of its values."""
    apart, bucket_rows = values.tell_apart(_HASHED_LEVEL_ROWS)
    kept, _ = _most_frequent(bucket_rows, _HASHED_LEVEL_ROWS, min(room, HASH_WIDTH))
    if form:
        numbers = column.read_as(form).values
        may_be_codes = isinstance(form, NumberForm) and not (numbers % 1 > 0).any()
        if not may_be_codes:
            words = column.values.filter(says_more(column.values, numbers))
            kept = np.intersect1d(kept, bucket(value_hashes(words, apart)))
        return Numerals((), kept, form, fit_scaler(numbers[column.codes, None], weights), apart=apart)
    counts = np.where(column.counts() >= LEAST_ROWS, copies, 0)
    commonest = np.lexsort([hash_strings(column.values), -counts])  # the values lie in the order of their arrival
    named = [code for code in commonest[:_NAMED_LEVELS] if counts[code] >= _NAMED_LEVEL_ROWS]
    levels = column.values.take(pa.array(named, pa.int64()))
    return Category(tuple(levels.to_pylist()), np.setdiff1d(kept, bucket(value_hashes(levels, apart))), apart=apart)


def _fit_vector(
    matrix: Matrix, cells: sparse.csr_array, holders: Holders, rows: float, weights: np.ndarray
) -> Scaler | SparseVector:
    """What a vector holds decides how it is treated, never how it is stored."""
    length, filled = matrix.shape[1], cells[[0]]
    density = filled.sum() / max(rows * length, 1)
    if length <= ALWAYS_DENSE_LENGTH or (length <= MAX_DENSE_COLUMNS and density > 0.1):
        return fit_scaler(as_dense(matrix), weights)
    kept, counts = _most_frequent(filled, 1, length)
    signs_only = np.flatnonzero(~holders.are_enough(kept)).astype(np.int32)
    typical_value = np.sqrt(_keep_columns(cells, kept).toarray()[1] / counts)
    typical_value[signs_only] = 1
    factors = 1 / (np.maximum(typical_value, 1e-150) * np.sqrt(max(density * length, 1)))
    return SparseVector(length, kept, factors, signs_only)


def _keep_columns(matrix: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    position = np.zeros(matrix.shape[1], np.int32)
    position[kept] = np.arange(1, len(kept) + 1, dtype=np.int32)
    columns = position[matrix.indices]
    known = np.flatnonzero(columns)
    cells = matrix.data[known], columns[known] - 1, np.searchsorted(known, matrix.indptr).astype(np.int32)
    return sparse.csr_array(cells, shape=(matrix.shape[0], len(kept)))
