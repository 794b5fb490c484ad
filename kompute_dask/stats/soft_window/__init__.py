"""Apply soft windowing to any time series (Haselimashhadi et al., Bioinformatics 2020)."""
