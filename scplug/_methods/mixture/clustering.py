"""From points to clusters: choose the cells to fit, sample, join, extend to all cells, and vote."""

from dataclasses import dataclass, replace

import numpy as np

from scplug._core.seeds import derive_seed, generator
from scplug._core.threads import thread_map
from scplug._methods.mixture import consensus, model, moves
from scplug._methods.mixture.chain import Draw, Settings, Traces, run_chains
from scplug._methods.mixture.coordinates import distinct_rows, standardise
from scplug._methods.mixture.joining import Joiner, intersect, nearest_neighbours

KEPT_AFTER = (0.75, 1.0)  # shares of a chain's sweeps after which a draw is kept
MISFIT_SHARE = 0.1  # of a sample's size, added to it from the cells that a pilot run explains worst
PILOT_SWEEPS = 8
CELLS_PER_BLOCK = 10_000
MAX_FITTED_CELLS = 200_000  # The search for neighbours takes up to the square of their number.


@dataclass(frozen=True)
class Mixture:
    """Clusters, numbered by size, and the components that they consist of, numbered by cluster and then by size."""

    clusters: np.ndarray
    components: np.ndarray
    agreement: np.ndarray
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)
    traces: Traces
    chain_agreement: float
    n_fitted: int
    degrees_of_freedom: float


def default_sample_size(n_cells: int) -> int:
    """Choose how many cells to fit. Larger data sets hold more types, but far from proportionally more."""
    return max(4_000, int(20 * np.sqrt(n_cells)))


def fit_mixture(
    points: np.ndarray, settings: Settings, *, resolution: float | None, max_cells: int, seed: int, n_jobs: int
) -> Mixture:
    """Cluster `points`, of which at least two differ. With a `resolution` of None, each component is a cluster."""
    firsts, twins = distinct_rows(points)
    standard, frame = standardise(points[firsts])
    fitted, weights = choose_cells(standard, settings, max_cells, seed=seed, n_jobs=n_jobs)
    kept_sweeps = np.ceil(np.multiply(KEPT_AFTER, settings.n_sweeps)) - 1
    prior, by_chain, traces = run_chains(standard[fitted], settings, kept_sweeps, seed=seed, n_jobs=n_jobs)
    draws = [draw for chain in by_chain for draw in chain]
    predictor = Predictor(standard, fitted, prior, n_jobs)

    if resolution is None:
        owners, clusterings = [np.arange(draw.labels.max() + 1) for draw in draws], [draw.labels for draw in draws]
    else:
        joiner = Joiner(predictor.cells, weights, nearest_neighbours(standard[fitted], n_jobs), prior, resolution)
        regrouped = list(thread_map(joiner.regroup, draws, n_jobs=n_jobs, description="Joining components"))
        draws, owners = [draw for draw, _ in regrouped], [owner for _, owner in regrouped]
        clusterings = [joiner.smooth(owner[draw.labels]) for owner, draw in zip(owners, draws, strict=True)]
    best, per_chain = consensus.medoid(clusterings), len(by_chain[0])
    extended = [predictor.extend(*pair) for pair in zip(draws, clusterings, strict=True)]
    clusters, agreement = consensus.vote(extended, extended[best])
    components = predictor.nest(draws[best], owners[best], clusters)

    clusters, components = _numbered(clusters[twins], components[twins])
    scatters = model.scatter_matrices(model.homogeneous(standard), components[firsts])
    means, covariances = model.means_and_covariances(scatters, draws[best].scale, prior)
    return Mixture(
        clusters=clusters,
        components=components,
        agreement=agreement[twins],
        weights=np.bincount(components) / len(components),
        means=frame.origin + means @ frame.axes,
        covariances=frame.axes.T @ covariances @ frame.axes,
        traces=traces,
        chain_agreement=consensus.mean_rand_index(clusterings[per_chain - 1 :: per_chain]),
        n_fitted=len(fitted),
        degrees_of_freedom=float(prior.degrees_of_freedom),
    )


def choose_cells(
    points: np.ndarray, settings: Settings, max_cells: int, *, seed: int, n_jobs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Take all cells, or a uniform sample and the cells that it explains worst, weighted to undo that preference."""
    if len(points) <= max_cells:
        return np.arange(len(points)), np.ones(len(points))
    n_misfits = int(MISFIT_SHARE * max_cells)
    uniform = np.sort(generator(seed, "sample").choice(len(points), max_cells - n_misfits, replace=False))
    pilot, last = replace(settings, n_sweeps=PILOT_SWEEPS, n_chains=1), np.array([PILOT_SWEEPS - 1])
    prior, [[draw]], _ = run_chains(points[uniform], pilot, last, seed=derive_seed(seed, "pilot"), n_jobs=1)
    _, fits = Predictor(points, uniform, prior, n_jobs).predict(draw, np.arange(len(points)))
    misfits = np.argpartition(fits, n_misfits)[:n_misfits]
    fitted = np.union1d(uniform, misfits)
    return fitted, np.where(np.isin(fitted, misfits), len(uniform) / len(points), 1)


class Predictor:
    """Assigns any of the `points` to components that were drawn for the `fitted` ones."""

    def __init__(self, points: np.ndarray, fitted: np.ndarray, prior: model.Prior, n_jobs: int) -> None:
        self.points, self.fitted, self.prior, self.n_jobs = points, fitted, prior, n_jobs
        self.cells = model.homogeneous(points[fitted])
        self.others = np.delete(np.arange(len(points)), fitted)

    def predict(self, draw: Draw, rows: np.ndarray, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Find the most probable component of these `rows`, `among` some or all, and the log of its weight."""
        scatters = model.scatter_matrices(self.cells, draw.labels)
        among = np.arange(len(scatters)) if among is None else among
        components = moves.make_components(scatters[among], draw.scale, 1.0, self.prior)

        def assign(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return moves.best_components(model.homogeneous(self.points[part]), components, len(among))

        parts = np.array_split(rows, len(rows) // CELLS_PER_BLOCK + 1)
        labels, fits = zip(*thread_map(assign, parts, n_jobs=self.n_jobs, description="Assigning cells"), strict=True)
        return among[np.concatenate(labels)], np.concatenate(fits)

    def extend(self, draw: Draw, clusters: np.ndarray) -> np.ndarray:
        """Extend the fitted cells' `clusters` to all points, through the pieces into which they cut the components."""
        labels, owners = intersect(draw.labels, clusters)
        extended = np.empty(len(self.points), np.int16)
        extended[self.fitted] = clusters
        extended[self.others] = owners[self.predict(Draw(labels, draw.scale), self.others)[0]]
        return extended

    def nest(self, draw: Draw, owners: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """Give every point a component of its own cluster: the one drawn for it, or else the most probable."""
        components = np.full(len(self.points), -1)
        components[self.fitted] = np.where(owners[draw.labels] == clusters[self.fitted], draw.labels, -1)
        for cluster in np.unique(clusters[components < 0]):
            rows = np.flatnonzero((components < 0) & (clusters == cluster))
            components[rows] = self.predict(draw, rows, np.flatnonzero(owners == cluster))[0]
        return components


def _numbered(clusters: np.ndarray, components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    clusters = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
    sizes = np.bincount(components)
    owners = np.full(len(sizes), len(sizes))  # Components without cells come last.
    owners[components] = clusters
    return clusters, np.argsort(np.lexsort((-sizes, owners)))[components]
