"""Big data as a learner sees it: sums over batches, a survey of the rows, and a sample."""
