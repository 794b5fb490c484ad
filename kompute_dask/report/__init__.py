"""Looking at a finished run: plots, the HTML report, and one gene in the terminal."""
