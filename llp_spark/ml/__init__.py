"""Thin pyspark.ml wrappers: estimators, models and evaluators."""
