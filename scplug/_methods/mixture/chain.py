"""Markov chains over partitions of the cells: their start, their sweeps, and what they record."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from scplug._core.seeds import generator, stream
from scplug._core.threads import progress, thread_map
from scplug._methods.mixture import model, moves
from scplug._methods.mixture.coordinates import GRID

N_STARTING_GROUPS = 20  # Splits add components readily; merges are slow to undo a start with too many.
GROUPS_PER_AXIS = 3  # More would be so thin in one or two dimensions that the prior favoured slivers.
N_PROPOSALS = 10  # splits or merges per sweep
PRECISION = 1e-11  # A narrower component, relative to the sum of squares, would be lost to rounding in its moments.
CELLS_PER_CALL = 10_000  # keeps a kernel call short enough for Ctrl-C
# The first sweeps run under a prior that holds all covariances close to one another. Without them, the pieces into
# which k-means cuts a single Gaussian each fit their own shape, and no merge of just two of them is accepted.
WARM_UP_SHARE = 0.2
WARM_UP_STIFFNESS = 6


@dataclass(frozen=True)
class Settings:
    """How to sample. Degrees of freedom of None are 2d + 1, and an α of None is sampled."""

    n_sweeps: int
    n_chains: int
    mean_precision: float
    degrees_of_freedom: float | None
    alpha: float | None


class Draw(NamedTuple):
    """One state of a chain."""

    labels: np.ndarray
    scale: np.ndarray  # ψ


class Traces(NamedTuple):
    """Arrays of chains × sweeps."""

    n_components: np.ndarray
    alpha: np.ndarray
    log_posterior: np.ndarray


class Chain:
    """The labels of homogeneous `cells`, ψ and α, with the random streams that move them."""

    def __init__(self, cells: np.ndarray, labels: np.ndarray, prior: model.Prior, seed: int, index: int) -> None:
        self.cells, self.labels = cells, labels
        self.rng, self.state = generator(seed, "chain", index), stream(seed, "moves", index)
        self.alpha = prior.alpha or 1.0
        self.adopt(prior)

    def adopt(self, prior: model.Prior) -> None:
        """Continue under `prior`, from its expected ψ."""
        self.prior, self.scale = prior, prior.expected_scale
        scatters = model.scatter_matrices(self.cells, self.labels)
        self.components = moves.make_components(scatters, self.scale, self.alpha, prior)

    def sweep(self) -> None:
        """Update everything once."""
        self.move_cells()
        self.split_and_merge()
        self.update_hyperparameters()

    def move_cells(self) -> None:
        """Draw every cell's component."""
        for first in range(0, len(self.cells), CELLS_PER_CALL):
            part = slice(first, first + CELLS_PER_CALL)
            moves.gibbs_sweep(self.cells[part], self.labels[part], self.components, self.state)

    def split_and_merge(self) -> None:
        """Make a proposal for each of a few random pairs of cells."""
        for first, second in self.rng.integers(len(self.cells), size=(N_PROPOSALS, 2)):
            if first != second:
                moves.split_or_merge(self.cells, self.labels, self.components, self.state, first, second)

    def update_hyperparameters(self) -> None:
        """Draw ψ and α. The components are rebuilt from their cells, so rounding errors never accumulate."""
        self.labels = without_gaps(self.labels)
        scatters = model.scatter_matrices(self.cells, self.labels)
        self.scale = model.draw_scale(scatters, self.scale, self.prior, self.rng)
        if self.prior.alpha is None:
            self.alpha = model.draw_concentration(self.alpha, len(scatters), len(self.cells), self.rng)
        self.components = moves.make_components(scatters, self.scale, self.alpha, self.prior)

    def log_posterior(self) -> float:
        """Find the log of the joint density of the cells, their partition, ψ and α."""
        return moves.total_score(self.components) + model.log_hyperprior(self.alpha, self.scale, self.prior)


def without_gaps(labels: np.ndarray) -> np.ndarray:
    """Renumber labels from 0, keeping their order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def starting_groups(points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Make rough k-means groups, and return them with the variance within them along each axis."""
    # scikit-learn's k-means would tie the result to its thread count.
    n_groups = min(int(np.sqrt(len(points))), GROUPS_PER_AXIS * points.shape[1], N_STARTING_GROUPS)
    centres, nearest = [], np.full(len(points), 1.0)
    for group in range(n_groups):  # k-means++
        centres.append(points[rng.choice(len(points), p=nearest / nearest.sum())])
        distances = np.square(points - centres[-1]).sum(axis=1) + GRID**2
        nearest = np.minimum(nearest, distances) if group else distances
    means = np.array(centres)
    for _ in range(3):
        labels = without_gaps(cdist(points, means, "sqeuclidean").argmin(axis=1))
        means = np.column_stack([np.bincount(labels, column) for column in points.T]) / np.bincount(labels)[:, None]
    return labels, np.square(points - means[labels]).mean(axis=0)


def run_chains(
    points: np.ndarray, settings: Settings, kept_sweeps: np.ndarray, *, seed: int, n_jobs: int
) -> tuple[model.Prior, list[list[Draw]], Traces]:
    """Sample, and return the prior, each chain's draws after the `kept_sweeps`, and the traces."""
    (n_cells, d), cells = points.shape, model.homogeneous(points)
    starts = [starting_groups(points, generator(seed, "start", index)) for index in range(settings.n_chains)]
    variances = np.mean([within for _, within in starts], axis=0)
    variances += PRECISION * np.square(points).sum(axis=0) + GRID**2
    excess = (settings.degrees_of_freedom or 2 * d + 1) - d - 1
    prior = model.Prior(n_cells, settings.mean_precision, d + 1 + excess, excess * variances, settings.alpha)
    stiff = replace(
        prior,
        degrees_of_freedom=d + 1 + WARM_UP_STIFFNESS * excess,
        expected_scale=WARM_UP_STIFFNESS * prior.expected_scale,
    )
    chains = [Chain(cells, labels, stiff, seed, index) for index, (labels, _) in enumerate(starts)]
    draws: list[list[Draw]] = [[] for _ in chains]
    traces = Traces(*(np.empty((len(chains), settings.n_sweeps), dtype) for dtype in (np.int64, float, float)))
    n_warm_up = int(WARM_UP_SHARE * settings.n_sweeps)
    for sweep in progress(range(-n_warm_up, settings.n_sweeps), "Sampling"):
        if sweep == 0:
            for chain in chains:
                chain.adopt(prior)
        list(thread_map(Chain.sweep, chains, n_jobs=n_jobs, description=None))
        for index, chain in enumerate(chains if sweep >= 0 else ()):
            values = chain.labels.max() + 1, chain.alpha, chain.log_posterior()
            for trace, value in zip(traces, values, strict=True):
                trace[index, sweep] = value
            if sweep in kept_sweeps:
                draws[index].append(Draw(chain.labels.copy(), chain.scale))
    return prior, draws, traces
