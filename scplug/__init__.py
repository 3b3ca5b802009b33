"""Marker genes, rare cells, clustering, regulatory networks and over-sampling for scanpy."""

from scplug import datasets, get, metrics, pl, pp, tl
from scplug._core.version import __version__

__all__ = ["__version__", "datasets", "get", "metrics", "pl", "pp", "tl"]
