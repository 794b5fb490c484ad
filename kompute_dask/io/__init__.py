"""Readers, table schemas and the output store."""
