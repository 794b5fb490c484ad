"""Estimate the correlation of phenotypes among control mice, corrected for the centres' effects."""
