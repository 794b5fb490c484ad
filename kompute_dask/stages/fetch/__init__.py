"""The stage `fetch`, which downloads observations from the IMPC's Solr, or the files for `diseases`."""
