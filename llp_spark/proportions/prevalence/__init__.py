"""The class shares of new rows: of batches, of subgroups, and within known totals."""
