"""The default method: find small branches of a tree of cells, and keep those that stand apart."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from scplug._core.blocks import Block
from scplug._core.matrix import Matrix
from scplug._core.seeds import generator
from scplug._core.threads import progress
from scplug._methods.rare.genes import holds_counts, variable_genes
from scplug._methods.rare.result import RareCells
from scplug._methods.rare.separation import Axis, Cells, measure
from scplug._methods.rare.sketch import choose_sketch
from scplug._methods.rare.space import Components, unit_rows
from scplug._methods.rare.tree import small_branches

MIN_SIZE = 5  # distinct cells; fewer cannot show that they belong together
MIN_DETECTED = 3
N_GENES = 2000
N_COMPONENTS = 50
MEAN_FLOOR = 0.02  # stops the weight of a gene from growing once it is seen in under about 2% of cells
BASELINE_QUANTILE = 0.9
N_CANDIDATES = 150
N_RUNNERS_UP = 10  # rejected candidates that still shape the cells' scores
ACCEPTED = 0.2  # the evidence that gets a score of 1; chosen on labelled data, see the benchmarks
MEMBERSHIP = 0.45  # how far from the rivals towards the members a cell must lie
STEEPNESS = 6.0  # a cell's score is about 5% of its population's at the rivals, and 95% at the members


class Candidate(NamedTuple):
    """A group of sketched cells, and the axes on which any cell can be compared with it."""

    score: float
    members: np.ndarray
    profile: Axis
    signature: Axis


class Views(NamedTuple):
    """What turns the expression of the variable genes into `Cells`."""

    components: Components
    baselines: np.ndarray

    @classmethod
    def fit(cls, cells: sparse.csr_array, typical: np.ndarray, max_fraction: float, seed: int) -> Self:
        """Take components from all `cells`, with scarce genes weighted up, and baselines from the `typical` ones."""
        weights = (cells.mean(axis=0) + MEAN_FLOOR) ** -0.25
        baselines = column_quantiles(cells[typical], min(BASELINE_QUANTILE, 1 - 2 * max_fraction))
        return cls(Components.fit(cells, weights.astype(np.float32), N_COMPONENTS, seed), baselines)

    def __call__(self, cells: sparse.csr_array) -> Cells:
        """Describe `cells`."""
        excess = cells.copy()
        excess.data = np.maximum(cells.data - self.baselines[cells.indices], 0)
        excess.eliminate_zeros()
        return Cells(unit_rows(self.components(cells)), excess)


def find_populations(
    matrix: Matrix, *, max_fraction: float, strictness: float, batches: np.ndarray | None, seed: int
) -> RareCells:
    """Find the populations of counts or log-normalised data that have a score of at least `strictness`."""
    n_cells = matrix.shape[0]
    matrix = matrix.log_normalised() if holds_counts(matrix) else matrix
    genes, sketch, typical, counts = _read_sketch(matrix, seed)
    candidates = []
    if sketch.shape[0] > 2 * MIN_SIZE:
        views = Views.fit(sketch, typical, max_fraction, seed)
        candidates = _best_disjoint(_candidates(views(sketch), counts, max_fraction * n_cells), strictness)
    if not candidates:
        return RareCells(np.full(n_cells, -1), np.zeros(n_cells), np.zeros(0), strictness)

    blocks = matrix.subset(columns=genes).map(partial(_assign, views, candidates, strictness), "Assigning cells")
    codes, cell_scores = map(np.concatenate, zip(*blocks, strict=True))
    sizes = np.bincount(codes + 1, minlength=len(candidates) + 1)[1:]
    kept = (sizes >= MIN_SIZE) & (sizes <= max_fraction * n_cells)
    if batches is not None:
        kept &= ~whole_samples(codes, batches, len(candidates))
    renumbered = np.r_[np.where(kept, kept.cumsum() - 1, -1), -1]
    return RareCells(renumbered[codes], cell_scores, np.array([each.score for each in candidates])[kept], strictness)


def _read_sketch(matrix: Matrix, seed: int) -> tuple[np.ndarray, sparse.csr_array, np.ndarray, np.ndarray]:
    """Load the variable genes of the sketch's distinct cells.

    Return a mask of those genes, the cells, a mask of those drawn at random, and how many cells each stands for.
    """
    drawn, unusual = choose_sketch(matrix, seed)
    chosen = drawn | unusual
    cells = matrix.subset(rows=chosen).to_csr().astype(np.float32, copy=False)
    detected = np.bincount(cells.indices, minlength=cells.shape[1])
    genes = variable_genes(*Matrix.of(cells).column_moments(), detected >= MIN_DETECTED, N_GENES)
    cells = cells[:, genes]

    counts = np.where(unusual, 1, np.sum(~unusual) / np.sum(drawn & ~unusual))[chosen]
    checksums = cells @ generator(seed, "duplicates").random(cells.shape[1])
    _, firsts, copies = np.unique(checksums, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    typical = np.bincount(copies, drawn[chosen]) > 0
    return genes, cells[firsts[order]], typical[order], np.bincount(copies, counts)[order]


def column_quantiles(cells: sparse.csr_array, quantile: float) -> np.ndarray:
    """Find the lower quantile of each column of non-negative values."""
    columns, n_cells = cells.tocsc(), cells.shape[0]
    from_top = n_cells - int(quantile * (n_cells - 1))
    quantiles = np.zeros(cells.shape[1], np.float32)
    for gene in np.flatnonzero(np.diff(columns.indptr) >= from_top):
        quantiles[gene] = np.partition(columns.data[columns.indptr[gene] : columns.indptr[gene + 1]], -from_top)[
            -from_top
        ]
    return quantiles


def _candidates(cells: Cells, counts: np.ndarray, max_size: float) -> list[Candidate]:
    """Score the most promising branches by the geometric mean of their lifetime and their two separations."""
    branches = [
        # The discount is about the relative standard error of each separation.
        (max(lifetime, 0) * (1 - len(members) ** -0.5) ** 2, members)
        for members, lifetime in small_branches(cells.directions, counts, max_size)
        if MIN_SIZE <= len(members) <= len(counts) - MIN_SIZE
    ]
    branches.sort(key=lambda branch: -branch[0])
    candidates = []
    for promise, members in progress(branches[:N_CANDIDATES], "Judging candidates"):
        profile, signature = measure(cells, np.array(members))
        score = np.cbrt(promise * profile.separation * signature.separation / ACCEPTED)
        candidates.append(Candidate(float(score), np.array(members), profile, signature))
    return candidates


def _best_disjoint(candidates: list[Candidate], strictness: float) -> list[Candidate]:
    """Pick candidates that share no cell, from the best: all that are accepted, and a few more."""
    picked: list[Candidate] = []
    taken: set[int] = set()
    for candidate in sorted(candidates, key=lambda each: -each.score):
        if taken.isdisjoint(candidate.members.tolist()):
            picked.append(candidate)
            taken.update(candidate.members.tolist())
    return picked[: sum(each.score >= strictness for each in picked) + N_RUNNERS_UP]


def _assign(
    views: Views, candidates: list[Candidate], strictness: float, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell the accepted candidate that it lies nearest, if any is near enough, and a score."""
    cells = views(block.to_scipy().astype(np.float32, copy=False))
    scores, _, profiles, signatures = zip(*candidates, strict=True)
    lead = (_positions(cells.directions, profiles) + _positions(cells.excess, signatures)) / 2 - MEMBERSHIP
    claims = np.where(np.array(scores) >= strictness, lead, -1)
    codes = np.where(claims.max(axis=1) > 0, claims.argmax(axis=1), -1)
    return codes, (np.array(scores) * expit(STEEPNESS * lead)).max(axis=1)


def _positions(view: np.ndarray | sparse.csr_array, axes: tuple[Axis, ...]) -> np.ndarray:
    return view @ np.column_stack([axis.weights for axis in axes]) - [axis.offset for axis in axes]


def whole_samples(codes: np.ndarray, batches: np.ndarray, n_populations: int) -> np.ndarray:
    """Mark the populations that live almost only in samples of which most cells were called rare."""
    called = codes >= 0
    ordinary = np.bincount(batches, called) <= np.bincount(batches) / 2
    in_ordinary = np.bincount(codes[called], ordinary[batches[called]], minlength=n_populations)
    return in_ordinary < 0.1 * np.bincount(codes[called], minlength=n_populations)
