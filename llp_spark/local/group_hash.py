"""The number that Spark's `xxhash64` gives each row's group, as in `engine/inputs/groups.py`.

A taxonomy's sample and folds follow from these numbers, so only the very same ones give the same model.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from llp_spark.errors import InputError
from llp_spark.local.keys import in_microseconds, is_atomic, is_binary
from llp_spark.local.table import LocalTable

_SPARK_SEED = 42
_LONG_DECIMAL_DIGITS = 18  # up to here, Spark holds a decimal in a long

# The constants and the steps of XXH64, from its specification.
_PRIME_1 = np.uint64(0x9E3779B185EBCA87)
_PRIME_2 = np.uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = np.uint64(0x165667B19E3779F9)
_PRIME_4 = np.uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = np.uint64(0x27D4EB2F165667C5)
_STRIPE = 32  # bytes


def group_hash(table: LocalTable, names: Sequence[str]) -> pa.Array:
    """One 64-bit number for each combination of the columns' values. Null is a value like any other."""
    columns = [table.column(name) for name in names]
    for name, cells in zip(names, columns, strict=True):
        if not is_atomic(cells.type):
            raise InputError(f'Column "{name}" is {cells.type}, which cannot name a group. Use text, numbers or dates.')
    rows = len(columns[0])
    hashes = np.full(rows, _SPARK_SEED, np.uint64)
    for cells in (pa.array(np.zeros(rows, np.int32)), *columns, *(cells.is_null() for cells in columns)):
        # Each column's hash seeds the next one's, and a null leaves it as it is.
        contents = _as_bytes(cells)
        lengths = pc.binary_length(contents).fill_null(-1).to_numpy()
        for length in np.unique(lengths[lengths >= 0]).tolist():
            alike = np.flatnonzero(lengths == length)
            data = contents.take(alike).buffers()[2] or b""
            matrix = np.frombuffer(data, np.uint8, len(alike) * length).reshape(len(alike), length)
            hashes[alike] = _xxh64(matrix, hashes[alike])
    return pa.array(hashes.view(np.int64))


def _as_bytes(cells: pa.Array) -> pa.Array:
    """The bytes that Spark hashes for each cell."""
    kind = cells.type
    if pa.types.is_large_string(kind) or pa.types.is_null(kind) or is_binary(kind):
        return cells.cast(pa.large_binary())
    if pa.types.is_decimal(kind):
        return pa.array([_decimal_bytes(number, kind) for number in cells.to_pylist()], pa.large_binary())
    if pa.types.is_timestamp(kind):
        cells = in_microseconds(cells)
    elif pa.types.is_date(kind):
        cells = cells.cast(pa.date32())
    elif pa.types.is_floating(kind):
        cells = pc.add(cells, pa.scalar(0.0, kind))  # which turns -0.0 into 0.0
    elif kind == pa.uint32():
        cells = cells.cast(pa.int64())
    elif kind.bit_width < 32:
        cells = cells.cast(pa.int32())
    return cells.view(pa.binary(cells.type.byte_width)).cast(pa.large_binary())


def _decimal_bytes(number: object, kind: pa.DataType) -> bytes | None:
    if number is None:
        return None
    unscaled = int(f"{number:.{max(kind.scale, 0)}f}".replace(".", ""))
    if kind.precision <= _LONG_DECIMAL_DIGITS:
        return unscaled.to_bytes(8, "little", signed=True)
    return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, "big", signed=True)


def _xxh64(contents: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Each row of `contents` (rows × bytes) hashed with its own seed."""
    length = contents.shape[1]
    done = length - length % _STRIPE

    def word(start: int, size: int) -> np.ndarray:
        return contents[:, start : start + size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)

    if done:
        lanes = [seeds + _PRIME_1 + _PRIME_2, seeds + _PRIME_2, seeds, seeds - _PRIME_1]
        for start in range(0, done, _STRIPE):
            lanes = [_round(lane, word(start + 8 * at, 8)) for at, lane in enumerate(lanes)]
        hashes = _rotate(lanes[0], 1) + _rotate(lanes[1], 7) + _rotate(lanes[2], 12) + _rotate(lanes[3], 18)
        for lane in lanes:
            hashes = (hashes ^ _round(0, lane)) * _PRIME_1 + _PRIME_4
    else:
        hashes = seeds + _PRIME_5
    hashes += np.uint64(length)
    while done + 8 <= length:
        hashes = _rotate(hashes ^ _round(0, word(done, 8)), 27) * _PRIME_1 + _PRIME_4
        done += 8
    if done + 4 <= length:
        hashes = _rotate(hashes ^ (word(done, 4) * _PRIME_1), 23) * _PRIME_2 + _PRIME_3
        done += 4
    for start in range(done, length):
        hashes = _rotate(hashes ^ (word(start, 1) * _PRIME_5), 11) * _PRIME_1
    hashes = (hashes ^ (hashes >> 33)) * _PRIME_2
    hashes = (hashes ^ (hashes >> 29)) * _PRIME_3
    return hashes ^ (hashes >> 32)


def _round(lane: np.ndarray | int, words: np.ndarray) -> np.ndarray:
    return _rotate(lane + words * _PRIME_2, 31) * _PRIME_1


def _rotate(values: np.ndarray, bits: int) -> np.ndarray:
    return (values << bits) | (values >> (64 - bits))
