"""One folder for each stage, and the registry that lists them."""
