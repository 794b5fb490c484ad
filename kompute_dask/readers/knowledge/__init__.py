"""Read the files of `--knowledge`: ontologies, diseases, orthologues and term similarities."""
