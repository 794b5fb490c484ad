"""Make null lines by relabelling controls as mutants (Haselimashhadi et al., Bioinformatics 2020)."""
