"""The summary's risk beside the true risk on new items, where an item has several rows. It needs no Spark.

Each public table is cut into known and new items. A known item gets three rows, which differ in one word or one cell.
"""

import numpy as np

import llp_spark
from benchmarks.accuracy.grading import risks_of
from benchmarks.data.corpora import corpus
from benchmarks.data.items import measurements, reviews, titles
from benchmarks.data.public_sets import load

COPIES = 3
MOST_KNOWN = 4000
SEEDS = range(3)


def made_up(make, items, copies=COPIES, grouped=False, **options):
    def case(seed):
        known = make(items, copies, seed + 1)
        known = known.rename(columns={"item": "group"}) if grouped else known.drop(columns="item")
        return known, make(3000, 1, 1000 + seed), options

    return case


def varied(table, vary, **options):
    def case(seed):
        rows = table().drop_duplicates().sample(frac=1, random_state=seed)
        known = min(len(rows) // 2, MOST_KNOWN)
        rng = np.random.default_rng(seed)
        copies = rows.iloc[np.repeat(np.arange(known), COPIES)].reset_index(drop=True)
        return vary(copies, COPIES, rng), vary(rows[known:].reset_index(drop=True), 1, rng), options

    return case


def one_word(rows, copies, rng):
    """In the same place of each of an item's rows stands a word from anywhere in the table."""
    texts = rows["text"].str.split().tolist()
    vocabulary = sorted({word for words in texts for word in words})
    for words, place in zip(texts, np.repeat(rng.random(len(rows) // copies), copies), strict=True):
        words[int(place * len(words))] = vocabulary[rng.integers(len(vocabulary))]
    return rows.assign(text=list(map(" ".join, texts)))


def one_cell(rows, copies, rng):
    """Each row takes one of its cells from another row."""
    names = rows.columns.drop("label")
    changed = rng.choice(names, len(rows))
    return rows.assign(**{name: rows[name].mask(changed == name, rng.permutation(rows[name])) for name in names})


def flat(name, label="label"):
    rows = load(name).dropna().rename(columns={"message": "text"})
    return rows.drop(columns=label).assign(label="all > " + rows[label])


def phrases():
    rows = corpus("naics").drop(columns="part")
    return rows.assign(label=rows["label"].str.split(" > ").str[:2].str.join(" > "))


def amazon(seed):
    rows = corpus("amazon")
    return rows[rows["part"] != seed].drop(columns="part"), rows[rows["part"] == seed], {}


CASES = {
    "Made-up titles": made_up(titles, 400),
    "Made-up titles, 60,000 rows": made_up(titles, 20_000),
    "Made-up measurements": made_up(measurements, 300),
    "Made-up reviews, ten an item": made_up(reviews, 300, 10),
    "The same, with a group column": made_up(reviews, 300, 10, grouped=True),
    "Amazon reviews, as they are": amazon,
    "NAICS phrases": varied(phrases, one_word),
    "The same, past the sample": varied(phrases, one_word, sample_rows=5000),
    "SMS messages": varied(lambda: flat("sms"), one_word),
    "Digits": varied(lambda: flat("digits"), one_cell),
    "DNA": varied(lambda: flat("dna"), one_cell),
    "Adult's occupations": varied(lambda: flat("adult", "occupation"), one_cell, text_cols=[]),
}


def measure(known, new, options):
    """Strings are free text, unless `options` say otherwise."""
    features = known.drop(columns=["label", "group"], errors="ignore")
    columns = {"feature_cols": features.columns, "text_cols": features.select_dtypes(object).columns}
    model = llp_spark.fit(known, group_col="group" if "group" in known else None, **columns | options)
    new = new[new["label"].isin(known["label"])]
    score = risks_of(known["label"], new["label"], {"model": model.predict(new, allow_drift=True)})[0]
    return model.summary.held_out.risk, score.risk, score.risk - score.excess_risk


if __name__ == "__main__":
    print(f"{'':<34}{'summary':<9}{'true':<9}root")
    for name, case in CASES.items():
        summary, true, root = np.mean([measure(*case(seed)) for seed in SEEDS], axis=0)
        print(f"{name:<34}{summary:<9.2f}{true:<9.2f}{root:.2f}", flush=True)
