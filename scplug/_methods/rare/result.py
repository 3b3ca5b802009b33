"""What both methods return."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RareCells:
    """Rare populations, from the highest score."""

    codes: np.ndarray  # one per cell, -1 for a common cell
    cell_scores: np.ndarray
    scores: np.ndarray  # one per population
    cutoff: float  # what a population's score, or in the partition method a cell's, had to reach
