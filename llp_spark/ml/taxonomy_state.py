"""Saving an estimator or evaluator whose taxonomy was given as an object. A path is saved as any other param."""

from collections.abc import Callable
from typing import Any

from llp_spark.features.state import from_state, to_state
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.taxonomy.tree import Tree


def taxonomy_state(read: Callable[[], Taxonomy], *sources: Any) -> dict[str, Any]:
    return {} if all(isinstance(source, str | None) for source in sources) else {"taxonomy": to_state(read())}


def saved_taxonomy(state: dict[str, Any]) -> Taxonomy | None:
    return from_state(state.get("taxonomy"), (Taxonomy, Tree))
