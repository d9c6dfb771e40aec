"""Time and peak memory of reading a large table of proportions and matching it to the data's bags. Needs no Java."""

import resource
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from llp_spark.readers.keys import KeyField
from llp_spark.readers.totals.read import read_proportions

WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}


@click.command(help=__doc__)
@click.option("--bags", default=500_000)
@click.option("--classes", default=2)
@click.option("--format", "kind", type=click.Choice(list(WRITERS)), default="csv")
def main(bags: int, classes: int, kind: str) -> None:
    random = np.random.default_rng(0)
    counts = random.integers(1, 30, (bags, classes), np.int16)
    order = random.permutation(bags)  # the data's bags come in another order than the table's
    keys, rows = pa.array(order).cast(pa.string()), counts.sum(axis=1)[order]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"totals.{kind}")
        WRITERS[kind](pa.table({"bag": np.arange(bags), **{str(at): counts[:, at] for at in range(classes)}}), path)
        start = time.perf_counter()
        totals = read_proportions(None, path, [KeyField("bag", pa.int64())]).match(keys, rows)
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    np.testing.assert_allclose(totals.shares[:, 0], counts[order, 0] / rows)
    click.echo(f"{bags:,} bags, {classes} classes, {kind}: {seconds:.1f} s, process peak {peak:.1f} GiB")


if __name__ == "__main__":
    main()
