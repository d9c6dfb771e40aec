"""The steps after the likelihood's optimum, which make its probabilities hold for single rows."""
