"""Lines with no real effect, made from controls (Haselimashhadi et al., Bioinformatics 2020)."""
