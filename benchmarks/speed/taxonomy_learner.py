"""Fitting a taxonomy classifier to product titles: ours, HiClass on one machine, and MLlib's multinomial regression.

Each starts from the same Parquet files of text. Ours runs with its defaults, so its time includes choosing λ; the
peers are given theirs. Scoring, which gives the risks, is not timed.
"""

import os

import numpy as np
import pandas as pd
from hiclass import LocalClassifierPerParentNode
from pyspark.ml import Pipeline
from pyspark.ml import feature as mllib
from pyspark.ml.classification import LogisticRegression
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.accuracy.grading import risks_of
from benchmarks.accuracy.taxonomy import logistic, svm
from benchmarks.data.corpora import generated_titles
from benchmarks.speed import harness
from llp_spark.ml.taxonomy_classifier import TaxonomyClassifier

PEERS = ("svm", "logistic", "serial", "mllib")


def ours(frame):
    model = TaxonomyClassifier(textCols="text").fit(frame)
    return lambda unseen: _column(model.score(frame.sparkSession.createDataFrame(unseen)), "predicted_label")


def hiclass(path, local_model, processes):
    rows = pd.read_parquet(path)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)
    levels = np.array(rows["label"].str.split(" > ").tolist())
    model = LocalClassifierPerParentNode(local_model, n_jobs=processes)
    model.fit(words.fit_transform(rows["text"]), levels)
    return lambda unseen: [" > ".join(path) for path in model.predict(words.transform(unseen["text"]))]


def multinomial(frame):
    """Single words only, and few steps, because its time grows with features × classes."""
    stages = [
        mllib.Tokenizer(inputCol="text", outputCol="words"),
        mllib.CountVectorizer(inputCol="words", outputCol="counts", minDF=2, vocabSize=2**15),
        mllib.Normalizer(inputCol="counts", outputCol="features"),
        mllib.StringIndexer(inputCol="label", outputCol="index"),
        LogisticRegression(labelCol="index", family="multinomial", regParam=0.03, maxIter=10),
    ]
    model = Pipeline(stages=stages).fit(frame)

    def answer(unseen):
        scored = model.transform(frame.sparkSession.createDataFrame(unseen))
        return np.array(model.stages[3].labels)[_column(scored, "prediction").astype(int)]

    return answer


def _column(frame, name):
    return frame.select(name).toPandas()[name].to_numpy()


def run(bench, peers=PEERS):
    training, unseen = generated_titles(bench.rows(300_000), seed=1), generated_titles(20_000, seed=2)
    path = bench.folder / "titles"
    path.mkdir()
    for part in range(cores := os.cpu_count()):
        training[part::cores].to_parquet(path / f"{part}.parquet", index=False)
    frame = bench.spark.read.parquet(str(path))
    ours(frame.limit(50_000).repartition(cores))  # starts the Python workers

    known = {
        "svm": ("HiClass, a linear SVM per parent", lambda: hiclass(path, svm(0.3), cores)),
        "logistic": ("HiClass, a logistic model per parent", lambda: hiclass(path, logistic(10), cores)),
        "serial": ("the same, in one process", lambda: hiclass(path, logistic(10), 1)),
        "mllib": ("MLlib multinomial regression", lambda: multinomial(frame)),
    }
    contenders = {harness.OURS: lambda: ours(frame)} | dict(known[peer] for peer in peers)
    race = bench.race(f"Taxonomy learner, {len(training):,} titles in 160 classes", contenders, warm_up=False)
    answers = {name: answer(unseen) for name, answer in race.results.items()}
    for score in risks_of(pd.concat([training["label"], unseen["label"]]), unseen["label"], answers):
        race.notes[score.prediction_col] = f"risk {score.risk:.3f}, exact {score.accuracy:.3f}"
    yield race


if __name__ == "__main__":
    parser = harness.options(__doc__)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    arguments = parser.parse_args()
    with harness.open_bench(arguments) as bench:
        print(*run(bench, arguments.peers))
