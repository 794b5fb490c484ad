"""Mixed models with a random day effect: one solver, and the three analyses made with it."""
