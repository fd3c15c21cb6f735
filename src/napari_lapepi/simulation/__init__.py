"""Light fields with known truth, for training, tests and sample data."""
