"""Counts with no total are out of the bags' rows, so whatever takes rows from a bag must be refused."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit

from llp_spark import BagStatistics, InputError, LabelProportionClassifier
from llp_spark.tables.sources import read_source

QUICK = {"method": "mean-map", "regParam": 0.01}
FEATURES = {"featuresCol": "x", "kernel": "linear", "bagCol": "campaign"}
RATES = np.array([0.05, 0.1, 0.15, 0.3])  # 15% in all, and the same at every hour


@pytest.fixture(scope="module")
def ads(spark):
    rows = pd.DataFrame({"campaign": np.repeat(range(4), 200), "hour": np.tile([9, 10], 400)})
    converted = (rows.index % 200) < 200 * RATES[rows["campaign"]]
    rows = rows.assign(x=converted + np.sin(rows.index) / 4, day=rows.index // 2 % 2, fold=rows["campaign"] % 2)
    frame = spark.createDataFrame(rows).coalesce(1)
    frame.createOrReplaceTempView("whole_ads")
    return frame


def counts(**more):
    return pd.DataFrame({"campaign": range(4), "conversions": (200 * RATES).astype(int), **more})


def learner(totals):
    return LabelProportionClassifier(proportions=totals, **FEATURES, **QUICK)


def test_a_filter_may_drop_whole_bags_or_have_a_total(spark, ads):
    def picked(where):
        return read_source(spark, "whole_ads", where).frame

    model = learner(counts()).fit(picked("campaign > 0 AND hour > 0"))
    assert "out of the bags' rows: 110 of 600, or 18.3%." in model.summary.notes[-1]
    for where in ("hour >= 10", "rand(0) < 0.5"):
        with pytest.raises(InputError, match=r'removes some of the rows of bags such as "0", "1", "2"\..*--total-col'):
            learner(counts()).fit(picked(where))
    with pytest.raises(InputError, match="removes some of the rows"):
        model.score(picked("hour >= 10"), counts())
    sampled = learner(counts(impressions=200)).fit(picked("hour >= 10"))
    assert sampled.summary.target_shares[1] == pytest.approx(0.15)


def test_the_command_refuses_such_a_filter(run_cli, ads, tmp_path):
    counts().to_csv(tmp_path / "counts.csv", index=False)
    columns = "--bag-col", "campaign", "--feature-cols", "x", "--proportions", tmp_path / "counts.csv"
    with pytest.raises(InputError, match='The filter "hour >= 10" removes some of the rows'):
        run_cli("fit", "--data", "whole_ads", "--where", "hour >= 10", *columns, "--model", tmp_path / "model")


class MeanProbability(Evaluator):
    def _evaluate(self, dataset):
        return float(np.mean([row.probability[1] for row in dataset.collect()]))


@pytest.mark.classic  # the tuners cache their rows
def test_folds_must_hold_whole_bags_unless_there_is_a_total(ads):
    def tuned(estimator, tuner=CrossValidator, **params):
        return tuner(estimator=estimator, estimatorParamMaps=[{}], evaluator=MeanProbability(), **params).fit(ads)

    for estimator, params in [
        (learner(counts()), {}),
        (Pipeline(stages=[learner(counts())]), {"foldCol": "day", "numFolds": 2}),
        (learner(counts()), {"tuner": TrainValidationSplit}),
    ]:
        with pytest.raises(InputError, match=r"The folds part the rows of bags.*foldCol"):
            tuned(estimator, **params)
    whole = tuned(learner(counts()), foldCol="fold", numFolds=2)
    assert whole.bestModel.summary.target_shares[1] == pytest.approx(0.15)
    with_total = tuned(learner(counts(impressions=200)), TrainValidationSplit, trainRatio=0.5, seed=0)
    assert with_total.validationMetrics[0] == pytest.approx(0.15, abs=0.04)


@pytest.mark.classic  # Connect adds nothing to this but time
def test_statistics_remember_the_rows_that_a_filter_left_out(spark, ads, tmp_path):
    statistics = BagStatistics(spark, tmp_path)
    statistics.aggregate(ads, "hour >= 10", periodCol="day", keepSample=True, **FEATURES)
    with pytest.raises(InputError, match="The --where that aggregate was given removes some of the rows"):
        statistics.fit(proportions=counts(), **QUICK)

    statistics.aggregate(ads, keepSample=True)
    assert statistics.fit(proportions=counts(), **QUICK).summary.target_shares[1] == pytest.approx(0.15)
    with pytest.raises(InputError, match="The filter \"period = '0'\" removes some of the rows"):
        statistics.fit("period = '0'", proportions=counts(), **QUICK)
    with pytest.raises(InputError, match=r'Period "0" has 400 rows .* replace them with 338'):
        statistics.aggregate(ads, "x < 0.5")
