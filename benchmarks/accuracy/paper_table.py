"""The experiments of Quadrianto et al. 2009, with default settings: `python -m benchmarks.accuracy.paper_table`.

The mixed bag is the target, and the error is that on its rows.
"""

import argparse

import numpy as np

from benchmarks.accuracy import totals_only
from benchmarks.data import baggings, public_sets

THREE_BAGS = {
    "dna A": [(0.5, 0, 0), (0, 0.4, 0), (0.5, 0.6, 0.7)],
    "dna B": [(0.4, 0.2, 0.2), (0.1, 0.2, 0.1), (0.5, 0.6, 0.7)],
}
MORE_BAGS = {
    2: [(0.25, 0.1), (0.15, 0.1), (0.05, 0.2), (0.05, 0.1), (0.05, 0), (0.05, 0.05), (0.05, 0.15), (0.35, 0.3)],
    3: [(0.3, 0.1, 0), (0.1, 0.1, 0.2), (0.05, 0, 0.05), (0.05, 0.2, 0.05), (0, 0.05, 0.1), (0.5, 0.55, 0.6)],
}
# The mean map's error and its standard error; then the errors of KDE, DS and MCMC.
PAPER = {
    "ionosphere": (18.4, 3.2, 17.5, 12.2, 18.0),
    "pima": (27.5, 3.0, 34.8, 34.4, 23.8),
    "australian": (17.0, 1.7, 33.8, 15.8, 30.8),
    "breastcancer": (5.3, 0.8, 14.2, 3.5, 4.8),
    "wdbc": (7.8, 1.3, 5.9, 10.1, 15.5),
    "adult": (18.9, 1.2, 24.5, 22.1, 18.7),
    "dna A": (14.8, 1.2, 28.1, np.nan, 39.8),
    "dna B": (31.3, 1.3, 30.4, np.nan, 41.5),
    "sms": (np.nan,) * 5,
}
PAPER_WEIGHTS = {"australian": (34.44, 29.58), "wdbc": (23.29, 14.22), "dna": (20.01, 16.80)}


def bags_of(name, labels, rng):
    """A bag for each row, or -1 for a row that is left out. The last bag is the target."""
    if name in THREE_BAGS:
        return by_fractions(labels, THREE_BAGS[name], rng)
    pure_class = "spam" if name == "sms" else rng.choice(np.unique(labels))
    return np.where(rng.permutation(len(labels)) % 2, 1, np.where(labels == pure_class, 0, -1))


def by_fractions(labels, fractions, rng):
    left_out = np.maximum(1 - np.sum(fractions, axis=0), 0)
    return baggings.by_fractions(labels, [left_out, *fractions], rng) - 1


def target_error(frame, bags, weigh_bags_equally=False, **settings):
    frame, bags = frame[bags >= 0], bags[bags >= 0]
    weights = len(bags) / np.bincount(bags)[bags] if weigh_bags_equally else None
    model = totals_only.fit(frame, bags, weights, target_bags=[bags.max()], **settings)
    rows = frame[bags == bags.max()]
    return 100 * np.mean(model.predict(rows, allow_drift=True) != rows["label"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    seeds = range(parser.parse_args().runs)

    print("| Set | Error, % | Paper | Paper + 2 SE |\n|---|---|---|---|")
    ours = {}
    for name, (paper, spread, *_) in PAPER.items():
        frame = public_sets.load(name.split()[0])
        labels = frame["label"].to_numpy()
        errors = [target_error(frame, bags_of(name, labels, np.random.default_rng(seed))) for seed in seeds]
        ours[name], own_spread = np.mean(errors), np.std(errors) / np.sqrt(max(len(errors) - 1, 1))
        print(f"| {name} | {ours[name]:.1f} ± {own_spread:.1f} | {paper} | {paper + 2 * spread:.1f} |", flush=True)

    print("\n| The paper's method | Its mean error | Ours on the same sets |\n|---|---|---|")
    for method, column in {"mean map": 0, "KDE": 2, "DS": 3, "MCMC": 4}.items():
        theirs = {name: row[column] for name, row in PAPER.items() if not np.isnan(row[column])}
        print(f"| {method} | {np.mean(list(theirs.values())):.1f} | {np.mean([ours[name] for name in theirs]):.1f} |")

    print("\n| More bags than classes | Mean map, unweighted | Weighted | Default | Paper |\n|---|---|---|---|---|")
    for name, (unweighted, weighted) in PAPER_WEIGHTS.items():
        frame = public_sets.load(name)
        labels, errors = frame["label"].to_numpy(), []
        for seed in range(4 * len(seeds)):  # these differences are small beside their noise
            bags = by_fractions(labels, MORE_BAGS[len(set(labels))], np.random.default_rng(seed))
            mean_maps = [target_error(frame, bags, equally, method="mean-map") for equally in (True, False)]
            errors.append([*mean_maps, target_error(frame, bags)])
        cells = " | ".join(f"{error:.1f}" for error in np.mean(errors, axis=0))
        print(f"| {name} | {cells} | {unweighted} → {weighted} |", flush=True)


if __name__ == "__main__":
    main()
