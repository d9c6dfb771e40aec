import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.coupon import area_terms, bag_shares, effects


def test_the_recipe_and_the_area_match_a_trial_whose_kinds_are_known():
    kinds = np.tile(np.repeat(["coupon", "always", "never"], [20, 10, 70]), 2)
    mailed = np.arange(200) >= 100
    responded = (kinds == "always") | (mailed & (kinds == "coupon"))
    counted = pd.crosstab(2 * mailed + responded, kinds, normalize="index")
    assert bag_shares(0.1, 0.3) == pytest.approx(counted.to_numpy())

    # With the coupon kind first, the curve rises to 0.2 at 0.2 and stays: a triangle over the random line.
    places = (np.arange(200) % 100 + 0.5) / 100
    assert area_terms(places, effects(mailed, responded)).mean() == pytest.approx(0.2 * 0.8 / 2)
