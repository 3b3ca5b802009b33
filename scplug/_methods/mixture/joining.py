"""Joining components into clusters wherever nothing separates them."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from scplug._core.threads import thread_map
from scplug._methods.mixture import model
from scplug._methods.mixture.chain import Draw, without_gaps

MIN_NEIGHBOURS, MAX_NEIGHBOURS = 5, 14  # With fewer, the graph of one blob falls apart by chance.
N_VOTERS = 10  # nearest neighbours that may overrule a cell's cluster
CELLS_PER_QUERY = 500

# Two groups stay apart if the density between them falls below MAX_SADDLE of its peaks, and this ratio times the share
# of neighbour links that cross is below MAX_LEAK. The first keeps one blob whole in few dimensions, where few links
# cross any cut; the second does so in many, where some direction shows a shallow dip.
MAX_SADDLE = 0.95
MAX_LEAK = 0.1
# Dividing a component goes against the model's evidence, so it takes few crossing links and a more certain dip.
MAX_CROSSING = 0.1
ERRORS_TO_KEEP, ERRORS_TO_DIVIDE = 1.5, 3

# The density is estimated at STEPS + 1 points from one group's median to the other's, a fifth of the way to each side.
STEPS, REACH = 40, 8
WINDOW = 1 - np.linspace(-1, 1, 2 * REACH + 1) ** 2


def nearest_neighbours(points: np.ndarray, n_jobs: int) -> np.ndarray:
    """List each cell's nearest others, nearest first. Small data sets have small groups, and so get fewer."""
    n_neighbours = min(int(np.clip(np.sqrt(len(points)), MIN_NEIGHBOURS, MAX_NEIGHBOURS)), len(points) - 1)
    tree, ranks = KDTree(points, leafsize=32), range(2, n_neighbours + 2)
    parts = np.array_split(points, -(-len(points) // CELLS_PER_QUERY))
    found = thread_map(lambda part: tree.query(part, ranks)[1], parts, n_jobs=n_jobs, description="Finding neighbours")
    return np.concatenate(list(found))


def contingency(first: np.ndarray, second: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
    """Count the pairs of two arrays of labels, which broadcast."""
    n_rows, n_columns = shape or (first.max() + 1, second.max() + 1)
    return np.bincount((first * n_columns + second).ravel(), minlength=n_rows * n_columns).reshape(n_rows, n_columns)


def intersect(components: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut components along the borders of clusters. Return the cells' new labels, and each label's cluster."""
    n_components = components.max() + 1
    pieces, labels = np.unique(clusters * n_components + components, return_inverse=True)
    return labels, pieces // n_components


def bisect(points: np.ndarray) -> np.ndarray:
    """Mark one side of the best two-means cut along the first principal axis."""
    centred = points - points.mean(axis=0)
    positions = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    order, below = np.argsort(positions), np.arange(1, len(points))
    between = positions[order].cumsum()[:-1] ** 2 / (below * below[::-1])
    return np.isin(np.arange(len(points)), order[between.argmax() + 1 :])


def saddle_ratio(positions: np.ndarray, in_second: np.ndarray, weights: np.ndarray, n_errors: float) -> float:
    """Compare the lowest density between two groups on a line with the lower of the peaks on either side.

    The low count is raised by `n_errors` standard errors, so that a gap among a handful of cells means little.
    """
    start, stop = np.median(positions[~in_second]), np.median(positions[in_second])
    if stop <= start:
        return np.inf
    bins = np.rint((positions - start) / (stop - start) * STEPS) + REACH
    inside = (bins >= 0) & (bins <= STEPS + 2 * REACH)
    counts = np.bincount(bins[inside].astype(int), weights[inside], STEPS + 2 * REACH + 1)
    density = np.convolve(counts, WINDOW, "valid")
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    with np.errstate(divide="ignore"):
        return np.min((np.sqrt(density) + n_errors / 2) ** 2 / peaks)


@dataclass(frozen=True)
class Joiner:
    """The fitted cells, with what is needed to join the components of any draw."""

    cells: np.ndarray  # homogeneous
    weights: np.ndarray  # below 1 for cells of a kind that the sample over-represents
    neighbours: np.ndarray
    prior: model.Prior
    resolution: float

    def regroup(self, draw: Draw) -> tuple[Draw, np.ndarray]:
        """Divide and join a draw's components. Return those that result, and the cluster of each."""
        pieces = self.divide(draw)
        clusters = self.join(Draw(pieces, draw.scale))[pieces]
        labels, owners = intersect(draw.labels, clusters)  # Pieces that were joined again are one component.
        return Draw(labels, draw.scale), owners

    def divide(self, draw: Draw) -> np.ndarray:
        """Halve components as long as a clear gap runs through them.

        A full covariance matrix is so costly that the posterior stretches one Gaussian over two small or close types.
        """
        labels = draw.labels.copy()
        n_links = self.neighbours.shape[1]
        degrees = n_links + np.bincount(self.neighbours.ravel(), minlength=len(labels))
        pending = list(range(labels.max() + 1))
        while pending:
            members = np.flatnonzero(labels == (label := pending.pop()))
            if len(members) <= 2 * n_links:
                continue
            upper = bisect(self.cells[members, 1:])
            sides = np.full(len(labels), 2)  # 2 is outside the component
            sides[members] = upper
            links = contingency(sides[members, None], sides[self.neighbours[members]], (2, 3))
            crossing = (links[0, 1] + links[1, 0]) / np.bincount(upper, degrees[members]).min()
            if crossing < MAX_CROSSING and self._separated(members, upper, crossing, draw.scale, ERRORS_TO_DIVIDE):
                pending += [label, labels.max() + 1]
                labels[members[upper]] = pending[-1]
        return labels

    def join(self, draw: Draw) -> np.ndarray:
        """Find each component's cluster: join the best-linked pair that is not separated, until none is left."""
        owners = np.arange(draw.labels.max() + 1)
        links = contingency(draw.labels[:, None], draw.labels[self.neighbours], (len(owners), len(owners)))
        links = links + links.T
        volumes, untested = links.sum(axis=1), ~np.eye(len(links), dtype=bool)
        while (candidates := links * untested).any():
            # Links are ranked by their share of the smaller group's, times their excess over chance.
            crossing = candidates / np.minimum.outer(volumes, volumes)
            first, second = divmod(np.argmax(crossing * candidates / np.outer(volumes, volumes)), len(links))
            untested[first, second] = untested[second, first] = False
            groups = owners[draw.labels]
            members = np.flatnonzero((groups == first) | (groups == second))
            in_second = groups[members] == second
            if not self._separated(members, in_second, crossing[first, second], draw.scale, ERRORS_TO_KEEP):
                for totals in (volumes, links, links.T):
                    totals[first] += totals[second]
                links[second] = links[:, second] = 0
                owners[owners == second] = first
                untested[first] = untested[:, first] = np.arange(len(links)) != first
        return without_gaps(owners)

    def _separated(
        self, members: np.ndarray, in_second: np.ndarray, crossing: float, scale: np.ndarray, n_errors: float
    ) -> bool:
        """Test two groups along Fisher's discriminant, given the share of the smaller one's links that cross."""
        cells = self.cells[members]
        means, covariances = model.means_and_covariances(model.scatter_matrices(cells, in_second), scale, self.prior)
        direction = np.linalg.solve(covariances.sum(axis=0), means[1] - means[0])
        # Over-represented cells tell more than their weights say, though less than their number.
        weights = self.weights[members]
        weights = weights / np.sqrt(min(weights[in_second].mean(), weights[~in_second].mean()))
        saddle = saddle_ratio(cells[:, 1:] @ direction, in_second, weights, n_errors)
        return saddle * max(1 / MAX_SADDLE, crossing / MAX_LEAK) < self.resolution

    def smooth(self, clusters: np.ndarray) -> np.ndarray:
        """Give each cell the commonest cluster around it. Broad components collect the outliers of several types."""
        cells = np.arange(len(clusters))
        votes = 2 * contingency(cells[:, None], clusters[np.c_[cells, self.neighbours[:, :N_VOTERS]]])
        votes[cells, clusters] += 1  # breaks ties
        return votes.argmax(axis=1)
