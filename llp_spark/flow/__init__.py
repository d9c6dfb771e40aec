"""What a fit and a model do on any engine. `local` and `ml` only bring the rows, and take the results away."""
