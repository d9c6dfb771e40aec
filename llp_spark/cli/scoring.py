"""What the commands that apply a saved model share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from llp_spark.cli.options import NAMES, as_params, option_group, origin
from llp_spark.cli.proportions_options import proportions_options, with_encoding
from llp_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from llp_spark.tables.sources import Source

model_option = click.option("--model", "model_path", required=True, metavar="DIR", help="The folder that fit wrote.")
drift_option = click.option("--allow-drift", is_flag=True, help="Go on even if a feature is unlike the fit's.")
known_shares_options = option_group(
    click.option("--weight-col", metavar="COL", help="How many individuals each row stands for."),
    click.option("--bag-col", type=NAMES, help="With --proportions, the bag's columns.  [default: as when fitted]"),
    proportions_options,
)


def layout_params(options: Mapping[str, Any], encoding: str) -> dict[str, Any]:
    """`known_shares_options`, as the model's methods take them."""
    return as_params(with_encoding(options, options["proportions"] and encoding))


def read_rows(
    spark: "SparkSession",
    model: Any,
    data: str,
    where: str | None,
    encoding: str,
    options: Mapping[str, Any],
    groups: Sequence[str],
    keep_text: bool = False,
) -> "Source":
    """In a CSV file, features get the types that they had when fitted, and keys keep their leading zeros."""
    from llp_spark.engine.inputs.csv_dates import fitted_dates
    from llp_spark.engine.proportions.known_shares import fitted_bag_cols
    from llp_spark.tables.sources import read_source

    bags = options["bag_col"] or (fitted_bag_cols(model.fitted) if options["proportions"] else [])
    numbers = [feature.name for feature in model.features if feature.kind not in ("string", "text")]
    numbers += filter(None, [options["weight_col"]])
    names = [*(feature.name for feature in model.features), *bags, *groups]
    text = [name for name in names if name.lower() not in map(str.lower, numbers)]
    return read_source(
        spark,
        data,
        where,
        encoding,
        text,
        number_cols=numbers,
        keep_text=keep_text,
        fitted=model.features,
        read_dates=fitted_dates,
    )


def provenance(
    command: str, model_path: str, model: Any, source: "Source", where: str | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """What a result was made from, for its Delta commit and its JSON summary."""
    applied = {"model": model_path, "model_uid": model.uid, "proportions": options["proportions"]}
    applied["allow_drift"] = model["allowDrift"]
    if trust := getattr(model.summary, "trust", None):
        applied["verdict"] = trust.verdict
    return origin(command, source.location, where, source.version) | applied


def verdict_lines(model: Any) -> list[str]:
    """What the fit said of the model. One that learned from labels has no verdict."""
    trust = getattr(model.summary, "trust", None)
    return [" ".join([f"The model's verdict is {trust.verdict}.", *trust.reasons])] if trust else []


def check_has_rows(source: "Source", where: str | None) -> None:
    """Writing no rows would empty the table or the period."""
    from llp_spark.tables.failures import spark_errors

    with spark_errors(f"Cannot read {source.location}" + (f' with --where "{where}"' if where else "")):
        if source.frame.isEmpty():
            problem = (
                f'No row of {source.location} meets --where "{where}"' if where else f"{source.location} has no rows"
            )
            raise InputError(f"{problem}, so nothing was written. Check the data and the period.")
