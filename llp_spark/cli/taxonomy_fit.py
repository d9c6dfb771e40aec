"""`llp-spark taxonomy fit` and `llp-spark taxonomy demo`: classifiers that back off."""

from typing import Any

import click

from llp_spark.cli.options import (
    NAMES,
    as_params,
    data_options,
    emit,
    feature_options,
    json_option,
    origin,
    penalty_option,
    saving_options,
)
from llp_spark.cli.session import get_session
from llp_spark.cli.taxonomy_options import having_read, label_option, pop_taxonomy, taxonomy_options, tree_summary

_METHODS = click.Choice(["probabilistic", "cost-sensitive", "cost-sensitive-parent-child"])


@click.command("fit")
@data_options()
@label_option
@taxonomy_options
@saving_options
@click.option("--method", type=_METHODS, help="[default: probabilistic]")
@click.option(
    "--group-col", type=NAMES, help="Rows that share these columns are held out together.  [default: near copies are]"
)
@feature_options()
@penalty_option
@json_option
def fit(
    data: str, where: str | None, encoding: str, model_path: str, overwrite: bool, json_path: str | None, **options: Any
) -> None:
    """Learn a classifier that answers with a broader node when it is unsure."""
    spark = get_session()
    from llp_spark.ml.taxonomy_classifier import TaxonomyClassifier
    from llp_spark.tables.model_folder import check_can_save
    from llp_spark.tables.sources import read_source

    check_can_save(spark, model_path, overwrite, [data])
    taxonomy = pop_taxonomy(spark, options, encoding)
    estimator = TaxonomyClassifier(taxonomy=taxonomy, **as_params(options))
    number_cols = [name for name in [*(options["feature_cols"] or []), options["weight_col"]] if name]
    numbers = {name.lower() for name in number_cols}  # a feature keeps its type, even if it also names the groups
    ids = [name for name in options["group_col"] or [] if name.lower() not in numbers]
    text_cols = options["label_col"] + estimator["textCols"] + estimator["categoryCols"] + ids
    source = read_source(spark, data, where, encoding, text_cols, number_cols=number_cols)
    model = estimator.fit(source.frame).record_source(source, where)
    (model.write().overwrite() if overwrite else model.write()).save(model_path)
    record = origin("taxonomy fit", data, where, source.version) | {"model": model_path, "model_uid": model.uid}
    shape, facts = tree_summary(having_read(taxonomy, source.frame, [options["label_col"]]), model.weights.tree)
    text = f"{'Tree':<12}{shape}\n{model.summary}\n{'Saved':<12}{model_path}"
    emit(text, model.summary.to_dict() | record | facts, json_path)


@click.command("demo")
def demo() -> None:
    """Sort made-up product titles into a catalogue, and back off on the vague ones."""
    spark = get_session()
    from llp_spark.cli.taxonomy_demo_data import EXAMPLES, catalogue
    from llp_spark.ml.taxonomy import Taxonomy
    from llp_spark.ml.taxonomy_classifier import TaxonomyClassifier

    training, unseen, examples = (
        spark.createDataFrame(rows).coalesce(1)
        for rows in (catalogue(10_000, seed=0), catalogue(2000, seed=1), EXAMPLES)
    )
    click.echo("Made-up product titles in a catalogue of three levels. Many do not say exactly what they sell.\n")
    model = TaxonomyClassifier(textCols="title").fit(training)
    click.echo(f"{'Tree':<12}{tree_summary(Taxonomy(), model.weights.tree)[0]}")
    click.echo(f"{model.summary}\n\n{'Title':<28}{'Answer':<32}Probability")
    for row in model.score(examples).collect():
        click.echo(f"{row.title:<28}{row.predicted_label:<32}{row.predicted_probability:.2f}")

    names = {"likeliest_label": "the likeliest class", "predicted_label": "backing off"}
    risks = Taxonomy().calibrate(training).risk(model.score(unseen), predictionCols=list(names))
    click.echo(f"\n{'On 2,000 other titles':<28}{'Risk':<8}Exact")
    for score in risks.scores:
        click.echo(f"{names[score.prediction_col]:<28}{score.risk:<8.3f}{score.accuracy:.1%}")
    gain = risks["predicted_label"]
    click.echo(
        f"Backing off lowers the risk by {-gain.difference:.3f} "
        f"(95% interval {-gain.difference_upper:.3f} to {-gain.difference_lower:.3f})."
    )
