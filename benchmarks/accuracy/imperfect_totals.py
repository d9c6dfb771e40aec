"""Noisy and suppressed totals: `python -m benchmarks.accuracy.imperfect_totals`."""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import llp_spark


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
    stated = {"units": "counts", "noise_scale": noise, "suppressed_below": threshold}
    tables = {"noisy, half suppressed": (noisy[noisy >= threshold], stated), "exact": (exact, {})}
    predictions = {"true chances": chances}
    features = frame.columns.drop("label")
    for name, (counts, layout) in tables.items():
        table = pd.DataFrame({"bag": counts.index, "conversions": counts.to_numpy()})
        model = llp_spark.fit(frame.assign(bag=bags), proportions=table, bag_col="bag", feature_cols=features, **layout)
        predictions[name] = model.predict_proba(frame)[:, 1]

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
    parser.add_argument("--simulations", type=int, default=8)
    results = pd.concat([imperfect(seed) for seed in range(parser.parse_args().simulations)])
    print(results.groupby(level=0).agg(["mean", "std"]).round(4).to_string())


if __name__ == "__main__":
    main()
