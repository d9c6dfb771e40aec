"""The saved format, and the files that hold it."""
