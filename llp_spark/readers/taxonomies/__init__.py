"""Taxonomies as they are published. Each module offers readings of a source, and `readings.choose` picks or asks."""
