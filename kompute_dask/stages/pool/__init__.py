"""The stage `pool`: combine each gene's lines over colonies and centres."""
