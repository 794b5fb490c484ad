"""Imputation of a gene × phenotype matrix of Z-scores, in which NaN marks a cell not measured."""
