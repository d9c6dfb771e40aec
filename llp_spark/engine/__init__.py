"""Every pass, join and aggregation over a DataFrame."""
