"""How a model reads each of its columns, in words."""

from llp_spark.features.encoders.encoder import Category, Encoder, Text
from llp_spark.features.encoders.scaling import Scaler
from llp_spark.features.raw.columns import Feature


def describe_columns(encoder: Encoder) -> tuple[tuple[str, str], ...]:
    """Each feature's name, and what it is read as."""
    return tuple((feature.name, _in_words(feature, encoding)) for feature, encoding in encoder.parts())


def _in_words(feature: Feature, encoding: object) -> str:
    if feature.form is not None:
        return str(feature.form)
    if feature.kind == "number":
        return feature.held or "numbers"
    if isinstance(encoding, Text):
        return "text"
    if isinstance(encoding, Category):
        return "categories"
    return "vectors" if isinstance(encoding, Scaler) else "sparse vectors"
