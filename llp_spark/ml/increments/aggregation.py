"""What `aggregate` is asked to do: fix a feature map the first time, and keep to it ever after."""

import json
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from llp_spark.data.dataset import Dataset
from llp_spark.data.encoding import fit_encoder
from llp_spark.engine.increments.table import identity_of, key_column, open_statistics
from llp_spark.engine.inputs.features import (
    check_meanings,
    describe_features,
    feature_inputs,
    number_input,
    select_inputs,
)
from llp_spark.engine.inputs.groups import key_of
from llp_spark.engine.passes.reducing import SparkReduce
from llp_spark.errors import InputError
from llp_spark.features.feature_map import FeatureMap, fit_feature_map
from llp_spark.features.raw.columns import Feature
from llp_spark.flow.option_values import to_flag, to_name, to_names
from llp_spark.flow.options import FeatureOptions
from llp_spark.ml.model import LabelProportionModel
from llp_spark.ml.params import KeywordParams, param, params_of
from llp_spark.proportions.increments.setup import KeyColumn, StatisticsSetup
from llp_spark.tables.filters import filter_of
from llp_spark.tables.locations import full_path, is_delta, is_table
from llp_spark.tables.names import column

_OPTIONS = {
    "featuresCol": "feature-cols",
    "textCols": "text-cols",
    "categoryCols": "category-cols",
    "kernel": "kernel",
    "kernelFeatures": "kernel-features",
    "bandwidth": "bandwidth",
    "seed": "seed",
    "bagCol": "bag-col",
    "periodCol": "period-col",
    "weightCol": "weight-col",
}


@params_of(FeatureOptions)
class Aggregation(KeywordParams):
    bagCol = param("bagCol", "the column that names each row's bag, or a list of them", to_names)
    periodCol = param("periodCol", "the column that names each row's period, such as a date", to_name)
    keepSample = param("keepSample", "also store up to 1.5 sampleRows real rows a period", to_flag)
    allowFewerRows = param("allowFewerRows", "let a period lose rows to `where`, or over half", to_flag)
    featureMap = param("featureMap", "a model, or other statistics, whose feature map a new table is to take")

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._map: FeatureMap | None = None
        self._setup: StatisticsSetup | None = None
        self.setParams(**params)
        if self._options(FeatureOptions).reg_param is not None:
            raise InputError("Statistics do not depend on λ. Give `regParam` to fit.")

    def inherit(self, spark: SparkSession, stored: StatisticsSetup | None, location: str) -> None:
        """Take what is already fixed, by the table or by `featureMap`, and refuse params that say otherwise."""
        source = self["featureMap"]
        if source is not None:
            if isinstance(source, LabelProportionModel) or not _is_table(spark, str(source)):
                self._inherit_from_model(spark, source)
            else:
                self._inherit_setup(open_statistics(spark, source).setup, str(source))
        if stored is not None:
            if self._map is not None and identity_of(replace(stored, feature_map=self._map)) != identity_of(stored):
                raise InputError(
                    f"{location} has another feature map than --feature-map, and their sums do not add up. Leave that "
                    "option out, or aggregate into a new table."
                )
            self._inherit_setup(stored, location)
        for name in ("bagCol", "periodCol"):
            if not self[name]:
                raise InputError(f"A new table of statistics needs --{_OPTIONS[name]} (`{name}`).")

    @property
    def fixed_features(self) -> tuple[Feature, ...]:
        return () if self._map is None else self._map.encoder.features

    def csv_columns(self) -> tuple[list[str], list[str]]:
        """The columns of a CSV file that are text, and those that are numbers if they can be."""
        named = self._options(FeatureOptions).listed_features
        keys = [name for name in (*self["bagCol"], self["periodCol"]) if name not in named]
        if self._setup is not None:
            keys = [key.name for key in (*self._setup.bag_keys, self._setup.period_key) if key.type == "string"]
        strings = [feature.name for feature in self.fixed_features if feature.kind == "string"]
        return [*keys, *self["textCols"], *self["categoryCols"], *strings], [*named, *filter(None, [self["weightCol"]])]

    def rows(self, frame: DataFrame) -> DataFrame:
        """The columns that a pass reads, and `period`."""
        if frame.isStreaming:
            raise InputError("A period is replaced whole, so it cannot come from a stream. Read the table as a batch.")
        *bag_keys, period_key = self._keys(frame)
        inputs = feature_inputs(frame, self._features(frame))
        for name, keys in {"bag": bag_keys, "period": [period_key]}.items():
            inputs[name] = key_of(frame, [key.name for key in keys])
        if self["weightCol"]:
            inputs["weight"] = number_input(frame, self["weightCol"], "weight")
        return select_inputs(frame, inputs)

    def left_out(self, frame: DataFrame) -> DataFrame | None:
        """The `rows` that the frame's filter removed, unless it goes by bag and period alone."""
        applied = filter_of(frame)
        removed = applied and applied.left_out([*dict.fromkeys([*self["bagCol"], self["periodCol"]])])
        return self.rows(removed) if removed else None

    def setup_for(self, frame: DataFrame) -> StatisticsSetup:
        if self._setup is not None:
            return self._setup
        *bag_keys, period_key = self._keys(frame)
        settings = self["kernel"], self["kernelFeatures"], self["bandwidth"] or 1.0, self["seed"]
        feature_map = self._map
        if feature_map is None:
            data = Dataset(SparkReduce(self.rows(frame)), self._features(frame), self["sampleRows"], self["seed"])
            encoder = fit_encoder(data.features, data.survey, data.sample_weights, outputs=1)
            feature_map = fit_feature_map(encoder, data.piece.rows, data.sample_weights, *settings)
        return StatisticsSetup(feature_map, *settings, tuple(bag_keys), period_key, self["weightCol"])

    def _features(self, frame: DataFrame) -> list[Feature]:
        if self._map is None:
            options = self._options(FeatureOptions)
            return describe_features(frame, options.listed_features, options.text_cols, options.category_cols)
        check_meanings(frame, self.fixed_features)
        return list(self.fixed_features)

    def _keys(self, frame: DataFrame) -> list[KeyColumn]:
        names = [*self["bagCol"], self["periodCol"]]
        keys = [key_column(T.StructField(name, column(frame, name)[1])) for name in names]
        if keys[-1].type not in ("date", "string", "bigint"):
            raise InputError(
                f'The period column "{names[-1]}" is {keys[-1].type}. Name one of dates, text or whole numbers.'
            )
        stored = keys if self._setup is None else [*self._setup.bag_keys, self._setup.period_key]
        for key, before in zip(keys, stored, strict=True):
            if key.type != before.type:
                raise InputError(
                    f'Column "{key.name}" was {before.type} in the earlier periods, but here it is {key.type}, which '
                    "may spell a key differently. Cast it to the type it had."
                )
        return keys

    def _inherit_from_model(self, spark: SparkSession, source: Any) -> None:
        model = (
            source
            if isinstance(source, LabelProportionModel)
            else LabelProportionModel.read().session(spark).load(source)
        )
        settings = json.loads(model.summary.settings)
        fixed = {"kernel": model.summary.kernel, "kernelFeatures": settings.get("kernelFeatures")}
        self._map = model.fitted.feature_map
        keep_to(self, self._map, fixed | {"bandwidth": model.summary.bandwidth or 1.0}, "--feature-map")

    def _inherit_setup(self, setup: StatisticsSetup, origin: str) -> None:
        self._setup = setup
        self._map = setup.feature_map
        keep_to(self, self._map, fixed_params(setup), origin)


def fixed_params(setup: StatisticsSetup) -> dict[str, Any]:
    """The params that a table of statistics decides, beside those that name its features."""
    return {
        "kernel": setup.kernel,
        "kernelFeatures": setup.kernel_features,
        "bandwidth": setup.bandwidth,
        "bagCol": [key.name for key in setup.bag_keys],
        "weightCol": setup.weight_col,
        "seed": setup.seed,
        "periodCol": setup.period_key.name,
    }


def keep_to(params: KeywordParams, feature_map: FeatureMap, fixed: dict[str, Any], origin: str) -> None:
    """Set the params that a feature map and `fixed` decide, and refuse any that were set otherwise."""
    features = feature_map.encoder.features
    text = [feature.name for feature in features if feature.kind == "text"]
    codes = [feature.name for feature in features if feature.is_code]
    fixed = fixed | {"textCols": text, "categoryCols": codes, "featuresCol": [feature.name for feature in features]}
    for name, value in fixed.items():
        if not params.hasParam(name):
            continue
        given = params[name]
        if name == "featuresCol" and given:
            given = list(dict.fromkeys([*given, *text, *codes]))
        if name in ("textCols", "categoryCols") and set(given) == set(value):
            given = value
        if params.isSet(name) and given != value:
            raise InputError(
                f"--{_OPTIONS[name]} is {_show(params[name])}, but {origin} is fixed to {_show(value)}. Leave the "
                "option out, or aggregate into a new table."
            )
        params.setParams(**{name: value})


def _is_table(spark: SparkSession, location: str) -> bool:
    return is_table(spark, location) or is_delta(spark, full_path(spark, location))


def _show(value: Any) -> str:
    return (",".join(value) if isinstance(value, list) else str(value)) if value not in (None, []) else "none"
