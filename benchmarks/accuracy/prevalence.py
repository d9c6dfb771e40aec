"""Estimated shares: `python -m benchmarks.accuracy.prevalence error --quapy PYTHON`, and `… coverage`.

error: the paper's experiment. Nine tenths of the rows make its bags; the others are thinned by class into the batch.
PYTHON is that of an environment with quapy 0.2.3, whose EMQ gets the same training rows with their true labels.
coverage: half of the rows, 4,000 at most, make bags. The rest make batches with random shares, and subgroups.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import nnls
from scipy.stats import gmean
from sklearn.preprocessing import StandardScaler

from benchmarks.accuracy import paper_table, totals_only
from benchmarks.accuracy import shares as estimated
from benchmarks.data import baggings, public_sets
from llp_spark.proportions.mean_map.loss import mean_map_of

PAPER = {"australian": 0.00804, "breastcancer": 0.00137, "wdbc": 0.00319, "adult": 0.00610, "dna": 0.00339}
KEPT = {2: (0.5, 1.0), 3: (0.6, 0.3, 0.1)}
COVERAGE_SETS = ("australian", "breastcancer", "ionosphere", "pima", "wdbc", "dna", "adult")
MOST_TRAINING_ROWS = 4000
ROUNDING = 1e-5  # known totals are met this closely


def thinned(codes, chances, rng):
    kept = rng.random(len(codes)) < np.asarray(chances)[codes]
    return kept, np.bincount(codes[kept], minlength=len(chances)) / kept.sum()


def by_kernel_means(problem, model, batch):
    """Eq. 15 as printed, on the kernel's features, with class means from the mixing system."""
    feature_map = model.fitted.feature_map
    sample = problem.data.sample(feature_map)
    mixing = mean_map_of(problem.evidence).mixing
    class_means = mixing.class_means(*mixing.sums(sample, sample.weights))
    design = feature_map.design(estimated.columns_of(model, batch))
    mean = design.transposed_dot(np.full((len(batch), 1), 1 / len(batch)))[:, 0]
    class_means[-1] = mean[-1] = 1e3  # makes the shares add up to one
    return nnls(class_means, mean)[0]


def by_likelihood(model, batch):
    """EM on the class prior (Saerens, Latinne and Decaestecker 2002)."""
    shares = np.array(model.summary.target_shares)
    ratios = model.predict_proba(batch, allow_drift=True) / shares
    for _ in range(300):
        shares = shares * (ratios / (ratios @ shares)[:, None]).mean(axis=0)
    return shares


def by_quapy(quapy, numbers, codes, training, batch):
    scale = StandardScaler().fit(numbers[training]).transform
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, training=scale(numbers[training]), labels=codes[training], batch=scale(numbers[batch]))
        print(file.name, file=quapy.stdin, flush=True)
        return np.array(json.loads(quapy.stdout.readline()))


def error_trials(name, seeds, quapy):
    frame = public_sets.load(name)
    numbers = pd.get_dummies(frame.drop(columns="label")).to_numpy(float)
    classes, codes = np.unique(frame["label"], return_inverse=True)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        test, training = np.split(rng.permutation(len(frame)), [len(frame) // 10])
        bags = paper_table.bags_of("dna A" if name == "dna" else name, frame["label"].to_numpy()[training], rng)
        training, bags = training[bags >= 0], bags[bags >= 0]
        kept, truth = thinned(codes[test], KEPT[len(classes)], rng)
        problem, batch = totals_only.problem(frame.iloc[training], bags), frame.iloc[test[kept]]
        model = totals_only.fit(frame.iloc[training], bags)
        ours = estimated.batch_shares(model, estimated.batch_statistics(model, batch))
        estimates = {
            "llp-spark": ours.proportion[0],
            "eq. 15 on ψ": by_kernel_means(problem, model, batch),
            "EM": by_likelihood(model, batch),
            "QuaPy EMQ": by_quapy(quapy, numbers, codes, training, test[kept]),
        }
        errors = {method: np.mean(np.square(shares - truth)) for method, shares in estimates.items()}
        yield {"set": name, **errors, "paper": PAPER[name], "covered": covered(ours, truth)}


def covered(shares, truth):
    return np.mean((shares.lower <= truth + ROUNDING) & (truth - ROUNDING <= shares.upper))


def coverage_trials(name, kind, seeds):
    frame = public_sets.load(name)
    for seed in seeds:
        rng = np.random.default_rng([seed, len(kind)])
        order = rng.permutation(len(frame))
        training, rest = (frame.iloc[part] for part in np.split(order, [min(len(frame) // 2, MOST_TRAINING_ROWS)]))
        bags, rest = baggings.KINDS[kind](training, rng), rest[:10_000]
        model = totals_only.fit(training, bags)
        statistics, classes = estimated.batch_statistics(model, rest), model.summary.classes
        for _ in range(5):
            kept, truth = thinned(pd.Categorical(rest["label"], classes).codes, rng.uniform(0.1, 1, len(classes)), rng)
            found = estimated.batch_shares(model, statistics[kept])
            yield {"bags": kind, "set": name, "batches": covered(found, truth), "false alarms": found.unusual.mean()}

            column = rng.choice(training.select_dtypes("number").columns)
            for question, rows, known in (("subgroups", rest, None), ("subgroups, known totals", training, bags)):
                groups = (rows[column] > training[column].median()).to_numpy()
                if groups.any():
                    truth = pd.crosstab(groups, rows["label"].to_numpy(), normalize="index").to_numpy()
                    found = estimated.subgroup_shares(model, rows, groups, known)
                    yield {"bags": kind, "set": name, question: covered(found, truth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", choices=["error", "coverage"])
    parser.add_argument("--quapy", default="python")
    parser.add_argument("--seeds", type=int, help="100 for the error, and 30 for the coverage")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + (given.seeds or (100 if given.question == "error" else 30)))

    if given.question == "coverage":
        cases = [(name, kind) for name in COVERAGE_SETS for kind in baggings.KINDS]
        each = Parallel(-1)(delayed(lambda *case: list(coverage_trials(*case)))(*case, seeds) for case in cases)
        trials = pd.DataFrame(trial for found in each for trial in found)
        for by in (["bags", "set"], "bags"):
            print((100 * trials.groupby(by).mean(numeric_only=True)).round(1).to_string())
        return
    command = [given.quapy, "-I", Path(__file__).parent / "peers" / "quapy_emq.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as quapy:
        trials = pd.DataFrame(trial for name in PAPER for trial in error_trials(name, seeds, quapy))
    table = trials.groupby("set", sort=False).mean()
    table.loc["geometric mean"] = gmean(table)
    print(table.round(5).to_string())


if __name__ == "__main__":
    main()
