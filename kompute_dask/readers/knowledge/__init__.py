"""Ontologies, diseases, orthologues and term similarities, as their authors publish them."""
