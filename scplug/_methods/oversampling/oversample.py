"""Choosing the draw that suits the values, and running it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from scplug._core.blocks import Block
from scplug._core.matrix import Matrix
from scplug._core.seeds import generator
from scplug._core.threads import thread_map
from scplug._methods.oversampling.centers import CenterDraw
from scplug._methods.oversampling.clusters import Clusters, Rows, find_clusters
from scplug._methods.oversampling.counts import CountDraw
from scplug._methods.oversampling.families import Families
from scplug._methods.oversampling.links import find_link
from scplug._methods.oversampling.mosaic import MosaicDraw
from scplug._methods.oversampling.scores import ScoreDraw, is_continuous
from scplug._methods.oversampling.stack import DenseStack, SparseStack, limits, require_room, stack_bytes

Draw: TypeAlias = Callable[[np.ndarray, np.random.Generator], Sequence[Rows]]

DRAW_ENTRIES = 2**20  # drawn at a time, zeros included
N_TRIAL_CELLS = 100  # drawn to foresee the output's size


class Granularity(NamedTuple):
    """How finely families are split where the user does not say."""

    cells_per_cluster: int
    max_clusters: int

    def __call__(self, n_cells: int) -> int:
        """Choose the number of sub-clusters."""
        return min(max(n_cells // self.cells_per_cluster, 1), self.max_clusters)


# A sparse profile needs many cells to be more than noise; scores need small steps to stay inside their class.
COARSE, FINE = Granularity(50, 4), Granularity(5, 128)


@dataclass(frozen=True)
class Layer:
    """One of the matrices that describe the cells."""

    matrix: Matrix
    dtype: np.dtype
    sparse: bool
    genes: np.ndarray  # a number per column, which is the same for a gene in every layer
    required: bool  # else it is dropped where the draw cannot serve it

    @property
    def holds_counts(self) -> bool:
        """Whether the values are counts, rather than just present or absent."""
        return self.matrix.summary.counts and self.matrix.summary.bound > 2


@dataclass(frozen=True)
class Oversampled:
    """Real rows followed by new ones, for each layer that was kept."""

    matrices: dict[str, Rows]
    draw: str
    clusters: Clusters


def oversample(
    layers: Mapping[str, Layer],
    families: Families,
    *,
    counts: str | None,
    published: bool,
    n_clusters: int | None,
    seed: int,
) -> Oversampled:
    """Add a row per planned cell to the `layers`. The first guides the draw; `counts` may hold its counts."""
    if not families.members:
        nothing = np.zeros(0, np.int64)
        stacks = _start_stacks(list(layers.values()), 0, [0] * len(layers))
        copies = {name: stack.finish() for name, stack in zip(layers, stacks, strict=True)}
        return Oversampled(copies, "none", Clusters(nothing, nothing, []))
    pools = {name: layer.matrix.subset(rows=families.pool).to_csr() for name, layer in layers.items()}

    def split(rows: Rows, default: Granularity | None) -> Clusters:
        return find_clusters(rows, families.members, default if n_clusters is None else lambda _: n_clusters, seed)

    if published:
        kind, names, clusters = "centers", list(layers), split(next(iter(pools.values())), None)
        whole = [layer.matrix.summary.whole for layer in layers.values()]
        draw: Draw = CenterDraw(list(pools.values()), whole, clusters)
    else:
        kind, names, clusters, draw = _realistic_draw(layers, pools, counts, split, seed)
    del pools
    matrices = _run(draw, [layers[name] for name in names], families.parents, seed)
    return Oversampled(dict(zip(names, matrices, strict=True)), kind, clusters)


def _realistic_draw(
    layers: Mapping[str, Layer],
    pools: Mapping[str, sparse.csr_array],
    counts: str | None,
    split: Callable[[Rows, Granularity], Clusters],
    seed: int,
) -> tuple[str, list[str], Clusters, Draw]:
    """Return the draw's name, the layers that it serves, its sub-clusters and the draw itself."""
    guide = next(iter(layers))
    counts = next((name for name in (guide, counts) if name is not None and layers[name].holds_counts), None)
    required = [name for name, layer in layers.items() if layer.required]
    if counts is None and all(is_continuous(pools[name]) for name in required):
        points = {name: pool.toarray() for name, pool in pools.items() if name in required or is_continuous(pool)}
        clusters = split(points[guide], FINE)
        return "scores", list(points), clusters, ScoreDraw(list(points.values()), clusters)

    clusters = split(Matrix.of(pools[guide]).log_normalised().to_csr() if counts == guide else pools[guide], COARSE)
    if counts is not None:
        alike = [name for name, layer in layers.items() if np.array_equal(layer.genes, layers[counts].genes)]
        links = {name: link for name in alike if (link := find_link(pools[counts], pools[name]))}
        if links.keys() >= set(required):
            draw = CountDraw(pools[counts], list(links.values()), clusters, limits(layers[counts].dtype)[1], seed)
            return "counts", list(links), clusters, draw
    genes = [layer.genes for layer in layers.values()]
    return "mosaic", list(layers), clusters, MosaicDraw(list(pools.values()), genes, clusters, seed)


def _run(draw: Draw, layers: Sequence[Layer], parents: np.ndarray, seed: int) -> list[Rows]:
    trial = draw(parents[:: -(-len(parents) // N_TRIAL_CELLS)], generator(seed, "trial"))
    stacks = _start_stacks(layers, len(parents), [(rows != 0).sum() / rows.shape[0] for rows in trial])
    step = max(DRAW_ENTRIES // max(len(layer.genes) for layer in layers), 1)
    for drawn in thread_map(
        lambda first: draw(parents[first : first + step], generator(seed, "draw", first)),
        range(0, len(parents), step),
        n_jobs=layers[0].matrix.n_jobs,
        description="Drawing cells",
    ):
        for stack, rows in zip(stacks, drawn, strict=True):
            stack.append(rows)
    return [stack.finish() for stack in stacks]


def _start_stacks(layers: Sequence[Layer], n_new: int, row_entries: Sequence[float]) -> list[DenseStack | SparseStack]:
    """Copy the real rows into matrices with room for `n_new` more, each of about `row_entries` non-zeros."""
    n_cells = layers[0].matrix.shape[0] + n_new
    sizes = [
        ((n_cells, len(layer.genes)), layer.dtype, layer.matrix.summary.n_stored + n_new * entries)
        for layer, entries in zip(layers, row_entries, strict=True)
    ]
    require_room(sum(stack_bytes(*size, layer.sparse) for layer, size in zip(layers, sizes, strict=True)), n_cells)
    stacks: list[DenseStack | SparseStack] = []
    for layer, size in zip(layers, sizes, strict=True):
        stacks.append(SparseStack(*size) if layer.sparse else DenseStack(*size[:2]))
        for rows in layer.matrix.map(Block.to_scipy, "Copying cells"):
            stacks[-1].append(rows)
    return stacks
