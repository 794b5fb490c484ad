"""The IMPC's standard and soft-windowed analyses."""
