"""A classifier for rows that are labelled with the nodes of a taxonomy."""
