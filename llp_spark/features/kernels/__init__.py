"""Kernels, as explicit features of the scaled dense columns."""
