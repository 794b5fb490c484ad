"""What `impute` and `evaluate` share: any form of Z-scores stored as one gene matrix, and fits to that."""
