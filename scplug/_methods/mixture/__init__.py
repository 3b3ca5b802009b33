"""Clustering with a Dirichlet-process mixture of Gaussians."""
