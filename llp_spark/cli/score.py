"""`llp-spark score`: every row of the data, with a saved model's prediction."""

import logging

import click

from llp_spark.cli.options import as_params, data_options, emit, json_option, output_options
from llp_spark.cli.session import get_session
from llp_spark.errors import InputError


@click.command("score")
@data_options
@click.option("--model", "model_path", required=True, metavar="DIR", help="The folder that fit wrote.")
@output_options
@click.option("--prefix", metavar="TEXT", help="Put this before the name of every added column.")
@click.option("--threshold", type=float, help="For a taxonomy model: back off to the deepest node this probable.")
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
    json_path: str | None,
) -> None:
    """Add a model's prediction to every row."""
    spark = get_session()
    from pyspark.sql import Observation
    from pyspark.sql import functions as F

    from llp_spark.ml.persistence import load_model
    from llp_spark.tables.csv_source import as_written
    from llp_spark.tables.files import spark_errors
    from llp_spark.tables.names import quoted
    from llp_spark.tables.output import Destination
    from llp_spark.tables.sources import read_source

    destination = Destination(spark, output, overwrite, replace_where, inputs=[data, model_path])
    model = load_model(model_path, spark)
    model.setParams(**as_params({"output_prefix": prefix, "threshold": threshold}))
    source = read_source(
        spark,
        data,
        where,
        encoding,
        text_cols=[feature.name for feature in model.features if feature.kind in ("string", "text")],
        number_cols=[feature.name for feature in model.features],
        keep_text=destination.format == "csv",
    )
    scored = as_written(model.score(source.frame))
    record = {
        "command": "score",
        "model": model_path,
        "model_uid": model.uid,
        "classes": list(model.classes),
        "data": data,
        "data_version": source.version,
        "where": where,
    }
    destination.check(scored, record)
    with spark_errors(f"Cannot read {data}"):
        if source.frame.isEmpty():  # writing no rows would empty the table or the period
            problem = f'No row of {data} meets --where "{where}"' if where else f"{data} has no rows"
            raise InputError(f"{problem}, so nothing was written. Check the data and the period.")

    logging.getLogger("llp_spark").info("Scoring %s into %s", data, output)
    counts, label = Observation(), F.col(quoted(f"{model['outputPrefix']}predicted_label"))
    observed = scored.observe(counts, F.count("*").alias("rows"), F.count_if(label.isNull()).alias("unscored"))
    destination.write(observed, metadata=record)
    rows, unscored = counts.get["rows"], counts.get["unscored"]
    text = f"Wrote {rows:,} rows to {output}."
    if unscored:
        text += f" {unscored:,} could not be scored (a null vector, a wrong length or an infinity), and have nulls."
    emit(text, record | {"output": output, "rows": rows, "unscored_rows": unscored}, json_path)
