"""A synthetic release with known truth, generated one procedure of one centre at a time."""
