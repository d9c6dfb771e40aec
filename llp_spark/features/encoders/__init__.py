"""Raw columns to a scaled dense matrix and a sparse one."""
