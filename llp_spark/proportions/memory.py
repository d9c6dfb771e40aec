"""Refusing, before the search for settings, a fit that the driver's memory cannot hold."""

import numpy as np

from llp_spark.data.bag_sample import BagSample
from llp_spark.errors import MachineError
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.problem import MEAN_MAP

# The least that was measured with 200 and 1,000 classes: for the sample's rows, and for the likelihood's bags.
_BYTES_PER_ROW_AND_CLASS = 28
_BYTES_PER_BAG_AND_CLASS = 1024


def check_memory(data: BagSample, evidence: Evidence, method: str) -> None:
    classes = evidence.class_count
    may_use_likelihood = method != MEAN_MAP and not evidence.labelled
    bags = int(data.well_sampled.sum()) if may_use_likelihood else 0
    size = classes * (_BYTES_PER_ROW_AND_CLASS * len(data.sample_bags) + _BYTES_PER_BAG_AND_CLASS * bags)
    try:
        np.empty(size, np.uint8)  # untouched, it costs nothing
    except MemoryError:
        other_method = ", or give --method mean-map" if may_use_likelihood else ""
        raise MachineError(
            f"With {classes:,} classes the fit needs {size / 2**30:.1f} GiB or more, which the driver's Python cannot "
            f"have. Give it more memory, merge rare classes or lower --sample-rows{other_method}."
        ) from None
