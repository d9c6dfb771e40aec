"""`llp-spark taxonomy`: weights, costs and risk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from llp_spark.cli.options import (
    NAMES,
    as_params,
    data_options,
    emit,
    json_option,
    option_group,
    origin,
    output_options,
    replace_option,
)
from llp_spark.cli.session import get_session
from llp_spark.cli.taxonomy_fit import demo, fit
from llp_spark.cli.taxonomy_options import having_read, label_option, pop_taxonomy, taxonomy_options, tree_summary

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from llp_spark.ml.taxonomy import Taxonomy
    from llp_spark.taxonomy.tree import Tree

_COSTS = click.Choice(["full", "figure-2", "held-out"])
_ONE_FILE_ROWS = 2_000_000

label_options = option_group(
    label_option,
    click.option("--count-col", metavar="COL", help="How many rows each row stands for, in data that are summed."),
    taxonomy_options,
)
weights_option = click.option("--weights", metavar="SRC", help="Take the counts from what `taxonomy weights` wrote.")


@click.group("taxonomy", commands=[demo, fit])
def command() -> None:
    """Calibrate a taxonomy to a corpus: weights, costs, risk, and classifiers that back off."""


@command.command()
@data_options()
@label_options
@output_options
@json_option
def weights(**options: Any) -> None:
    """Write each node's count, probability and weights."""
    job = _Job("weights", options)
    taxonomy = job.taxonomy.calibrate(job.read(), options["label_col"], options["count_col"])
    found = taxonomy.weights
    summary = {"rows": found.counts[0], "nodes": len(found.tree), "entropy": found.entropy}
    summary |= {"nodes_without_rows": (found.counts == 0).sum()}
    text = (
        "Counted {rows:,.12g} rows over {nodes:,} nodes, of which {nodes_without_rows:,} have none. "
        "The labels' entropy is {entropy:.4f} nats."
    )
    job.note_labels(taxonomy)
    job.finish(taxonomy.weights_table(job.spark), len(found.tree), found.tree, text.format(**summary), summary)


@command.command()
@data_options(instead="--weights")
@label_options
@weights_option
@click.option("--cost", type=_COSTS, default="full", show_default=True, help="figure-2 is the paper's, as printed.")
@output_options
@json_option
def costs(**options: Any) -> None:
    """Write the cost of answering each node, for each label that occurs."""
    if options["data"] is None and (options["weights"] is None or options["where"] is not None):
        raise click.UsageError("Give --data; or --weights, without --where.")
    job = _Job("costs", options)
    seen = job.taxonomy
    if options["data"] is not None:
        seen = seen.calibrate(job.read(), options["label_col"], options["count_col"])
    taxonomy = seen if options["weights"] is None else job.taxonomy
    labels, nodes = seen.labels, seen.tree.nodes
    table = taxonomy.cost_table(labels, nodes, cost=options["cost"], spark=job.spark)
    text = f"Priced {len(labels):,} labels × {len(nodes):,} nodes with the {options['cost']} cost."
    job.note_labels(seen)
    job.finish(table, len(labels) * len(nodes), seen.tree, text, {"labels": len(labels), "nodes": len(nodes)})


@command.command()
@data_options()
@label_options
@click.option(
    "--prediction-cols",
    type=NAMES,
    default="predicted_label",
    show_default=True,
    help="The columns to score; each is compared with the first. Join one model's level columns with +.",
)
@weights_option
@click.option("--group-col", type=NAMES, help="Rows that share this column's value are related.")
@click.option("--cost", type=_COSTS, help="[default: full; with --weights, held-out]")
@click.option(
    "--estimator",
    type=click.Choice(["exact", "l1", "aggregate"]),
    help="The last two are the paper's.  [default: exact]",
)
@click.option("--seed", type=click.IntRange(0), help="Seed of the order in which those two draw rows.  [default: 0]")
@output_options
@replace_option
@json_option
def risk(**options: Any) -> None:
    """Score columns of predictions, and tell whether one beats another."""
    job = _Job("risk", options)
    from llp_spark.engine.taxonomy.risk import risk_table

    frame = job.read(risk_text_cols(options))
    predictions = prediction_columns(frame, options["prediction_cols"])
    settings = as_params({name: options[name] for name in ("count_col", "group_col", "cost", "estimator", "seed")})
    risks = job.taxonomy.risk(frame, options["label_col"], predictions, **settings)
    job.taxonomy = having_read(job.taxonomy, frame, [options["label_col"], *predictions])
    table = risk_table(risks)
    summary = {"rows": risks.label_rows.sum(), "scores": table.to_pylist()}
    job.finish(job.spark.createDataFrame(table), len(table), risks.weights.tree, str(risks), summary)


def risk_text_cols(options: dict[str, Any]) -> list[str]:
    """The columns besides the label's that a CSV file must give as text."""
    named = options["prediction_cols"]
    return [*named, *(level for name in named for level in name.split("+")), *(options["group_col"] or ())]


def prediction_columns(frame: DataFrame, named: Sequence[str]) -> list[str | list[str]]:
    """`a+b` is one model's level columns, unless a column has that name."""
    columns = {name.lower() for name in frame.columns}
    return [name if name.lower() in columns else name.split("+") for name in named]


class _Job:
    """What the three commands share. The output and the taxonomy are checked before any row is read."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.spark, self.options = get_session(), options
        from llp_spark.tables.output.destination import Destination

        inputs = {role: options.get(role) for role in ("data", "taxonomy", "weights", "label_map")}
        self.record = origin(f"taxonomy {name}", options["data"], options["where"], None) | inputs
        self.destination = Destination(
            self.spark, options["output"], options["overwrite"], options.get("replace_where"), inputs.values()
        )
        self.taxonomy = pop_taxonomy(self.spark, options, options["encoding"])
        if inputs["weights"] is not None:
            self.taxonomy = self.taxonomy.with_weights(inputs["weights"], self.spark)

    def read(self, more_ids: Sequence[str] = ()) -> DataFrame:
        from llp_spark.tables.sources import read_source

        data, where, encoding, labels = (self.options[name] for name in ("data", "where", "encoding", "label_col"))
        counts = [self.options["count_col"]] if self.options["count_col"] else None
        source = read_source(self.spark, data, where, encoding, [*labels, *more_ids], number_cols=counts)
        self.record["data_version"] = source.version
        return source.frame

    def note_labels(self, calibrated: Taxonomy) -> None:
        self.taxonomy = replace(self.taxonomy, unmatched=calibrated.unmatched)

    def finish(self, result: DataFrame, rows: int, tree: Tree, text: str, summary: dict[str, Any]) -> None:
        output = self.options["output"]
        self.destination.write(result, small=rows <= _ONE_FILE_ROWS, metadata=self.record)
        shape, facts = tree_summary(self.taxonomy, tree)
        record = self.record | facts | summary | {"output": output}
        emit(f"The tree has {shape}.\n{text}\nWrote {output}.", record, self.options["json_path"])
