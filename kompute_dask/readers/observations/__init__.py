"""Observations in any layout, turned into one standard table."""
