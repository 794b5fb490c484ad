"""Simulate a release with known effects, one procedure of one centre at a time."""
