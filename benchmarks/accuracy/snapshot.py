"""Whether a change moved any prediction: `python -m benchmarks.accuracy.snapshot save|check FILE`.

Save before the change and check after it, on the same machine. The check fails if a probability moved.
"""

import argparse
import sys

import numpy as np

import llp_spark
from benchmarks.accuracy import small_sets, totals_only
from benchmarks.data import baggings, corpora, natural_cases

TOLERANCE = 1e-6
SMALL_SAMPLE = 1000  # so that the fit takes passes


def predictions():
    """Each case's name, and its probabilities for the test rows."""

    def of_totals(training, bags, test, **options):
        return totals_only.fit(training, bags, **options).predict_proba(test, allow_drift=True)

    for case in natural_cases.DEVELOPMENT[::2]:
        training, bags, test, _ = case.split()
        yield str(case), of_totals(training, bags, test)
    for kind in baggings.KINDS:
        for name in ("pima", "dna", "sms"):
            yield f"{name}, {kind}", of_totals(*small_sets.split(name, kind, 0))
        yield f"adult by passes, {kind}", of_totals(*small_sets.split("adult", kind, 0), sample_rows=SMALL_SAMPLE)
    yield "pima by the mean map", of_totals(*small_sets.split("pima", "by label", 0), method="mean-map")

    questions = corpora.corpus("trec")[:2500]
    for name, options in {
        "taxonomy": {},
        "taxonomy by passes": {"sample_rows": SMALL_SAMPLE},
        "taxonomy by costs": {"method": "cost-sensitive"},
    }.items():
        yield name, llp_spark.fit(questions[500:], text_cols="text", **options).predict_proba(questions[:500])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["save", "check"])
    parser.add_argument("file")
    given = parser.parse_args()
    found = dict(predictions())
    if given.action == "save":
        with open(given.file, "wb") as file:
            np.savez(file, **found)
        return
    before = np.load(given.file)
    moves = {name: np.abs(probabilities - before[name]).max() for name, probabilities in found.items()}
    moved = {name: move for name, move in moves.items() if not move <= TOLERANCE}
    for name, move in moved.items():
        print(f"{name}: moved by {move:.2g}")
    print(f"{len(moved)} of {len(found)} fits moved.")
    sys.exit(bool(moved))


if __name__ == "__main__":
    main()
