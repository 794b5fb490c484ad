"""The correlation of phenotypes among control mice, freed of differences between centres."""
