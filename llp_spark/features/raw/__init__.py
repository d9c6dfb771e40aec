"""Users' columns as numpy sees them, read from Arrow batches, and their hashes."""
