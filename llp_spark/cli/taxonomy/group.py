"""`llp-spark taxonomy`: the group of its subcommands."""

import click

from llp_spark.cli.taxonomy.calibrate import costs, risk, weights
from llp_spark.cli.taxonomy.demo import demo
from llp_spark.cli.taxonomy.fit import fit


@click.group("taxonomy", commands=[demo, fit, weights, costs, risk])
def command() -> None:
    """Calibrate a taxonomy to a corpus: weights, costs, risk, and classifiers that back off."""
