"""Bags' sums that are stored period by period, and the fit from them."""
