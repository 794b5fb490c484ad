"""Reduce each mouse's time course to a few numbers that can be tested."""
