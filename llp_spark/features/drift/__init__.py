"""What a model remembers of its features' values, and how it notices other ones."""
