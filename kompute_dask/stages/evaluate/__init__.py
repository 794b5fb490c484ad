"""The stage `evaluate`, which measures the accuracy of each imputation method."""
