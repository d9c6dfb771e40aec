"""How a model reads each of its columns, in words."""

from llp_spark.features.columns import Feature
from llp_spark.features.encoder import Category, Encoder, Text
from llp_spark.features.scaling import Scaler


def describe_columns(encoder: Encoder) -> tuple[tuple[str, str], ...]:
    """Each feature's name, and what it is read as."""
    return tuple((feature.name, _reading(feature, part)) for feature, part in encoder.parts())


def _reading(feature: Feature, part: object) -> str:
    if feature.form is not None:
        return str(feature.form)
    if feature.kind == "number":
        return feature.held or "numbers"
    if isinstance(part, Text):
        return "text"
    if isinstance(part, Category):
        return "categories"
    return "vectors" if isinstance(part, Scaler) else "sparse vectors"
