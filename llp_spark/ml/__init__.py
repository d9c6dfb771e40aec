"""pyspark.ml estimators, models and evaluators, and their saving."""
