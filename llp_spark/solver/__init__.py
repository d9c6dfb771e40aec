"""The few-pass optimiser that every learner uses."""
