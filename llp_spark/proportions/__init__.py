"""Row labels from bag proportions (Quadrianto et al. 2009)."""
