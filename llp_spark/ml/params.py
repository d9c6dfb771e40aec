"""Params that every learner and model shares."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.sql import DataFrame

from llp_spark.data.dataset import SAMPLE_ROWS
from llp_spark.engine.inputs.features import describe_features
from llp_spark.errors import InputError, quote_some
from llp_spark.features.columns import Feature
from llp_spark.features.kernels import KERNELS
from llp_spark.tables.names import as_list

MAX_KERNEL_FEATURES = 8192
Rule = tuple[Callable[[Any], bool], str]  # what a param's value must meet, and that in words


def param(name: str, doc: str, convert: Callable[[Any], Any] = TypeConverters.identity) -> Param:
    return Param(Params._dummy(), name, doc, convert)


def to_names(value: Any) -> list[str]:
    """Classes, and so pandas' columns, are often numbers. A set has no order, which most lists of names need."""
    names = as_list(value)
    if isinstance(value, set | frozenset) or not all(isinstance(name, str | int | float) for name in names):
        raise TypeError(f"Give a name or a list of names, not {value!r}")
    return [str(name) for name in names]


def one_of(choices: Collection[str]) -> Rule:
    return choices.__contains__, f"one of {', '.join(choices)}"


class KeywordParams(Params):
    """Params set by keyword. None unsets a param, and `self[name]` is then its default, or None."""

    def setParams(self, **values: Any) -> Self:
        if unknown := [name for name in values if not self.hasParam(name)]:
            known = ", ".join(known.name for known in self.params)
            raise InputError(f"{type(self).__name__} has no param {quote_some(unknown)}. Its params are {known}.")
        return self._set(**values)

    def _set(self, **values: Any) -> Self:
        """A param grid comes this way too."""
        for name in [name for name, value in values.items() if value is None]:
            self.clear(self.getParam(name))
        return super()._set(**{name: value for name, value in values.items() if value is not None})

    def __getitem__(self, name: str) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def _require(self, rules: Mapping[str, Rule]) -> None:
        for name, (allowed, description) in rules.items():
            if self[name] is not None and not allowed(self[name]):
                option = "".join(f"-{letter.lower()}" if letter.isupper() else letter for letter in name)
                raise InputError(f"--{option} (`{name}`) is {self[name]!r}, but must be {description}.")


class OutputParams(KeywordParams):
    outputPrefix = param(
        "outputPrefix", "put before the name of every column that scoring adds", TypeConverters.toString
    )
    predictionCol = param("predictionCol", "name of the column with the class index", TypeConverters.toString)
    probabilityCol = param("probabilityCol", "name of the column with the probabilities", TypeConverters.toString)
    rawPredictionCol = param("rawPredictionCol", "name of the column with the raw scores", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(
            outputPrefix="", predictionCol="prediction", probabilityCol="probability", rawPredictionCol="rawPrediction"
        )


class FeatureParams(KeywordParams):
    featuresCol = param("featuresCol", "the feature column, or a list of them", to_names)
    textCols = param("textCols", "string columns to read as text even if they look like categories", to_names)
    categoryCols = param("categoryCols", "columns to read as categories even if they hold numbers", to_names)
    weightCol = param("weightCol", "column of row weights", TypeConverters.toString)
    kernel = param("kernel", f"one of {', '.join(KERNELS)}", TypeConverters.toString)
    kernelFeatures = param("kernelFeatures", "how many features approximate the Gaussian kernel", TypeConverters.toInt)
    bandwidth = param(
        "bandwidth", "the Gaussian's width, in median distances; unset, it is chosen", TypeConverters.toFloat
    )
    regParam = param("regParam", "λ; unset, it is chosen on held-out data", TypeConverters.toFloat)
    sampleRows = param("sampleRows", "distinct rows in the driver's sample", TypeConverters.toInt)
    seed = param("seed", "seed of the sample, the folds and the kernel's features", TypeConverters.toInt)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(textCols=[], categoryCols=[], kernel="rbf", kernelFeatures=512, sampleRows=SAMPLE_ROWS, seed=0)

    def _feature_names(self) -> list[str]:
        return self["featuresCol"] or ([] if self["textCols"] or self["categoryCols"] else ["features"])

    def _describe_features(self, frame: DataFrame) -> list[Feature]:
        return describe_features(frame, self._feature_names(), self["textCols"], self["categoryCols"])

    def _check_feature_params(self) -> None:
        self._require(
            {
                "kernel": one_of(KERNELS),
                "kernelFeatures": (lambda size: 2 <= size <= MAX_KERNEL_FEATURES, f"from 2 to {MAX_KERNEL_FEATURES:,}"),
                "bandwidth": (lambda width: 0.01 <= width <= 100, "from 0.01 to 100"),
                "regParam": (lambda penalty: 1e-12 <= penalty <= 1e6, "from 1e-12 to 1e6"),
                "sampleRows": (lambda rows: 10 <= rows <= 10**6, "from 10 to 1,000,000"),
                "seed": (lambda seed: seed >= 0, "zero or more"),
            }
        )
