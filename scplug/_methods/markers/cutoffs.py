"""Choosing the value from which an entry counts as detected."""

import numpy as np

from scplug._core.matrix import Matrix
from scplug._methods.markers.counting import Cutoffs, gene_totals
from scplug._methods.markers.medians import upper_medians
from scplug._methods.markers.mixtures import classes_by_bic

RULES = ("median", "adaptive_median", "mean", "naive")


def choose_cutoffs(matrix: Matrix, binarize: str | float, genes: np.ndarray | None) -> Cutoffs:
    """Apply one of `RULES` to the positive entries of the `genes` (a mask; None for all), or take a number."""
    included = matrix.subset(columns=genes)
    if not included.summary.bound:
        raise ValueError("The matrix holds only zeros, so no gene is detected. Check `layer` and `mask_var`.")
    if binarize == "adaptive_median":
        return _adaptive_medians(matrix, genes)
    if binarize == "median":
        cutoff = upper_medians(included)[0]
    elif binarize == "mean":
        sums, n_positive = gene_totals(included)
        cutoff = sums.sum() / n_positive.sum()
    else:
        cutoff = 0.0 if binarize == "naive" else binarize  # Every positive entry reaches the least of them.
    limits = np.finfo(matrix.dtype)
    return Cutoffs(matrix.dtype.type(min(max(float(cutoff), float(limits.tiny)), float(limits.max))))


def _adaptive_medians(matrix: Matrix, genes: np.ndarray | None) -> Cutoffs:
    sums, n_positive = gene_totals(matrix)
    fitted = (n_positive > 0) & (True if genes is None else genes)
    classes = np.full(len(sums), -1)
    classes[fitted] = classes_by_bic(sums[fitted])
    by_gene = upper_medians(matrix, classes)[classes]
    typical = np.median(by_gene[fitted])
    return Cutoffs(typical, np.where(fitted, by_gene, typical))  # The other genes still count towards depth.
