"""Big tables in and out, through Spark."""
