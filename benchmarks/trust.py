"""Whether the label-free intervals cover the truth, and imperfect totals: `python -m benchmarks.trust`."""

import argparse

import numpy as np
import pandas as pd
from pyspark.sql.types import StringType, StructField
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import baggings, datasets, local_fit
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.problem import Problem
from llp_spark.tables.layout import ProportionsLayout
from llp_spark.tables.proportions import read_proportions


def coverage(population, kind, seed, rows=2000):
    """Fit to a draw from the population, and say which intervals hold the model's true figures on the rest."""
    frame = population.sample(frac=1, random_state=seed, ignore_index=True)
    training, rest = frame[:rows], frame[rows : rows + 20_000]
    rng = np.random.default_rng(seed)
    if kind == "two bags":
        bags = baggings.by_fractions(training["label"].to_numpy(), [(0.2, 0.7), (0.8, 0.3)], rng)
    else:
        bags = baggings.KINDS[kind](training, rng)
    fitted = local_fit.fit(training, bags)
    chances, truth = local_fit.probabilities(fitted, rest)[:, 1], rest["label"] == fitted.summary.classes[1]
    trust = fitted.summary.trust
    figures = [
        (trust.log_loss, log_loss(truth, chances)),
        (trust.accuracy, np.mean((chances > 0.5) == truth)),
        (trust.auc, roc_auc_score(truth, chances)),
    ]
    return [np.nan if found is None else found.lower <= true <= found.upper for found, true in figures]


def conversions(seed, bags=600, mean_rows=500, rate=0.005):
    """Campaigns with their own audiences and sizes. Returns the rows, their bags and their true chances."""
    rng = np.random.default_rng(seed)
    bag = np.repeat(np.arange(bags), np.maximum(rng.lognormal(np.log(mean_rows) - 0.32, 0.8, bags), 20).astype(int))
    features = rng.normal(size=(len(bag), 6)) + 0.6 * rng.normal(size=(bags, 6))[bag]
    scores = 0.8 * features[:, 0] - 0.5 * features[:, 1] + 0.4 * np.abs(features[:, 2])
    chances = expit(scores + np.log(rate / np.exp(scores).mean()))
    return pd.DataFrame(features).assign(label=rng.random(len(bag)) < chances), bag, chances


def imperfect(seed, noise=1.5):
    """Fit with noise on every count and the lower half suppressed, and with exact counts."""
    frame, bags, chances = conversions(seed)
    exact = frame["label"].groupby(bags).sum()
    noisy = exact + np.random.default_rng(seed).laplace(0, noise / np.sqrt(2), len(exact))
    threshold = float(noisy.median())
    stated = ProportionsLayout(units="counts", noise_scale=noise, suppressed_below=threshold)
    tables = {"noisy, half suppressed": (noisy[noisy >= threshold], stated), "exact": (exact, ProportionsLayout())}
    predictions = {"true chances": chances}
    for name, (counts, layout) in tables.items():
        data = local_fit.dataset(frame, bags)
        table = pd.DataFrame({"bag": counts.index.astype(str), "conversions": counts.to_numpy()})
        reported = read_proportions(None, table, [StructField("bag", StringType())], layout)
        fitted = fit_proportions(Problem(data, reported.match(data.bags.keys, data.bags.weights)))
        predictions[name] = local_fit.probabilities(fitted, frame)[:, 1]

    def grade(predicted):
        top = predicted > np.quantile(predicted, 0.9)
        expected_loss = -np.mean(chances * np.log(predicted) + (1 - chances) * np.log1p(-predicted))
        return {
            "mean over true rate": predicted.mean() / frame["label"].mean(),
            "log-loss": expected_loss,
            "AUC": roc_auc_score(frame["label"], predicted),
            "top tenth over its true rate": predicted[top].mean() / chances[top].mean(),
        }

    return pd.DataFrame({name: grade(predicted) for name, predicted in predictions.items()}).T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60, help="per kind of bag")
    parser.add_argument("--simulations", type=int, default=8)
    options = parser.parse_args()
    if options.trials:
        adult = datasets.load("adult")
        print("| Bags | Given an interval | Covered: log-loss | Accuracy | AUC |\n|---|---|---|---|---|")
        for kind in ("two bags", "by label", "small random"):
            covered = np.array([coverage(adult, kind, seed) for seed in range(options.trials)], float)
            shares = [np.mean(~np.isnan(covered[:, 0])), *np.nanmean(covered, axis=0)]
            print(f"| {kind} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)
    if options.simulations:
        results = pd.concat([imperfect(seed) for seed in range(options.simulations)])
        print(results.groupby(level=0).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
