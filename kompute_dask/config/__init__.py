"""Settings, declared once for the command line, job files and the Python API."""
