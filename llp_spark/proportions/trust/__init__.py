"""The checks that need no labels, and the verdict that follows from them."""
