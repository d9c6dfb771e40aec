"""Columns to numbers, and kernel feature maps."""
