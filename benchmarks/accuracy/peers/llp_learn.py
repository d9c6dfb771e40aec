"""Test error beside llp-learn's methods.

    python -m benchmarks.accuracy.peers.llp_learn --python PEER/bin/python --cache FOLDER

The splits are those of `small_sets`, and we use default settings. Each of the peer's methods gets, per set
and kind of bag, the setting that is best on the test rows, which no user could pick. "One setting" is its best single
setting for all sets of that kind of bag, picked on the test rows too. Seconds are the processor's, for one fit.

llp-learn pins old libraries, and its LLPFC needs Python 3.10 or older:

    micromamba create -p PEER -c conda-forge python=3.10 'pytorch=2.0.*=cpu*' torchvision \\
        numpy=1.24 scikit-learn=1.2 scipy=1.10 tqdm
    PEER/bin/python -m pip install --no-deps llp-learn==1.6.0
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.accuracy import small_sets, totals_only
from benchmarks.accuracy.grading import grade_fitted
from benchmarks.data import baggings

OURS = "llp-spark"
TEXT_COMPONENTS = 200


def as_matrices(training, test):
    """Dense features for the peer, prepared on the training rows alone."""
    if "message" in training:
        reducer = make_pipeline(TfidfVectorizer(sublinear_tf=True), TruncatedSVD(TEXT_COMPONENTS, random_state=0))
        reduced = reducer.fit_transform(training["message"])
        # One scale for all components: standardising each would inflate the faint ones.
        return [(part - reduced.mean(axis=0)) / reduced.std() for part in (reduced, reducer.transform(test["message"]))]
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), make_column_selector(dtype_exclude="number")),
        remainder=StandardScaler(),
    )
    return encoder.fit_transform(training.drop(columns="label")), encoder.transform(test.drop(columns="label"))


def export(trial, path):
    training, bags, test = small_sets.split(*trial)
    classes = pd.Index(np.unique(training["label"]))
    features, test_features = as_matrices(training, test)
    np.savez(
        path,
        training=features.astype(np.float32),
        test=test_features.astype(np.float32),
        labels=classes.get_indexer(training["label"]),
        test_labels=classes.get_indexer(test["label"]),
        bags=np.unique(bags, return_inverse=True)[1],
        seed=trial[-1],
    )


def fit_ours(trial):
    training, bags, test = small_sets.split(*trial)
    start = time.process_time()
    model = totals_only.fit(training, bags)
    seconds = time.process_time() - start
    grade = grade_fitted(model, test)["error"], seconds
    return {"method": OURS, "setting": "default", "grades": {"": grade}, "cut": False}


def run(trials, python, cache, refit):
    """One row per fit. Fits that are in the cache are not repeated."""
    cache.mkdir(parents=True, exist_ok=True)
    splits = {trial: cache / "{} {} {}.npz".format(*trial) for trial in trials}
    for trial, path in splits.items():
        if not path.exists():
            export(trial, path)
    peer = [python, "-m", "benchmarks.accuracy.peers.llp_learn_fits", cache, *splits.values()]
    subprocess.run(peer, cwd=Path(__file__).parents[3], check=True)
    fits = []
    for trial, path in splits.items():
        ours = cache / f"{path.stem} {OURS}.json"
        if refit or not ours.exists():
            ours.write_text(json.dumps(fit_ours(trial)))
        place = dict(zip(("set", "kind", "seed"), trial, strict=True))
        fits += [place | json.loads(file.read_text()) for file in sorted(cache.glob(f"{path.stem} *.json"))]
    return pd.DataFrame(fits).reindex(columns=[*place, "method", "setting", "grades", "cut", "failure"])


def mean_grades(fits):
    """Error and seconds over the seeds, for each setting that gave a model with every seed."""
    grades = pd.DataFrame(
        [
            (fit.kind, fit.method, fit.set, f"{fit.setting} {stage}".strip(), *grade)
            for fit in fits.itertuples()
            for stage, grade in fit.grades.items()
        ],
        columns=["kind", "method", "set", "setting", "error", "seconds"],
    ).groupby(["kind", "method", "set", "setting"])
    return grades.mean()[grades.size() == fits["seed"].nunique()].reset_index()


def best_per_set(grades):
    return grades.loc[grades.groupby("set")["error"].idxmin()].set_index("set")


def comparison(grades, ours):
    """The table's cells for one method, with ours on the same sets."""
    best = best_per_set(grades)
    ours = ours.loc[best.index]
    one_setting = grades.pivot(index="set", columns=["method", "setting"], values="error").mean(skipna=False).min()
    errors = [f"{error:.2f}" for error in (best["error"].mean(), one_setting, ours["error"].mean())]
    seconds = [f"{side['seconds'].mean():.2f}" for side in (best, ours)]
    return [len(best), *errors, *seconds]


def print_table(header, rows):
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]
    print(*lines, "", sep="\n")


def report(fits):
    by_method, by_set = [], []
    for kind, grades in mean_grades(fits).groupby("kind"):
        ours, peer = grades[grades["method"] == OURS].set_index("set"), grades[grades["method"] != OURS]
        for method, found in (*peer.groupby("method"), ("best method per set", peer)):
            by_method.append([kind, method, *comparison(found, ours)])
        for name, best in best_per_set(peer).iterrows():
            errors = f"{best['error']:.2f}", f"{ours.loc[name, 'error']:.2f}"
            by_set.append([kind, name, f"{best['method']} ({best['setting']})", *errors])
    print_table(["Bags", "Method", "Sets", "Error", "One setting", OURS, "Seconds", f"{OURS}, seconds"], by_method)
    print_table(["Bags", "Set", "Best method", "Error", OURS], by_set)
    gaps = []
    for method, found in fits.groupby("method"):
        untried = ", ".join(name for name in small_sets.SETS if name not in set(found["set"]))
        gaps.append([method, len(found), found["cut"].sum(), found["failure"].count(), untried])
    print_table(["Method", "Fits", "Cut by the time cap", "Failed", "Too many classes, or rows for a kernel"], gaps)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", type=Path, required=True, help="the interpreter that has llp-learn")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for splits and results; runs resume there")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--refit", action="store_true", help="fit our side again, and keep the peer's results")
    options = parser.parse_args()
    trials = [
        (name, kind, seed) for seed in range(options.seeds) for kind in baggings.KINDS for name in small_sets.SETS
    ]
    report(run(trials, options.python.absolute(), options.cache.absolute(), options.refit))


if __name__ == "__main__":
    main()
