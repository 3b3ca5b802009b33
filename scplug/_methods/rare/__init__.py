"""Rare cells: small, well-separated populations, and the published random-partition score."""
