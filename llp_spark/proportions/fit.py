"""From a data set and its totals to a fitted model."""

from dataclasses import dataclass

import numpy as np

from llp_spark.features.encoder import fit_encoder
from llp_spark.features.feature_map import FeatureMap, fit_feature_map
from llp_spark.proportions.assumption import check_assumption
from llp_spark.proportions.mean_map import MeanMap, plain_labels
from llp_spark.proportions.mixing import Mixing, check_classes_differ
from llp_spark.proportions.totals import Totals
from llp_spark.solver.dataset import Dataset
from llp_spark.solver.learner import PENALTIES, fit_loss


def fit_proportions(data, totals, target=None, kernel="rbf", size=512, bandwidth=1.0, penalty=None):
    shares = np.nan_to_num(totals.shares)
    check_classes_differ(totals, shares, None)
    basis = plain_labels(len(totals.classes))
    encoder = fit_encoder(data.features, data.survey, data.sample_weights, basis.shape[1])
    fm = fit_feature_map(encoder, data.piece.rows.columns, data.sample_weights, kernel, size, bandwidth, data.seed)
    sample = data.sample(fm)
    target = np.ones(len(shares)) if target is None else target
    mixing = Mixing(shares, np.zeros((shares.shape[1],) * 2))
    p = (target * totals.rows) @ shares / (target @ totals.rows)
    loss = MeanMap(mixing, target, p, basis, mixing.gram(np.arange(len(shares)), totals.rows))
    test = check_assumption(data, sample, shares, np.zeros(len(shares)))
    fit = fit_loss(data, fm, sample, loss, PENALTIES if penalty is None else [penalty])
    return fm, basis, fit, test, loss
