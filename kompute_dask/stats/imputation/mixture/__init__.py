"""Fit mixtures of multivariate t distributions to rows with missing values."""
