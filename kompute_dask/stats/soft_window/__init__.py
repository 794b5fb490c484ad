"""Soft windowing of any time series (Haselimashhadi et al., Bioinformatics 2020)."""
