"""Marker genes by the specificity score of genesorteR (Ibrahim and Kramann)."""
