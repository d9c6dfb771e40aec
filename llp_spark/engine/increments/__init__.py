"""The passes that write statistics, and their table."""
