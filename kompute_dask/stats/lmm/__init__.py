"""The solver: a linear mixed model with a random day effect, fitted from sums over days."""
