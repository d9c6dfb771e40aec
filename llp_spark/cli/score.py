"""`llp-spark score`: every row of the data, with a saved model's prediction."""

import logging
from typing import Any

import click

from llp_spark.cli.options import NAMES, as_params, data_options, emit, json_option, output_options, replace_option
from llp_spark.cli.scoring import (
    check_has_rows,
    drift_option,
    known_shares_options,
    layout_params,
    model_option,
    provenance,
    read_rows,
    verdict_lines,
)
from llp_spark.cli.session import get_session
from llp_spark.errors import InputError, quote_some


@click.command("score")
@data_options()
@model_option
@output_options
@replace_option
@click.option("--prefix", metavar="TEXT", help="Put this before the name of every added column.")
@click.option("--threshold", type=float, help="For a taxonomy model: back off to the deepest node this probable.")
@click.option("--adapt", is_flag=True, default=None, help="Adjust the probabilities to the rows' estimated shares.")
@click.option("--by", type=NAMES, help="With --adapt, columns that name batches, each with its own shares.")
@known_shares_options
@drift_option
@json_option
def command(
    data: str,
    where: str | None,
    encoding: str,
    model_path: str,
    output: str,
    overwrite: bool,
    replace_where: str | None,
    prefix: str | None,
    threshold: float | None,
    allow_drift: bool,
    json_path: str | None,
    **options: Any,
) -> None:
    """Add a model's prediction to every row."""
    spark = get_session()
    from pyspark.sql import functions as F

    from llp_spark.engine.inputs.drift import first_rows
    from llp_spark.ml.model import LabelProportionModel
    from llp_spark.ml.persistence import load_model
    from llp_spark.tables.csv.source import as_written
    from llp_spark.tables.names import quoted
    from llp_spark.tables.output.destination import Destination

    inputs = [data, model_path, options["proportions"]]
    destination = Destination(spark, output, overwrite, replace_where, inputs, where)
    model = load_model(model_path, spark)
    model.setParams(**as_params({"output_prefix": prefix, "threshold": threshold, "allow_drift": allow_drift}))
    adjustments = layout_params(options, encoding)
    if adjustments and not isinstance(model, LabelProportionModel):
        raise InputError(f"{model_path} was not fitted to proportions. Leave out --adapt, --proportions and the like.")
    source = read_rows(spark, model, data, where, encoding, options, options["by"] or [], destination.format == "csv")
    record = provenance("score", model_path, model, source, where, options) | {
        "classes": list(model.classes),
        "adapted": bool(options["adapt"]),
    }
    destination.check(as_written(model._scored(source.frame)), record)
    check_has_rows(source, where)
    first = first_rows(source.frame, model.encoder)
    scored = as_written(model._score(source.frame, first, **adjustments))  # this reads rows, so it follows the checks

    logging.getLogger("llp_spark").info("Scoring %s into %s", data, output)
    label = F.col(quoted(f"{model['outputPrefix']}predicted_label"))
    replaced = destination.rows_to_replace()
    rows, unscored = destination.write_and_count(scored, label.isNull(), record)
    text = f"Wrote {rows:,} rows to {output}" + (f", in place of {replaced:,}." if replaced else ".")
    if unscored:
        text += f" {unscored:,} could not be scored (a null vector, a wrong length, an infinity, or a number or date "
        text += "in another form), and have nulls."
    if unfamiliar := first.unfamiliar_categories():
        text += (
            f" In the first rows, {quote_some(unfamiliar)} has none of the values that were common when the model was"
        )
        text += " fitted. Check their spelling."
    record["unfamiliar_columns"] = unfamiliar
    if isinstance(model, LabelProportionModel) and len(model.classes) == 2:
        record["positive_class"] = model.classes[1]
        text += f'\nThe positive class, of {model["outputPrefix"]}positive_probability, is "{model.classes[1]}".'
    written = {"output": output, "rows": rows, "replaced_rows": replaced, "unscored_rows": unscored}
    emit("\n".join([*verdict_lines(model), text]), record | written, json_path)
