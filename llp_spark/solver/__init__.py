"""The few-pass optimiser, and the search for settings, that every learner uses."""
