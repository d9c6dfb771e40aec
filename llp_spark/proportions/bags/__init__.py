"""What is known of each bag, and what both methods do with it."""
