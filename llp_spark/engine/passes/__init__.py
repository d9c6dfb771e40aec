"""The ways to touch big data: a reducing pass, a grouping pass and a scoring pass."""
