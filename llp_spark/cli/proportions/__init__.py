"""The commands that learn from totals, and those that apply a saved model."""
