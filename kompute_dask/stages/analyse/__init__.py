"""The stage `analyse`: test every line against its controls."""
