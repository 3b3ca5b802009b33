"""How specific genes and groups are, and the small set of genes that mark any group. Tables are groups × genes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import entr

from scplug._methods.markers.mixtures import lower_component

DEFAULT_QUANTILE = 0.99


@dataclass(frozen=True)
class Specificity:
    """Scores scaled from 0 to 1 within each group, for the genes that some cell detects."""

    scaled: np.ndarray  # u; 0 for the other genes
    kept: np.ndarray  # mask of those genes

    @classmethod
    def of(cls, scores: np.ndarray, kept: np.ndarray) -> Self:
        """Scale the `scores`. A group whose scores are all equal gets zeros."""
        low = scores.min(axis=1, keepdims=True, where=kept, initial=1)
        span = scores.max(axis=1, keepdims=True) - low
        return cls(np.where(kept, (scores - low) / np.where(span > 0, span, 1), 0), kept)

    @property
    def peak(self) -> np.ndarray:
        """M, each gene's highest scaled score."""
        return self.scaled.max(axis=0)

    @property
    def gene_entropy(self) -> np.ndarray:
        """H, which is low for a gene that scores in one group only."""
        return entr(self.scaled).sum(axis=0)

    @property
    def group_entropy(self) -> np.ndarray:
        """The same sum over a group's genes."""
        return entr(self.scaled).sum(axis=1)

    @property
    def auc(self) -> np.ndarray:
        """One minus twice the area under each group's sorted scores: near 1 when few genes stand out."""
        return 1 - 2 * self.scaled.sum(axis=1) / self.kept.sum()

    def markers(self, quantile: float) -> np.ndarray:
        """Of the genes whose peak is above its `quantile`, mark those in the component of lower entropy."""
        peak = self.peak
        threshold = np.quantile(peak[self.kept], quantile)
        candidates = self.kept & (peak > threshold if peak.max() > threshold else peak >= threshold)
        candidates[candidates] = lower_component(self.gene_entropy[candidates])
        return candidates
