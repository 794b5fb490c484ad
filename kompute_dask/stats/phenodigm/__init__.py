"""Score how much of a disease a mouse shows, by PhenoDigm (Smedley et al., Database, 2013)."""
