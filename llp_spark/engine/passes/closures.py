"""The limit on what a task may carry."""

from typing import Any

from pyspark import cloudpickle

from llp_spark.errors import InputError

# Spark Connect sends a function inside the plan, and refuses messages over 128 MiB.
_CONNECT_BYTES = 120 * 2**20


def check_fits_in_plan(frame: Any, function: Any) -> None:
    if ".connect." in type(frame).__module__ and (size := len(cloudpickle.dumps(function))) > _CONNECT_BYTES:
        raise InputError(
            f"The model and its bags take {size / 2**20:.0f} MiB, and Spark Connect can send {_CONNECT_BYTES // 2**20} "
            "MiB to the executors. Use fewer sparse columns, classes or bags, or a classic Spark session."
        )
