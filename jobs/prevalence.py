"""`llp-spark prevalence` for spark-submit, with the same options."""

import sys

from llp_spark.cli.main import console

if __name__ == "__main__":
    console(["prevalence", *sys.argv[1:]])
