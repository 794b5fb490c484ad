"""Reproduce the IMPC's standard and soft-windowed mixed-model analyses."""
