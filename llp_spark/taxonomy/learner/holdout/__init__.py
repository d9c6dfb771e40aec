"""Which rows of the sample are held out together: equal rows, near copies and groups."""
