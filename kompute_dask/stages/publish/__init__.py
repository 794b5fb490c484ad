"""The stage `publish`: write a run as the IMPC's release files."""
