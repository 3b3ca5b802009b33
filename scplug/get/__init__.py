"""Results as labelled tables."""

from scplug.get._grn import edges, network
from scplug.get._rare_cells import rare_populations
from scplug.get._sort_genes import group_specificity, markers, spec_scores

__all__ = ["edges", "group_specificity", "markers", "network", "rare_populations", "spec_scores"]
