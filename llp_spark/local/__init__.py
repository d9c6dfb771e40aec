"""`llp_spark.fit` and `llp_spark.load`: the same flow as on Spark, for a table in this process's memory."""
