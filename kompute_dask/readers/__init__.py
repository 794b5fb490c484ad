"""Read input from outside the package: tables, matrices, ontologies and the IMPC's Solr."""
