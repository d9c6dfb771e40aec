"""`llp-spark prevalence`: the class shares of new rows, of their batches or of their subgroups."""

import logging
from typing import TYPE_CHECKING, Any

import click

from llp_spark.cli.options import NAMES, data_options, emit, json_option, output_options, replace_option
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
from llp_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import Row

_SHOWN_ROWS = 24


@click.command("prevalence")
@data_options()
@model_option
@output_options
@replace_option
@click.option("--by", type=NAMES, help="Columns that name batches, such as weeks, whose shares may be anything.")
@click.option("--subgroups", type=NAMES, help="Columns that name parts of a population, such as age bands.")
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
    by: list[str] | None,
    subgroups: list[str] | None,
    allow_drift: bool,
    json_path: str | None,
    **options: Any,
) -> None:
    """Estimate class shares, with 95% intervals."""
    spark = get_session()
    from pyspark.sql import functions as F

    from llp_spark.ml.model import LabelProportionModel
    from llp_spark.ml.persistence import load_model
    from llp_spark.tables.names import quoted
    from llp_spark.tables.output.destination import Destination
    from llp_spark.tables.sources import read_source

    inputs = [data, model_path, options["proportions"]]
    destination = Destination(spark, output, overwrite, replace_where, inputs, where)
    model = load_model(model_path, spark)
    if not isinstance(model, LabelProportionModel):
        raise InputError(f"{model_path} was not fitted to proportions. Name a folder that `llp-spark fit` wrote.")
    model.setParams(allowDrift=allow_drift)
    names = by or subgroups or []
    source = read_rows(spark, model, data, where, encoding, options, names)
    record = provenance("prevalence", model_path, model, source, where, options)
    check_has_rows(source, where)
    shares = model.prevalence(source.frame, by, subgroups, **layout_params(options, encoding))

    logging.getLogger("llp_spark").info("Estimating the shares of %s into %s", data, output)
    destination.write(shares, small=destination.format == "csv", metadata=record)

    # Reading the result back spares a second pass over the data.
    written = read_source(spark, output, replace_where, text_cols=[*names, "label"]).frame
    shown = written.orderBy(*map(quoted, [*names, "label"])).limit(_SHOWN_ROWS).collect()
    unusual = F.col("unusual").cast("boolean") if "unusual" in shares.columns else F.lit(False)
    lines, rows, marked = written.agg(F.count("*"), F.sum("rows"), F.count_if(unusual)).collect()[0]
    groups, rows, marked = (count // len(model.classes) for count in (lines, rows, marked))
    headings = [[str(row[name]) for name in [*names, "label"]] for row in shown]
    widths = [max(map(len, cells)) for cells in zip(*headings, strict=True)]
    text = [
        "  ".join([*map(str.ljust, cells, widths), _figures(row)]) for cells, row in zip(headings, shown, strict=True)
    ]
    text += [f"and {lines - len(shown):,} more lines"] * (lines > len(shown))
    text += verdict_lines(model)
    text.append(f"Wrote the shares of {rows:,} rows to {output}.")
    if marked:
        text.append(
            f"{marked:,} of {groups:,} batches are unlike any mixture of the classes, so their shares and intervals "
            "cannot be trusted. The column `unusual` marks them."
        )
    found = {"output": output, "rows": rows, "groups": groups, "unusual_groups": marked}
    emit("\n".join(text), record | found | {"first_shares": [row.asDict() for row in shown]}, json_path)


def _figures(row: "Row") -> str:
    if row["proportion"] is None:
        return "no row could be scored"
    mark = "  unusual" if row.asDict().get("unusual") else ""
    return f"{row['proportion']:7.2%}  ({row['lower']:.2%} to {row['upper']:.2%}){mark}"
