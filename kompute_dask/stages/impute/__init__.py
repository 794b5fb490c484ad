"""The stage `impute`, which predicts the Z-scores that were never measured."""
