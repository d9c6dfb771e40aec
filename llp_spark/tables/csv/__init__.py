"""CSV files of any size as a DataFrame."""
