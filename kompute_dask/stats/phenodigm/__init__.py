"""PhenoDigm: how much of a disease's phenotypes a mouse shows (Smedley et al., Database, 2013)."""
