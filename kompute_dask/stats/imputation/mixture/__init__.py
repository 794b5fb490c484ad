"""Mixtures of multivariate t distributions for incomplete rows."""
