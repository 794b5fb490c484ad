"""Fit a linear mixed model with a random day effect, from sums over days."""
