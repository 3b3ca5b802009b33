"""Joining components into clusters wherever nothing separates them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from scplug._core.threads import thread_map
from scplug._methods.mixture import model
from scplug._methods.mixture.chain import Draw, without_gaps

N_NEIGHBOURS = 14
N_VOTERS = 10  # nearest neighbours that may overrule a cell's cluster
CELLS_PER_QUERY = 500

# Two groups stay apart if the density between them falls below MAX_SADDLE of its peaks, and this ratio times the share
# of neighbour links that cross is below MAX_LEAK. The first keeps one blob whole in few dimensions, where few links
# cross any cut; the second does so in many, where some direction shows a shallow dip.
MAX_SADDLE = 0.85
MAX_LEAK = 0.08

# The density is estimated at STEPS + 1 points from one group's median to the other's, a fifth of the way to each side.
STEPS, REACH = 40, 8
WINDOW = 1 - np.linspace(-1, 1, 2 * REACH + 1) ** 2


def nearest_neighbours(points: np.ndarray, n_jobs: int) -> np.ndarray:
    """List each cell's nearest others, nearest first. Small data sets have small groups, and so get fewer."""
    tree, ranks = KDTree(points, leafsize=32), range(2, min(N_NEIGHBOURS, int(np.sqrt(len(points)))) + 2)
    parts = np.array_split(points, -(-len(points) // CELLS_PER_QUERY))
    found = thread_map(lambda part: tree.query(part, ranks)[1], parts, n_jobs=n_jobs, description="Finding neighbours")
    return np.concatenate(list(found))


def contingency(first: np.ndarray, second: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
    """Count the pairs of two arrays of labels, which broadcast."""
    n_rows, n_columns = shape or (first.max() + 1, second.max() + 1)
    return np.bincount((first * n_columns + second).ravel(), minlength=n_rows * n_columns).reshape(n_rows, n_columns)


def saddle_ratio(positions: np.ndarray, in_second: np.ndarray, weights: np.ndarray) -> float:
    """Compare the lowest density between two groups on a line with the lower of the peaks on either side.

    The low count is raised by its standard error, so that a gap among a handful of cells means little.
    """
    start, stop = np.median(positions[~in_second]), np.median(positions[in_second])
    if stop <= start:
        return np.inf
    bins = np.rint((positions - start) / (stop - start) * STEPS) + REACH
    inside = (bins >= 0) & (bins <= STEPS + 2 * REACH)
    density = np.convolve(
        np.bincount(bins[inside].astype(int), weights[inside], STEPS + 2 * REACH + 1), WINDOW, "valid"
    )
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    with np.errstate(divide="ignore"):
        return np.min((np.sqrt(density) + 0.5) ** 2 / peaks)


@dataclass(frozen=True)
class Joiner:
    """The fitted cells, with what is needed to join the components of any draw."""

    cells: np.ndarray  # homogeneous
    weights: np.ndarray  # below 1 for cells of a kind that the sample over-represents
    neighbours: np.ndarray
    prior: model.Prior
    resolution: float

    def join(self, draw: Draw) -> np.ndarray:
        """Find each component's cluster: join the best-linked pair that is not separated, until none is left."""
        scatters = model.scatter_matrices(self.cells, draw.labels)
        links = contingency(draw.labels[:, None], draw.labels[self.neighbours], (len(scatters), len(scatters)))
        links = links + links.T
        volumes, owners, untested = links.sum(axis=1), np.arange(len(links)), ~np.eye(len(links), dtype=bool)
        while (candidates := links * untested).any():
            crossing = candidates / np.minimum.outer(volumes, volumes)
            first, second = divmod(np.argmax(crossing * candidates / np.outer(volumes, volumes)), len(links))
            untested[first, second] = untested[second, first] = False
            groups = owners[draw.labels]
            saddle = self._saddle(scatters[[first, second]], draw.scale, groups == first, groups == second)
            if saddle * max(1 / MAX_SADDLE, crossing[first, second] / MAX_LEAK) >= self.resolution:
                for totals in (scatters, volumes, links, links.T):
                    totals[first] += totals[second]
                links[second] = links[:, second] = 0
                owners[owners == second] = first
                untested[first] = untested[:, first] = np.arange(len(links)) != first
        return without_gaps(owners)

    def _saddle(self, scatters: np.ndarray, scale: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
        """Measure the saddle along Fisher's discriminant of two groups, given as masks."""
        means, covariances = model.means_and_covariances(scatters, scale, self.prior)
        direction = np.linalg.solve(covariances.sum(axis=0), means[1] - means[0])
        members = np.flatnonzero(first | second)
        return saddle_ratio(self.cells[members, 1:] @ direction, second[members], self.weights[members])

    def smooth(self, clusters: np.ndarray) -> np.ndarray:
        """Give each cell the commonest cluster around it. Broad components collect the outliers of several types."""
        cells = np.arange(len(clusters))
        votes = 2 * contingency(cells[:, None], clusters[np.c_[cells, self.neighbours[:, :N_VOTERS]]])
        votes[cells, clusters] += 1  # breaks ties
        return votes.argmax(axis=1)
