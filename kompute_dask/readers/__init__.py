"""Other people's files and services."""
