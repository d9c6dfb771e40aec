"""Saving an estimator or evaluator whose taxonomy was given as an object. A path is saved as any other param."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state


def taxonomy_state(read: Callable[[], Taxonomy], *sources: Any) -> dict[str, Any]:
    return {} if all(isinstance(source, str | None) for source in sources) else {"taxonomy": to_state(read())}


def saved_taxonomy(state: dict[str, Any]) -> Taxonomy | None:
    if "taxonomy" not in state:
        return None
    hierarchy = from_state(state["taxonomy"], tags.TAXONOMY)
    return Taxonomy(*(getattr(hierarchy, field.name) for field in fields(hierarchy)))
