"""The bag likelihood. It needs a row's label to depend on its features, and not on its bag."""
