"""Impute a gene × phenotype matrix of Z-scores, in which NaN marks a cell that was not measured."""
