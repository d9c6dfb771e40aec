"""The passes of a proportions model."""
