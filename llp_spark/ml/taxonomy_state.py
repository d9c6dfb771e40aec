"""Saving an estimator or evaluator whose taxonomy was given as an object. A path is saved as any other param."""

from dataclasses import fields
from typing import Any, ClassVar, Self

from llp_spark.ml.params import KeywordParams
from llp_spark.ml.persistence import Saved
from llp_spark.ml.taxonomy import Taxonomy
from llp_spark.saving import tags
from llp_spark.saving.state import from_state, to_state


class SavedWithTaxonomy(KeywordParams, Saved):
    """For a class that has the param `taxonomy`."""

    _taxonomy_params: ClassVar[tuple[str, ...]] = ("taxonomy",)  # the sources that `_taxonomy` reads

    def _taxonomy(self, spark: Any = None) -> Taxonomy:
        return Taxonomy.read(self["taxonomy"], spark=spark)

    def _state(self) -> dict[str, Any]:
        if all(isinstance(self[name], str | None) for name in self._taxonomy_params):
            return {}
        return {"taxonomy": to_state(self._taxonomy())}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls().setParams(taxonomy=saved_taxonomy(state))


def saved_taxonomy(state: dict[str, Any]) -> Taxonomy | None:
    if "taxonomy" not in state:
        return None
    hierarchy = from_state(state["taxonomy"], tags.TAXONOMY)
    return Taxonomy(*(getattr(hierarchy, field.name) for field in fields(hierarchy)))
