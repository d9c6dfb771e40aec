"""Whether verdicts and intervals hold, also where their assumptions do not.

    python -m benchmarks.accuracy.trust [KIND …]

Each kind makes training rows, their bags, and fresh rows to grade on.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.accuracy import totals_only
from benchmarks.accuracy.grading import grade, grade_guess
from benchmarks.data import baggings, natural_cases

FRESH_ROWS = 20_000
BAGS, BAG_ROWS, COLUMNS = 200, (20, 60, 300), 3
REAL_TABLES = ("adult", "diamonds", "wages", "pharmacy")


def simulated(rng, lean, of_rows, of_bags):
    """A bag's rows lie around its centre. The log-odds follow the row's first feature, and that of the centre."""
    centres = lean * rng.normal(size=(BAGS, COLUMNS))

    def draw(bags):
        features = centres[bags] + rng.normal(size=(len(bags), COLUMNS))
        chances = expit(of_rows * features[:, 0] + of_bags * centres[bags, 0])
        return pd.DataFrame(features).assign(label=(rng.random(len(bags)) < chances).astype(str))

    bags = np.repeat(np.arange(BAGS), rng.choice(BAG_ROWS))
    return draw(bags), bags, draw(rng.integers(BAGS, size=FRESH_ROWS))


def true_model(rng):
    return simulated(rng, rng.uniform(0.4, 1), rng.uniform(1, 2), 0)


def leaning(rng):
    """Bags differ so little in their features that they may pass for bags drawn by label."""
    return simulated(rng, rng.uniform(0.03, 0.2), rng.uniform(1, 2), 0)


def bag_effects(rng):
    return simulated(rng, rng.uniform(0.2, 0.8), rng.uniform(-0.5, 0.5), rng.uniform(0.5, 2))


def real(deal, rows, rng):
    table = natural_cases.load(rng.choice(REAL_TABLES)).sample(frac=1, random_state=rng, ignore_index=True)
    return table[:rows], deal(table[:rows], rng), table[rows : rows + FRESH_ROWS]


def two_bags(rows, rng):
    return baggings.by_fractions(rows["label"].to_numpy(), [(0.2, 0.7), (0.8, 0.3)], rng)


def eight_at_random(rows, rng):
    return rng.permutation(len(rows)) % 8


def a_tenth_wrong(rng):
    """Of 50 bags drawn by label, five report the share of the other class."""
    training, _, fresh = real(eight_at_random, 10_000, rng)
    bags = baggings.by_fractions(training["label"].to_numpy(), rng.dirichlet(np.full(50, 2), 2).T, rng)
    first, second = np.unique(training["label"])
    swapped = training["label"].map({first: second, second: first})
    return training.assign(label=training["label"].where(bags >= 5, swapped)), bags, fresh


KINDS = {
    "true model": true_model,
    "random bags of 32": partial(real, baggings.small_random, 8000),
    "drawn by label": partial(real, baggings.by_label, 2000),
    "two mixed bags": partial(real, two_bags, 2000),
    "leaning bags": leaning,
    "bag effects": bag_effects,
    "a tenth of the totals wrong": a_tenth_wrong,
    "eight random bags": partial(real, eight_at_random, 2000),
}


def trial(training, bags, fresh):
    model = totals_only.fit(training, bags)
    trust, classes = model.summary.trust, model.summary.classes
    probabilities = model.predict_proba(fresh, allow_drift=True)
    found = grade(classes, probabilities, fresh["label"])
    figures = {
        "log-loss": (trust.log_loss, found["log-loss"]),
        "accuracy": (trust.accuracy, 1 - found["error"] / 100),
        "AUC": (trust.auc, roc_auc_score(fresh["label"] == classes[1], probabilities[:, 1])),
    }
    worse = found["log-loss"] > grade_guess(training, fresh)["log-loss"]
    return {
        **{verdict: trust.verdict == verdict for verdict in ("confident", "cautious", "uninformative")},
        "confident and worse than guessing": trust.verdict == "confident" and worse,
        "no interval": trust.accuracy is None,
        **{
            f"covered: {name}": np.nan if interval is None else interval.lower <= true <= interval.upper
            for name, (interval, true) in figures.items()
        },
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--fits", type=int, default=60, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.fits)
    table = {
        kind: pd.DataFrame(trial(*KINDS[kind](np.random.default_rng(seed))) for seed in seeds).astype(float).mean()
        for kind in given.kinds
    }
    print((100 * pd.DataFrame(table).T).round().to_string())


if __name__ == "__main__":
    main()
