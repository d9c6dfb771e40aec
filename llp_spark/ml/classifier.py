"""The estimator that learns row labels from bags' totals."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from llp_spark.data.dataset import Dataset
from llp_spark.engine.inputs.features import check_meanings, feature_inputs, number_input, select_inputs
from llp_spark.engine.passes.reducing import SparkReduce
from llp_spark.engine.proportions.joined_totals import JoinedTotals, read_or_join
from llp_spark.engine.proportions.whole_bags import check_folds, check_own_filter
from llp_spark.errors import InputError, quote_some
from llp_spark.features.columns import Feature
from llp_spark.features.descriptions import describe_columns
from llp_spark.features.kernels import ADDITIVE
from llp_spark.ml.model import LabelProportionModel
from llp_spark.ml.params import FeatureParams, OutputParams, one_of, param, to_names
from llp_spark.ml.persistence import Saved
from llp_spark.ml.proportions_params import ProportionsParams
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.ml.taxonomy_state import saved_taxonomy, taxonomy_state
from llp_spark.proportions.bags import related
from llp_spark.proportions.bags.evidence import Evidence
from llp_spark.proportions.bags.totals import show_key
from llp_spark.proportions.fit import fit_proportions
from llp_spark.proportions.model import FittedProportions
from llp_spark.proportions.problem import AUTO, METHODS, Problem, ProportionsSettings
from llp_spark.readers.keys import KeyField
from llp_spark.readers.sheet import read_sheet
from llp_spark.readers.totals.dicts import as_table
from llp_spark.readers.totals.read import Job, ReportedProportions, read_proportions
from llp_spark.readers.totals.target import TARGET_KEY, match_with_target, named_bags, to_bag_names, to_shares
from llp_spark.tables.collecting import SparkCluster, cluster_for
from llp_spark.tables.failures import spark_errors
from llp_spark.tables.key_columns import bag_key
from llp_spark.tables.names import column
from llp_spark.taxonomy.tree import Tree

_TABLES = ("proportions", "target", "taxonomy")


def _to_table(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class LabelProportionClassifier(Saved, Estimator, FeatureParams, ProportionsParams, OutputParams):
    """Learns each row's class from the class proportions of the bags that the rows lie in.

    `explainParams()` lists the params. Each is set by keyword.
    """

    kind = "label-proportions-estimator"

    proportions = param(
        "proportions", "the bags' totals: a path, a table name, a Spark or pandas DataFrame, or a dict", _to_table
    )
    method = param("method", f"one of {', '.join(METHODS)}", TypeConverters.toString)
    groupCol = param("groupCol", "columns whose bags are held out together, such as a campaign's days", to_names)
    targetBags = param("targetBags", "the bags whose shares the model is to match; unset, all", to_bag_names)
    target = param("target", "instead of targetBags, a DataFrame of other rows")
    targetProportions = param("targetProportions", "the class shares of `target`, as {class: share}", to_shares)
    taxonomy = param(
        "taxonomy", "how the classes are related: a Taxonomy, or anything that Taxonomy.read takes", _to_table
    )
    taxonomyForm = param("taxonomyForm", "the taxonomy's form, where it is in doubt", TypeConverters.toString)
    classOrder = param("classOrder", "instead of a taxonomy, the classes from lowest to highest", to_names)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(method=AUTO, kernel=ADDITIVE)
        self.setParams(**params)

    @spark_errors("Cannot fit the data")
    def _fit(self, dataset: DataFrame) -> LabelProportionModel:
        self._check_params()
        features = self._describe_features(dataset)
        key, key_fields = self._bag_key(dataset)
        rows = self._rows(dataset, features, key, self._group_key(dataset))
        reported, joined = self._read_proportions(dataset, key_fields)
        all_bags = None if joined is None else joined.all_bags(rows.drop("group"), self["seed"])
        if joined is not None:
            rows = self._rows(dataset.where(joined.in_part), features, key, self._group_key(dataset))
        if self["target"] is not None:
            check_meanings(self["target"], features)
            target_rows = self._rows(self["target"], features, F.lit(TARGET_KEY), F.lit(TARGET_KEY))
            rows = rows.unionByName(target_rows, allowMissingColumns=True)  # one may hold arrays, the other vectors

        data = Dataset(SparkReduce(rows), features, self["sampleRows"], self["seed"])
        _check_groups(data)
        target = teaching = None
        if self["target"] is not None:
            totals, target = match_with_target(reported, data.bags.keys, data.bags.weights, self["targetProportions"])
            # The target's shares are often a guess, so they teach only where the other bags are too few.
            if np.linalg.matrix_rank(np.nan_to_num(totals.shares[~target])) == len(totals.classes):
                teaching = ~target
        else:
            totals = reported.match(data.bags.keys, data.bags.weights)
            if self["targetBags"] is not None:
                target = named_bags(self["targetBags"], key_fields, data.bags.keys)

        if joined is not None:  # `totals` has only a part of the bags
            totals = replace(totals, notes=joined.notes)

        relations, tree, class_nodes = self._relations(totals.classes)
        settings = ProportionsSettings(
            self["method"], self["kernel"], self["kernelFeatures"], self["bandwidth"], self["regParam"]
        )
        problem = Problem(data, Evidence(totals, target, teaching, relations), settings)
        return self._model(fit_proportions(problem, all_bags), tree, class_nodes)

    def _read_proportions(
        self, frame: DataFrame, fields: Sequence[KeyField]
    ) -> tuple[ReportedProportions, JoinedTotals | None]:
        job = Job(self._known_classes, partial(self._check_bags_are_whole, frame))
        if self["target"] is not None or self["targetBags"] is not None:  # the driver must see every bag to pick some
            return read_proportions(
                SparkCluster(frame.sparkSession), self["proportions"], fields, self._layout(), job
            ), None
        weight = number_input(frame, self["weightCol"], "weight") if self["weightCol"] else None
        return read_or_join(frame, self["proportions"], self, weight, job)

    def _check_bags_are_whole(self, frame: DataFrame) -> None:
        check_own_filter(frame, self)
        check_folds(frame, self)

    def _known_classes(self, names: Sequence[str]) -> Sequence[str]:
        """Those of `names` that the class order has; or all, if the taxonomy has them all."""
        if self["taxonomy"] is None:
            return [name for name in names if name in (self["classOrder"] or ())]
        taxonomy = self._taxonomy()
        with suppress(InputError):
            taxonomy.locate(names, np.ones(len(names)), "The proportions' class column")
            return names
        return []

    def _model(
        self, fitted: FittedProportions, tree: Tree | None, class_nodes: np.ndarray | None
    ) -> LabelProportionModel:
        summary = replace(
            fitted.summary, settings=self._settings_json(), columns=describe_columns(fitted.feature_map.encoder)
        )
        model = LabelProportionModel(replace(fitted, summary=summary, tree=tree, class_nodes=class_nodes))
        return self._copyValues(model)

    def _check_params(self) -> None:
        self._check_feature_params()
        self._require({"method": one_of(METHODS)})
        if self["proportions"] is None:
            raise InputError("No proportions are given. Name the table of the bags' totals with --proportions.")
        if (self["target"] is None) != (self["targetProportions"] is None):
            raise InputError("A target table and its shares go together: give --target-data and --target-proportions.")
        if self["target"] is not None and self["targetBags"] is not None:
            raise InputError("The target is either some bags or another table: give --target-bags or --target-data.")
        if self["taxonomy"] is not None and self["classOrder"] is not None:
            raise InputError("Classes are related either by --taxonomy or by --class-order. Give one of them.")

    def _group_key(self, frame: DataFrame) -> Column | None:
        if not self["groupCol"]:
            return None
        return bag_key(*zip(*(column(frame, name) for name in self["groupCol"]), strict=True))

    def _rows(self, frame: DataFrame, features: Sequence[Feature], key: Column, group: Column | None) -> DataFrame:
        inputs = feature_inputs(frame, features) | {"bag": key}
        if self["weightCol"]:
            weighted = frame is not self["target"] or self["weightCol"] in frame.columns
            inputs["weight"] = number_input(frame, self["weightCol"], "weight") if weighted else F.lit(1.0)
        if self["groupCol"] and group is not None:
            inputs["group"] = group
        return select_inputs(frame, inputs)

    def _relations(self, classes: Sequence[str]) -> tuple[related.Related | None, Tree | None, np.ndarray | None]:
        if self["classOrder"] is not None:
            order = self["classOrder"]
            if sorted(order) != sorted(classes):
                raise InputError(f"--class-order must name each class once: {quote_some(classes, limit=20)}.")
            return related.by_order(np.array([order.index(name) for name in classes])), None, None
        if self["taxonomy"] is None:
            return None, None, None
        taxonomy, nodes = self._taxonomy().locate(classes, np.ones(len(classes)), "The proportions' class column")
        if len(set(nodes)) < len(nodes):
            twins = quote_some(name for name, node in zip(classes, nodes, strict=True) if (nodes == node).sum() > 1)
            raise InputError(f"The classes {twins} are one node of the taxonomy. Add up their proportions.")
        return related.by_tree(taxonomy.tree, nodes), taxonomy.tree, nodes

    def _taxonomy(self) -> Taxonomy:
        return Taxonomy.read(self["taxonomy"], taxonomyForm=self["taxonomyForm"], encoding=self._layout().encoding)

    def _state(self) -> dict[str, Any]:
        """Tables that were given as objects, as plain data."""
        if self["target"] is not None:
            raise InputError("An estimator whose `target` is a DataFrame cannot be saved. Save the fitted model.")
        state = taxonomy_state(self._taxonomy, self["taxonomy"])
        if not isinstance(source := self["proportions"], str | None):
            source, layout = as_table(source, self["proportionsBagCol"] or self["bagCol"] or [], self._layout())
            state["classCols"] = layout.class_cols and list(layout.class_cols)
            sheet = read_sheet(cluster_for(source), source)
            table, sink = pa.table(list(sheet.columns), list(sheet.names)), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as stream:
                stream.write_table(table)
            state["proportions"] = np.frombuffer(sink.getvalue(), np.uint8)
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        estimator = cls(taxonomy=saved_taxonomy(state), classCols=state.get("classCols"))
        if "proportions" in state:
            estimator.setParams(proportions=pa.ipc.open_stream(state["proportions"].tobytes()).read_all())
        return estimator

    def _settings_json(self) -> str:
        """The params that are set. A table given as an object is data, not a setting."""
        values = {known.name: value for known, value in self.extractParamMap().items()}
        plain = {name: value for name, value in values.items() if name not in _TABLES or isinstance(value, str)}
        return json.dumps(plain, default=str, sort_keys=True, skipkeys=True)


def _check_groups(data: Dataset) -> None:
    if len(data.bags) > 1 and not data.bags.split_bags.any() and not np.ptp(data.bags.groups):
        raise InputError("All bags are in one group, so none can be held out. Name a --group-col with several values.")
    if data.bags.split_bags.any():
        split = data.bags.keys.filter(data.bags.split_bags)
        raise InputError(
            f"The bags {quote_some(map(show_key, split[:5].to_pylist()), len(split))} have rows in several groups, and "
            "a bag is held out whole. Name a --group-col that is the same for all rows of a bag."
        )
