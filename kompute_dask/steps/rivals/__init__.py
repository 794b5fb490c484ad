"""Rivals: users' own tests and windows, which `resample` and `replicate` compare with our analyses."""
