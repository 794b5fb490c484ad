"""The Python interface: a function for each stage, and `FinishedRun` to read what they wrote."""
