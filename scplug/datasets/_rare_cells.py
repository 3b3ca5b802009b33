"""Simulated counts with rare cell types."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from scplug._core.checks import check_count, check_number
from scplug._core.memory import require_memory
from scplug._core.seeds import Seed, generator, resolve_seed
from scplug._core.threads import progress

MARKER_LEVEL = 5.0  # in its own type, a marker has about this many times the counts of the average gene
COMMON_FOLD_CHANGE = 10.0
DEPTH_SPREAD = 0.35  # standard deviation of log depth, as in droplet data
GAMMA_SHAPE = 5.0  # the negative binomial's inverse dispersion
CHUNK_ENTRIES = 2**22


def rare_types(
    n_cells: int = 2000,
    n_genes: int = 1000,
    *,
    rare_sizes: Sequence[int] = (30, 12),
    n_common: int = 4,
    n_markers: int = 15,
    fold_change: float = 30.0,
    depth: float = 1000.0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate negative binomial counts of a few common cell types and some rare ones.

    Every type has its own marker genes. A rare type also has the markers of one common type, so it differs
    from that type by `n_markers` genes and no more.

    Parameters
    ----------
    n_cells
        Number of cells, the rare ones included.
    n_genes
        Number of genes.
    rare_sizes
        Number of cells of each rare type; ``()`` for none.
    n_common
        Number of common types, which share the other cells equally.
    n_markers
        Number of marker genes of each type.
    fold_change
        How distinct the rare types are: the ratio of a marker's mean in its type to that in all others.
        At 1 they cannot be told from common cells. The markers of common types have 10.
    depth
        Median number of counts per cell.
    rng
        Seed or generator.

    Returns
    -------
    Sparse counts in `X`, with the truth in:

    ``obs["cell_type"]``
        ``"common 1"``, ``"common 2"``, ..., ``"rare 1"``, ...
    ``obs["is_rare"]``
        Whether the cell is of a rare type.
    ``var["marker_of"]``
        The type that the gene marks, missing for other genes.

    Examples
    --------
    >>> import scplug as scp
    >>> adata = scp.datasets.rare_types(500, 200, rare_sizes=[8], n_common=2)
    >>> adata.obs["cell_type"].value_counts().to_dict()
    {'common 1': 246, 'common 2': 246, 'rare 1': 8}
    """
    rare = [check_count("rare_sizes", size) for size in np.ravel(np.asarray(rare_sizes, object))]
    n_types = check_count("n_common", n_common) + len(rare)
    check_count("n_cells", n_cells, sum(rare) + n_common)
    check_count("n_genes", n_genes, n_types * check_count("n_markers", n_markers))
    check_number("fold_change", fold_change, 1, closed=True)
    check_number("depth", depth, 0, 1e9)
    require_memory(16 * n_cells * min(depth, n_genes), "The simulation", "Ask for fewer cells or less depth.")
    random = generator(resolve_seed(rng), "rare_types")

    types = np.r_[
        np.arange(n_cells - sum(rare)) % n_common, np.repeat(np.arange(n_common, n_types), np.array(rare, int))
    ]
    types = random.permutation(types)
    marked = random.permutation(np.r_[np.arange(n_types).repeat(n_markers), [-1] * (n_genes - n_types * n_markers)])
    marked = marked.astype(int)
    counts = _draw_counts(depth * _profiles(marked, n_common, fold_change, random), types, random)

    names = [f"common {code + 1}" for code in range(n_common)] + [f"rare {code + 1}" for code in range(len(rare))]
    obs = {"cell_type": pd.Categorical.from_codes(types, names), "is_rare": types >= n_common}
    return AnnData(
        counts,
        pd.DataFrame(obs, index=[f"cell{cell}" for cell in range(n_cells)]),
        pd.DataFrame(
            {"marker_of": pd.Categorical.from_codes(marked, names)}, [f"gene{gene}" for gene in range(n_genes)]
        ),
    )


def _profiles(marked: np.ndarray, n_common: int, fold_change: float, random: np.random.Generator) -> np.ndarray:
    """Give each gene's share of each type's counts (types × genes), from the type that each gene marks."""
    base = random.lognormal(0, 1.2, len(marked))
    high = MARKER_LEVEL * base.mean() * random.lognormal(0, 0.3, len(marked))
    low = np.where(marked < 0, base, high / np.where(marked < n_common, COMMON_FOLD_CHANGE, fold_change))
    types = np.arange(marked.max() + 1)[:, None]
    rates = np.where((marked == types) | (marked == types % n_common), high, low)
    return rates / rates.sum(axis=1, keepdims=True)


def _draw_counts(means: np.ndarray, types: np.ndarray, random: np.random.Generator) -> sparse.csr_matrix:
    parts, step = [], max(CHUNK_ENTRIES // means.shape[1], 1)
    for start in progress(range(0, len(types), step), "Simulating"):
        rates = means[types[start : start + step]]
        rates *= random.lognormal(0, DEPTH_SPREAD, (len(rates), 1))
        rates *= random.gamma(GAMMA_SHAPE, 1 / GAMMA_SHAPE, rates.shape)
        parts.append(sparse.csr_matrix(random.poisson(rates).astype(np.float32)))
    return sparse.vstack(parts, format="csr")
