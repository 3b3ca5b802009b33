"""False-discovery rates from decoys: copies of the targets that have lost their link to the regulators."""

import numpy as np


def decoy(values: np.ndarray, timeline: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle a gene's steady states, and reverse and rotate its values along the `timeline`.

    A shuffled series would be rougher than any real one, and so correlate less with regulators by chance.
    """
    steady = np.ones(len(values), bool)
    steady[timeline] = False
    moved = np.empty_like(values)
    moved[steady] = rng.permutation(values[steady])
    moved[timeline] = np.roll(values[timeline][::-1], rng.integers(len(timeline) + 1))
    return moved


def false_discovery_rates(real: np.ndarray, decoys: np.ndarray, n_permutations: int) -> np.ndarray:
    """Estimate, for each of the descending `real` importances, the lowest FDR of a cut-off that keeps it."""
    n_real = np.searchsorted(-real, -real, "right")
    n_decoys = len(decoys) - np.searchsorted(np.sort(decoys), real)
    # Counting one decoy more keeps the estimate from reaching 0 whenever a real edge comes first by chance.
    rates = np.minimum((1 + n_decoys) / (n_permutations * n_real), 1)
    return np.minimum.accumulate(rates[::-1])[::-1]
