"""The passes of the taxonomy jobs."""
