"""Trees, weights, costs, risk and back-off (Dekel 2009)."""
