"""How far a group of cells stands apart from the outsiders that resemble it most."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scplug._methods.rare.space import unit_rows

SIGNATURE_GENES = 20
MIN_RIVALS = 20
VARIANCE_FLOOR = 1e-4  # keeps the separation finite in data without noise


class Cells(NamedTuple):
    """Two views of the same cells."""

    directions: np.ndarray  # unit vectors among the principal components
    excess: sparse.csr_array  # expression above each gene's baseline, which is blind to what common cells share


class Axis(NamedTuple):
    """A linear measure of cells, scaled to be 0 at a group's nearest rivals and 1 at its members."""

    weights: np.ndarray
    offset: float
    separation: float  # the distance between the two, in standard deviations
    rivals: np.ndarray


def measure(cells: Cells, members: np.ndarray) -> tuple[Axis, Axis]:
    """Contrast `members` with their rivals, in their whole profile and in their signature genes.

    Each member is placed on an axis fitted to the other members, so a group cannot vouch for itself by chance.
    """
    inside = cells.directions[members]
    total = inside.sum(axis=0)
    held_out = (unit_rows(total - inside) * inside).sum(axis=1)
    profile = _axis(cells.directions, unit_rows(total), members, held_out)
    weights, held_out = signature(cells.excess[members].toarray(), cells.excess[profile.rivals].mean(axis=0))
    return profile, _axis(cells.excess, weights, members, held_out)


def signature(inside: np.ndarray, outside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weigh genes by mean excess × detection rate `inside`, less the mean excess `outside`, and keep the best.

    Return the weights, and each member's value under the weights that the other members give to those genes.
    """
    totals, detected = inside.sum(axis=0), np.count_nonzero(inside, axis=0)
    gains = np.maximum(totals * detected / len(inside) ** 2 - outside, 0)
    genes = _highest(gains, SIGNATURE_GENES)
    weights = np.zeros(len(gains), np.float32)
    weights[genes] = unit_rows(gains[genes])

    inside = inside[:, genes]
    others = (totals[genes] - inside) * (detected[genes] - (inside > 0)) / (len(inside) - 1) ** 2
    return weights, (unit_rows(np.maximum(others - outside[genes], 0)) * inside).sum(axis=1)


def _axis(view: np.ndarray | sparse.csr_array, weights: np.ndarray, members: np.ndarray, inside: np.ndarray) -> Axis:
    values = view @ weights
    values[members] = -np.inf
    rivals = _highest(values, min(max(2 * len(members), MIN_RIVALS), len(values) - len(members)))
    nearest = values[rivals[: len(members)]]
    spread = np.sqrt(inside.var() + values[rivals].var() + VARIANCE_FLOOR)
    floor = np.median(nearest)
    span = max(np.median(inside) - floor, spread)
    separation = max((inside.mean() - nearest.mean()) / spread, 0)
    return Axis(weights / np.float32(span), float(floor / span), float(separation), rivals)


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    """Find the positions of the highest values, from the highest. Ties go to the first."""
    cutoff = np.partition(values, -min(count, len(values)))[-min(count, len(values))]
    reaching = np.flatnonzero(values >= cutoff)
    return reaching[np.argsort(-values[reaching], kind="stable")[:count]]
