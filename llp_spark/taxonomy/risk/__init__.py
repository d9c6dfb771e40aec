"""The calibrated risk of classifiers: exactly, or by the paper's estimators."""
