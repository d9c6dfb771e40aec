"""Tables of the bags' totals, in the forms that agencies and platforms publish."""
