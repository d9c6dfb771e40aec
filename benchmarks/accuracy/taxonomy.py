"""The taxonomy learners against HiClass, on the same split and the same features. It needs no Spark.

A fifth of each corpus is the test set. HiClass's strategy, local model and C are those with the lowest risk on another
fifth; it is then fitted to all the training rows. Ours run with their defaults.
"""

import argparse
import time

import numpy as np
from hiclass import LocalClassifierPerLevel, LocalClassifierPerNode, LocalClassifierPerParentNode
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import llp_spark
from benchmarks.accuracy.grading import risks_of
from benchmarks.accuracy.shares import columns_of
from benchmarks.data.corpora import corpus
from llp_spark.taxonomy.learner.fit import METHODS


def logistic(strength):
    return LogisticRegression(C=strength, solver="newton-cg")


class RankingSVC(LinearSVC):
    def predict_proba(self, rows):
        """Two of HiClass's strategies ask for probabilities, but only to rank the children."""
        return self._predict_proba_lr(rows)


def svm(strength):
    return RankingSVC(C=strength, dual=True, tol=0.01, random_state=0)


CANDIDATES = {
    "logistic": [(LocalClassifierPerParentNode, logistic, c) for c in (10, 100, 1000)],
    "SVM": [
        *((LocalClassifierPerParentNode, svm, c) for c in (0.3, 1, 3)),
        *((strategy, svm, 1) for strategy in (LocalClassifierPerNode, LocalClassifierPerLevel)),
    ],
}


def hiclass_answers(candidate, training, labels, unseen):
    strategy, local_model, strength = candidate
    # Each level holds the whole path so far, because names repeat under different parents.
    levels = [[" > ".join(path[: depth + 1]) for depth in range(len(path))] for path in labels.str.split(" > ")]
    return strategy(local_model(strength)).fit(training, np.array(levels)).predict(unseen)[:, -1]


def compare(name, methods, with_peer):
    rows = corpus(name)
    test, training = (part.drop(columns="part") for part in (rows[rows["part"] == 0], rows[rows["part"] > 0]))
    answers, seconds = {}, {}
    for method in methods:
        start = time.process_time()
        model = llp_spark.fit(training, text_cols=training.columns.drop("label"), method=method)
        seconds[method] = time.process_time() - start
        for threshold, title in [(0.5, method), (0, "  its likeliest class")]:
            answers[method, title] = model.predict(test, threshold=threshold)
        if method == methods[0]:
            known, new = (model.encoder.encode(columns_of(model, part))[1] for part in (training, test))

    peers, labels, checks = {}, training["label"], (rows.loc[training.index, "part"] == 1).to_numpy()
    for candidates in CANDIDATES.values() if with_peer else ():
        tried = {
            str(at): hiclass_answers(c, known[~checks], labels[~checks], known[checks])
            for at, c in enumerate(candidates)
        }
        risks = [score.risk for score in risks_of(rows["label"], labels[checks], tried)]
        best = candidates[np.argmin(risks)]
        title, start = f"HiClass {best[0].__name__[15:]}, {best[1].__name__}, C={best[2]}", time.process_time()
        peers[min(risks), title] = hiclass_answers(best, known, labels, new)
        seconds[title] = time.process_time() - start

    everyone = dict(sorted(peers.items())) | answers
    scores = risks_of(rows["label"], test["label"], everyone)
    print(f"\n{name}: {len(training):,} training rows, {len(test):,} test rows, {known.shape[1]:,} features")
    print(f"{'':<44}{'risk':<8}{'against the first (95%)':<28}{'F1':<8}{'exact':<8}CPU s")
    for (_, title), score in zip(everyone, scores, strict=True):
        gap, lower, upper = (
            np.array([score.difference, score.difference_lower, score.difference_upper]) / scores[0].risk
        )
        change, took = f"{gap:+.1%} ({lower:+.1%} to {upper:+.1%})", f"{seconds[title]:.1f}" if title in seconds else ""
        print(f"{title:<44}{score.risk:<8.3f}{change:<28}{score.hierarchical_f1:<8.3f}{score.accuracy:<8.3f}{took}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["trec", "amazon"], help="trec, amazon or naics")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--no-peer", action="store_true", help="leave HiClass out")
    arguments = parser.parse_args()
    for name in arguments.corpora:
        compare(name, arguments.methods, not arguments.no_peer)
