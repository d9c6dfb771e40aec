import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from llp_spark import InputError, LabelProportionClassifier
from llp_spark.readers.totals.target import read_target_shares

HOLDERS = [
    list,
    tuple,
    pd.Series,
    pd.Index,
    pd.Categorical,
    np.array,
    pa.array,
    iter,
    lambda names: dict.fromkeys(names).keys(),
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_names_may_come_in_any_holder(holder):
    for name in ("targetBags", "classOrder", "classCols", "featuresCol", "bagCol", "groupCol"):
        assert LabelProportionClassifier(**{name: holder(["no", "yes"])})[name] == ["no", "yes"]
    assert LabelProportionClassifier(classOrder=holder([2, 10]))["classOrder"] == ["2", "10"]


def test_a_bag_of_several_parts_may_come_from_an_index():
    bags = pd.MultiIndex.from_tuples([("north", 1), ("south", 2)])
    assert LabelProportionClassifier(targetBags=bags)["targetBags"] == [["north", "1"], ["south", "2"]]


@pytest.mark.parametrize("names", [{"low", "high"}, [["low", "high"]], object()])
def test_what_is_no_list_of_names_is_refused(names):
    with pytest.raises(TypeError, match=r"classOrder.*a list of names"):
        LabelProportionClassifier(classOrder=names)


def test_none_unsets_a_param_also_in_a_grid():
    learner = LabelProportionClassifier(regParam=0.1, kernel="linear")
    copy = learner.copy({learner.regParam: None, learner.kernel: None})
    assert (copy["regParam"], copy["kernel"], learner["regParam"]) == (None, "additive", 0.1)
    learner.setParams(regParam=None, kernel=None)
    assert (learner.isSet("regParam"), learner["kernel"]) == (False, "additive")


def test_one_number_is_the_share_of_the_second_of_two_classes_only():
    assert read_target_shares(0.3, ["a", "b"]) == pytest.approx([0.7, 0.3])
    with pytest.raises(InputError, match='only of two classes, and there are "a", "b", "c"'):
        read_target_shares(0.3, ["a", "b", "c"])
