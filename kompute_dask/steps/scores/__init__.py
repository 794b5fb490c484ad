"""Read Z-scores of any form into one gene matrix, and fit imputers to it, for `impute` and `evaluate`."""
