"""What a table of statistics fixes when it is made."""

from dataclasses import dataclass

from llp_spark.features.feature_map import FeatureMap


@dataclass(frozen=True)
class KeyColumn:
    """A bag or period column, and its type as SQL spells it."""

    name: str
    type: str


@dataclass(frozen=True)
class StatisticsSetup:
    """All that must stay the same for periods' statistics to add up."""

    feature_map: FeatureMap
    kernel: str
    kernel_features: int
    bandwidth: float
    seed: int
    bag_keys: tuple[KeyColumn, ...]
    period_key: KeyColumn
    weight_col: str | None
