"""The stage `similar`: find the genes whose Z-scores look most alike."""
