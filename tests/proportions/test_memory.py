import sys

import numpy as np
import pandas as pd
import pytest

from llp_spark.errors import InputError, MachineError
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.memory import check_memory
from tests import problems


@pytest.mark.skipif(sys.platform != "linux", reason="caps the process's memory as Linux does")
def test_many_classes_are_refused_at_once_where_they_cannot_fit():
    import resource

    import psutil

    rng = np.random.default_rng(0)
    rows, bags = (
        pd.DataFrame({"x": rng.normal(size=5000), "label": np.arange(5000) % 1000}),
        rng.integers(1500, size=5000),
    )
    by_either, by_mean_map = (problems.problem(rows, bags, method=method) for method in ("auto", "mean-map"))
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, before[1]))
    try:
        with pytest.raises(MachineError, match=r"1,000 classes the fit needs 1\.5 GiB .* --method mean-map"):
            fit_proportions(by_either)
        check_memory(by_mean_map.data, by_mean_map.evidence, "mean-map")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def test_a_huge_cell_is_refused_by_name():
    texts = ["good", "bad", "x" * (2**23 + 1)]
    with pytest.raises(InputError, match='A cell of column "note" holds 8,388,609 bytes'):
        problems.dataset(pd.DataFrame({"note": texts}), [0, 1, 1])
    with pytest.raises(InputError, match="A cell of the bag or label column"):
        problems.dataset(pd.DataFrame({"x": [0.0, 1.0, 2.0]}), texts)
