"""The first step of `impute` and `evaluate`: any form of Z-scores, checked and stored as one gene matrix."""
