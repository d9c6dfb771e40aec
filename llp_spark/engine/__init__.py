"""The two ways to touch big data: a reducing pass and a scoring pass."""
