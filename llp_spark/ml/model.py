"""The fitted model of label proportions."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from llp_spark.engine.inputs.features import feature_inputs
from llp_spark.engine.inputs.groups import weight_input
from llp_spark.engine.passes.scoring import look_up, score_column
from llp_spark.engine.proportions.known_shares import adjust
from llp_spark.engine.proportions.predictions import LOG_ODDS, log_odds, prediction_struct
from llp_spark.engine.proportions.prevalence import (
    adapt_to_batches,
    batch_shares,
    check_groups,
    check_request,
    subgroup_shares,
)
from llp_spark.errors import InputError
from llp_spark.features.encoder import Encoder
from llp_spark.ml.params import to_names
from llp_spark.ml.scoring_model import Prediction, ScoringModel
from llp_spark.proportions.model import FittedProportions, Predictor
from llp_spark.proportions.summary import ProportionsSummary
from llp_spark.proportions.trust.verdict import CAUTIOUS, CONFIDENT, UNINFORMATIVE
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state
from llp_spark.tables.failures import spark_errors
from llp_spark.tables.names import Names, column, has_column
from llp_spark.taxonomy.back_off import back_off

_VERDICTS = (UNINFORMATIVE, CAUTIOUS, CONFIDENT)


class LabelProportionModel(ScoringModel):
    """Made by `LabelProportionClassifier.fit` or by `load`. `score` is for tables, and `transform` for MLlib."""

    kind = "label-proportions"
    fitted: FittedProportions

    def __init__(self, fitted: FittedProportions) -> None:
        super().__init__()
        self.fitted = fitted

    @property
    def classes(self) -> list[str]:
        return list(self.summary.classes)

    @property
    def encoder(self) -> Encoder:
        return self.fitted.feature_map.encoder

    @property
    def summary(self) -> ProportionsSummary:
        return self.fitted.summary

    @spark_errors("Cannot score the data")
    def score(
        self,
        frame: DataFrame,
        proportions: Any = None,
        *,
        adapt: bool = False,
        by: Names | None = (),
        weightCol: str | None = None,
        **layout: Any,
    ) -> DataFrame:
        """Every row and column, plus `predicted_label` and `probability` in plain types that any table can hold.

        proportions: the bags' totals, which the probabilities are then made to add up to.
        adapt: adjust the probabilities to the estimated shares of the rows, or of each batch that `by` names.
        layout: `bagCol` and the estimator's other params for reading proportions.
        """
        by = to_names(by)
        check_request(proportions, layout, by, adapt=adapt, weighted=weightCol is not None)
        scored = super().score(frame)  # before any pass, so that a wrong column or name is refused at once
        if proportions is None and not adapt:
            return scored
        weight = weight_input(frame, weightCol or self._fitted_weight(frame))
        if adapt:
            adjustment = adapt_to_batches(self.fitted, frame, by, weight)
        else:
            adjustment = adjust(self.fitted, frame, proportions, layout, weight)
        found = self._predict_with(frame, self.fitted.predictor(adjustment.shifts), adjustment.inputs, raw=False)
        return adjustment.finished(self._with_scores(adjustment.frame, found))

    @spark_errors("Cannot estimate the shares")
    def prevalence(
        self,
        frame: DataFrame,
        by: Names | None = (),
        subgroups: Names | None = (),
        proportions: Any = None,
        *,
        weightCol: str | None = None,
        **layout: Any,
    ) -> DataFrame:
        """The rows' class shares with 95% intervals: the grouping columns, `label`, `proportion`, `lower`, `upper`.

        by: columns that name batches, such as weeks, whose shares may be anything.
        subgroups: columns that name parts of a population like the training one, such as age bands.
        proportions, layout: the bags' totals, which the subgroups are then made to add up to. See `score`.
        """
        by, subgroups = to_names(by), to_names(subgroups)
        check_request(proportions, layout, by, subgroups=subgroups)
        names = by or subgroups
        check_groups(frame, names)
        self._check_meanings(frame)
        self._check_drift(frame)
        self._warn_if_uninformative()
        weight = weight_input(frame, weightCol or self._fitted_weight(frame))
        if proportions is None and not subgroups:
            return batch_shares(self.fitted, frame, names, weight)
        adjustment = None if proportions is None else adjust(self.fitted, frame, proportions, layout, weight)
        return subgroup_shares(self.fitted, frame, names, weight, adjustment)

    def _spellings(self, frame: DataFrame, labelCol: str) -> list[Column]:
        labels = column(frame, labelCol)[0].cast("string")
        return [labels, F.regexp_replace(labels, r"^(-?\d+)\.0+$", "$1")]  # MLlib users keep labels as doubles

    def _fitted_weight(self, frame: DataFrame) -> str | None:
        name = json.loads(self.summary.settings).get("weightCol")
        return name if name and has_column(frame, name) else None

    def _predict(self, frame: DataFrame, raw: bool) -> Prediction:
        self._warn_if_uninformative()
        return self._predict_with(frame, self.fitted.predictor(), {}, raw)

    def _warn_if_uninformative(self) -> None:
        if self.summary.trust.verdict == UNINFORMATIVE:
            logging.getLogger("llp_spark").warning("The model's verdict is uninformative: see its summary.")

    def _predict_with(
        self, frame: DataFrame, predictor: Predictor, shift_inputs: Mapping[str, Column], raw: bool
    ) -> Prediction:
        inputs = {**feature_inputs(frame, self.features), **shift_inputs}
        if len(self.classes) == 2 and self["threshold"] is None:
            steps = [{LOG_ODDS: score_column(frame, inputs, partial(log_odds, predictor), T.DoubleType())}]
            return replace(self._from_log_odds(F.col(LOG_ODDS)), steps=steps)

        answers, decide = self.classes, None
        if self["threshold"] is not None:
            tree, class_nodes = self.fitted.tree, self.fitted.class_nodes
            if tree is None or class_nodes is None:
                raise InputError("A threshold backs off through a taxonomy, and this model has none. Fit with one.")
            answers, decide = list(tree.nodes), partial(back_off, tree, class_nodes, threshold=self["threshold"])
            for name, node in zip(self.classes, class_nodes, strict=True):
                answers[node] = name
        fields = [T.StructField(name, T.IntegerType()) for name in ("index", "answer")]
        fields += [T.StructField(name, T.ArrayType(T.DoubleType())) for name in ("probability", "raw")[: 1 + raw]]
        found = score_column(frame, inputs, partial(prediction_struct, predictor, decide, raw), T.StructType(fields))
        more = {"positive_probability": found["probability"][1]} if len(self.classes) == 2 else {}
        return Prediction(look_up(answers, found["answer"]), found["index"], found["probability"], found["raw"], more)

    def _from_log_odds(self, odds: Column) -> Prediction:
        index, positive = (odds > 0).cast("int"), 1 / (1 + F.exp(-odds))
        probability = F.when(odds.isNotNull(), F.array(1 - positive, positive))
        more = {"positive_probability": positive}
        return Prediction(look_up(self.classes, index), index, probability, F.array(-odds, odds), more)

    def _objection(self, options: Mapping[str, str]) -> str | None:
        trust, least = self.summary.trust, options.get("minverdict", CAUTIOUS)
        if least not in _VERDICTS:
            raise InputError(f'minVerdict is "{least}", but must be one of {", ".join(_VERDICTS)}.')
        if _VERDICTS.index(trust.verdict) >= _VERDICTS.index(least):
            return None
        return (
            f"The verdict is {trust.verdict}, and a saved model is replaced only by one that is at least {least}. To "
            f'replace it anyway, add --min-verdict {trust.verdict} (in Python, write().option("minVerdict", …)).'
        )

    def _state(self) -> dict[str, Any]:
        return to_state(self.fitted)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(from_state(state, tags.PROPORTIONS_MODEL))
