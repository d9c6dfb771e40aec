"""The coupon recipe on Kevin Hillstrom's randomised e-mail trial, judged by its uplift curve on held-out customers.

python -m benchmarks.accuracy.coupon [--plot curves.png]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import llp_spark
from benchmarks.data.public_sets import FOLDER

FEATURES = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
OURS = "llp-spark"
FOLDS = 2


def bag_shares(control_rate, mailed_rate):
    """The shares of always, coupon and never in each bag, by 2 × mailed + responded."""
    always, coupon, never = control_rate, mailed_rate - control_rate, 1 - mailed_rate
    present = np.array([[0, coupon, never], [always, 0, 0], [0, 0, never], [always, coupon, 0]])
    return present / present.sum(axis=1, keepdims=True)


def by_proportions(rows, mailed, responded, unseen):
    shares = dict(enumerate(bag_shares(responded[~mailed].mean(), responded[mailed].mean())))
    totals = {"proportions": shares, "class_cols": ["always", "coupon", "never"], "bag_col": "bag"}
    model = llp_spark.fit(rows.assign(bag=2 * mailed + responded), feature_cols=rows.columns, **totals)
    return model.predict_proba(unseen)[:, 1]


def by_two_models(make_model):
    def uplift(rows, mailed, responded, unseen):
        rows = pd.get_dummies(rows, dtype=float)
        unseen = pd.get_dummies(unseen, dtype=float)[rows.columns]
        with_mail, without = (make_model().fit(rows[arm], responded[arm]) for arm in (mailed, ~mailed))
        return with_mail.predict_proba(unseen)[:, 1] - without.predict_proba(unseen)[:, 1]

    return uplift


METHODS = {
    OURS: by_proportions,
    "two logistic regressions": by_two_models(lambda: make_pipeline(StandardScaler(), LogisticRegression())),
    "two boosted models": by_two_models(lambda: HistGradientBoostingClassifier(early_stopping=True, random_state=0)),
    "random": lambda rows, mailed, responded, unseen: np.random.default_rng(unseen.index[0]).random(len(unseen)),
}


def held_out_places(method, rows, mailed, responded):
    """Each customer's place in the queue for mail, from 0 (first) to 1, by a model that did not see them."""
    places = np.empty(len(rows))
    for seen, unseen in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(rows, 2 * mailed + responded):
        scores = method(rows.iloc[seen], mailed[seen], responded[seen], rows.iloc[unseen])
        places[unseen] = (rankdata(-scores) - 0.5) / len(unseen)
    return places


def effects(mailed, responded):
    """A number per customer whose mean over any group picked by features estimates the mail's effect in that group."""
    arm_weights = np.where(mailed, 1 / mailed.mean(), -1 / (1 - mailed.mean()))
    rates = responded[~mailed].mean(), responded[mailed].mean()
    return arm_weights * (responded - np.where(mailed, rates[1], rates[0])) + rates[1] - rates[0]


def area_terms(places, effect):
    """Their mean is the area between the uplift curve and the straight line of random targeting."""
    return (0.5 - places) * (effect - effect.mean())


def with_interval(terms):
    """Per 1,000 customers. The interval is for the sampling of customers, with the fitted models taken as they are."""
    mean, margin = 1000 * terms.mean(), 1960 * terms.std() / np.sqrt(len(terms))
    return f"{mean:+.2f} ± {margin:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", help="Also draw the curves into this file.")
    plot = parser.parse_args().plot
    customers = pd.read_csv(FOLDER / "hillstrom/hillstrom.csv.gz")
    trials = [(mail, outcome) for outcome in ("visit", "conversion") for mail in ("Womens", "Mens")]
    figure, panels = plt.subplots(1, len(trials), figsize=(13, 3.4), layout="constrained")
    print(
        "| Mail, outcome | Effect of mailing all | Ranking | Area over random | llp-spark's lead |\n" + "|---" * 5 + "|"
    )
    for (mail, outcome), axes in zip(trials, panels, strict=True):
        trial = customers[customers["segment"].isin([f"{mail} E-Mail", "No E-Mail"])]
        mailed, responded = (trial["segment"] != "No E-Mail").to_numpy(), trial[outcome].to_numpy()
        effect, areas = effects(mailed, responded), {}
        for name, method in METHODS.items():
            places = held_out_places(method, trial[FEATURES], mailed, responded)
            areas[name] = area_terms(places, effect)
            title = f"{mail}, {outcome} | {with_interval(effect)}" if name == OURS else " | "
            lead = "" if name == OURS else with_interval(areas[OURS] - areas[name])
            print(f"| {title} | {name} | {with_interval(areas[name])} | {lead} |", flush=True)
            depths = np.linspace(0, 1, 21)
            axes.plot(depths, [1000 * (effect * (places < depth)).mean() for depth in depths], label=name)
        axes.axline((0, 0), (1, 1000 * effect.mean()), color="grey", linestyle="--", linewidth=1)
        axes.set(title=f"{mail} e-mail, {outcome}s", xlabel="share of customers mailed")
    panels[0].set(ylabel="extra outcomes per 1,000 customers")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    if plot:
        figure.savefig(plot, dpi=80)


if __name__ == "__main__":
    main()
