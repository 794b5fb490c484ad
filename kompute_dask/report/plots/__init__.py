"""Draw Matplotlib figures. None uses pyplot, so they need no screen."""
