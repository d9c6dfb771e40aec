"""Accuracy on nine small sets under three kinds of made-up bags: `python -m benchmarks.accuracy.small_sets`.

Each figure is the test error in points, or the log-loss, above that of the same model trained on true labels. We use
default settings. Soft labels and the plain mean map each get, per set and kind of bag, the λ that is best on the test
rows, which no user could pick.
"""

import argparse

import numpy as np

from benchmarks.accuracy import totals_only
from benchmarks.accuracy.grading import grade, grade_fitted
from benchmarks.accuracy.shares import columns_of
from benchmarks.data import baggings, public_sets
from llp_spark.proportions.bags.label_basis import class_scores, constant_parameters
from llp_spark.proportions.choosing.mapping import SampleMapper
from llp_spark.proportions.mean_map.algorithm import fit_mean_map
from llp_spark.proportions.mean_map.loss import mean_map_of
from llp_spark.proportions.mean_map.rows import ROUGH, DriverRows
from llp_spark.solver.objective import softmax

SETS = ("ionosphere", "pima", "australian", "breastcancer", "wdbc", "adult", "dna", "digits", "sms")
PENALTIES = 10.0 ** -np.arange(0.5, 6.1, 0.5)
MOST_ROWS = 12_000


def by_soft_labels(mean_map, rows, penalty, start):
    """Logistic regression in which each row's label is its bag's shares."""
    gram, sums = rows.sum_bags()
    contrasts = mean_map.label_basis - mean_map.label_basis.mean(axis=0)
    return rows.minimise(sums @ contrasts / gram.sum(), penalty, start)


def split(name, kind, seed):
    """Training rows, their bags, and test rows."""
    rng = np.random.default_rng(seed)
    frame = public_sets.load(name).sample(frac=1, random_state=seed, ignore_index=True)[:MOST_ROWS]
    training, test = frame[: int(0.7 * len(frame))], frame[int(0.7 * len(frame)) :]
    bags = baggings.KINDS[kind](training, rng)
    hidden = ["occupation"] if kind == "clusters" and "occupation" in frame else []  # it would name the bag
    return training.drop(columns=hidden), bags, test.drop(columns=hidden)


def along_penalties(model, features, mean_map, method, test):
    """The grades of `method` at each of the penalties."""
    design = features.map.design(columns_of(model, test))
    rows = DriverRows.of(mean_map, features.sample, features.sample.weights, ROUGH)
    point = constant_parameters(features.map.width, mean_map.target_shares, mean_map.label_basis)
    grades = []
    for penalty in PENALTIES:
        point = method(mean_map, rows, penalty, point).parameters
        probabilities = softmax(class_scores(design.dot(point), mean_map.label_basis))[0]
        grades.append(grade(model.classes, probabilities, test["label"]))
    return np.array(grades)


def run(name, kind, seeds):
    """Each method's grades above those of true labels, and the true labels' own."""
    found = {"true labels": [], "soft labels": [], "mean map": [], "llp-spark": []}
    for seed in seeds:
        training, bags, test = split(name, kind, seed)
        found["true labels"].append(grade_fitted(totals_only.fit(training, training["label"]), test))
        model = totals_only.fit(training, bags)
        found["llp-spark"].append(grade_fitted(model, test))
        problem = totals_only.problem(training, bags)
        features = SampleMapper.of(problem.data, problem.evidence, problem.settings)(problem.evidence)
        for peer, method in {"mean map": fit_mean_map, "soft labels": by_soft_labels}.items():
            found[peer].append(along_penalties(model, features, mean_map_of(problem.evidence), method, test))
    means = {method: np.atleast_2d(np.mean(grades, axis=0)).min(axis=0) for method, grades in found.items()}
    return {
        method: grades - (0 if method == "true labels" else means["true labels"]) for method, grades in means.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)

    def show(title, results):
        cells = ["{:.2f} ({:.3f})".format(*np.mean([row[method] for row in results], axis=0)) for method in results[0]]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    print("| Bags | True labels | Soft labels, above | Mean map, above | llp-spark, above |\n|---|---|---|---|---|")
    everything = []
    for kind in baggings.KINDS:
        for name in SETS:
            everything.append(run(name, kind, seeds))
            show(f"{kind}: {name}", everything[-1:])
        show(f"**{kind}**", everything[-len(SETS) :])
    show("**all**", everything)


if __name__ == "__main__":
    main()
