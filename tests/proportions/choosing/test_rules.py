from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from llp_spark.proportions.bags import related
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.totals import Totals
from llp_spark.proportions.choosing.rules import RULES, Situation, first_rule


def evidence(rates, **more):
    sizes = np.full(len(rates), 100.0)
    shares = np.column_stack([1 - np.array(rates), rates])
    return Evidence(Totals(("no", "yes"), pa.array(map(str, range(len(rates)))), sizes, shares, sizes), **more)


LOPSIDED = evidence([0.1, 0.5, 0.9])
WITHHELD = Evidence(replace(LOPSIDED.totals, suppressed=np.eye(3, 2, dtype=bool), suppressed_below=5))
SMALL_BAGS = Situation("auto", LOPSIDED, True, has_all_rows=True, checks_all_bags=True, labels_per_parameter=1)

# Each differs from SMALL_BAGS in what its rule looks at, and most in what a later rule would, too.
CASES = [
    ("asked for the mean map", {"asked": "mean-map", "holds": False}),
    ("asked for the likelihood", {"asked": "likelihood", "evidence": evidence([0, 1])}),
    ("suppressed counts", {"evidence": WITHHELD, "holds": None, "has_all_rows": False}),
    ("pure bags", {"evidence": evidence([0, 1, 1]), "holds": False}),
    ("too few bags", {"holds": None, "has_all_rows": False}),
    ("too few bags", {"holds": None, "evidence": evidence([0.1, 0.9], related=related.by_order(np.arange(2)))}),
    ("natural bags", {"holds": False, "has_all_rows": False}),
    (
        "unchecked wrong totals",
        {"evidence": replace(LOPSIDED, set_aside=np.arange(3) == 1), "checks_all_bags": False, "has_all_rows": False},
    ),
    ("random bags", {"evidence": evidence([0.48, 0.52] * 6), "has_all_rows": False}),
    ("large bags", {"has_all_rows": False}),
    ("large bags", {"labels_per_parameter": 31}),
    ("small bags", {"holds": None}),
]


@pytest.mark.parametrize(("name", "changes"), CASES)
def test_the_first_rule_that_applies_decides(name, changes):
    assert first_rule(replace(SMALL_BAGS, **changes)).name == name


def test_every_rule_has_a_case():
    assert {rule.name for rule in RULES} == {name for name, _ in CASES}
