"""`BagStatistics`: aggregate each period once, and fit from the sums."""
