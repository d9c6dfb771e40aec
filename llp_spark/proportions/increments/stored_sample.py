"""A period's sample as Arrow streams of about 1 MiB.

Saved format: the columns are those of a pass, then each row's copies and the two cuts of `Sample`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from llp_spark.data.reducing import add_up
from llp_spark.data.sample import Sample
from llp_spark.features.encoders.encoder import Encoder
from llp_spark.features.raw.columns import INDICES, SIZE, Feature, Strings
from llp_spark.features.raw.rows import Rows
from llp_spark.features.raw.vectors import Matrix

_CHUNK_BYTES = 2**20


def write_sample(sample: Sample, features: Sequence[Feature]) -> Iterator[bytes]:
    piece = sample.compact()
    columns = piece.rows.columns
    numbers = map(pa.array, np.asfortranarray(columns.numbers).T)
    strings = map(_strings, columns.strings)
    vectors = map(_vectors, columns.vectors)
    of_kind = {"number": numbers, "string": strings, "text": strings, "vector": vectors}
    cells = {f"x{position}": next(of_kind[feature.kind]) for position, feature in enumerate(features)}
    cells["bag"] = _strings(piece.rows.bags)
    cells["weight"] = piece.rows.weights
    cells["copies"] = piece.copies
    cells["row_cut"] = np.full(len(piece.copies), sample.row_cut)
    cells["bag_cut"] = np.full(len(piece.copies), sample.bag_cut)
    table = pa.table(cells)
    chunk_rows = max(table.num_rows * _CHUNK_BYTES // table.nbytes, 1)
    for chunk in table.to_batches(chunk_rows):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, chunk.schema) as stream:
            stream.write_batch(chunk)
        yield sink.getvalue().to_pybytes()


def read_samples(encoder: Encoder, budget: int, seed: int, batch: pa.RecordBatch) -> Sample:
    """The chunks in a batch's `content`. Periods' samples add up to the sample that all their rows would give."""

    def read(content: pa.Scalar) -> Sample:
        chunk = pa.ipc.open_stream(content.as_py()).read_next_batch()
        rows, _ = Rows.read(_flat(chunk), encoder.features, encoder.vector_lengths)
        piece = Sample.of(rows, budget, seed).pieces[0]
        # Formats 1 and 2 left head counts in the weights, and so in the hashes that the cuts refer to.
        piece = replace(piece, hashes=rows.hashes(seed), copies=piece.copies * chunk.column("copies").to_numpy())
        row_cut = np.uint64(chunk.column("row_cut")[0].as_py())
        bag_cut = np.uint64(chunk.column("bag_cut")[0].as_py())
        return Sample(budget, [piece], row_cut, bag_cut)

    return add_up(map(read, batch.column("content")))


def _flat(chunk: pa.RecordBatch) -> pa.RecordBatch:
    """Sparse vectors as the three columns that `Rows.read` takes."""
    columns = dict(zip(chunk.schema.names, chunk.columns, strict=True))
    for name in chunk.schema.names:
        if pa.types.is_struct(columns[name].type):
            _, columns[name + SIZE], columns[name + INDICES], columns[name] = columns[name].flatten()
    return pa.record_batch(columns)


def _strings(column: Strings) -> pa.Array:
    return column.values.take(column.codes)


def _vectors(matrix: Matrix) -> pa.Array:
    """Lists, or sparse vectors laid out as MLlib's."""
    rows, length = matrix.shape
    if isinstance(matrix, np.ndarray):
        return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * length, matrix.ravel())
    starts = matrix.indptr.astype(np.int32)
    lists = [pa.ListArray.from_arrays(starts, cells) for cells in (matrix.indices.astype(np.int32), matrix.data)]
    fields = [pa.array(np.zeros(rows, np.int8)), pa.array(np.full(rows, length, np.int32)), *lists]
    return pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])
