"""A few numbers for each mouse from its time course."""
