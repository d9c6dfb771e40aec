"""A job's result as a Delta, Parquet or CSV table."""
