"""Read observations, long or wide, from the IMPC or a lab, into one standard table."""
