"""New cells whose genes are copied from their parent and a few of its relatives."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from scplug._core.blocks import Block
from scplug._core.jit import kernel
from scplug._methods.oversampling.clusters import Clusters
from scplug._methods.oversampling.stack import as_block, as_csr

PARENT_SHARE = 0.5
N_RELATIVES = 4
N_PATTERNS = 2**16  # ways of dividing the genes among a cell's sources


class MosaicDraw:
    """Copying keeps each gene's distribution whatever was done to it, and can be repeated in every matrix.

    `genes` numbers each matrix's columns, so that a gene comes from the same cell in all that have it.
    """

    def __init__(self, matrices: Sequence[sparse.csr_array], genes: Sequence[np.ndarray], clusters: Clusters) -> None:
        self.matrices, self.genes, self.clusters = [as_block(matrix) for matrix in matrices], genes, clusters
        self.n_genes = max(numbers.max() for numbers in genes) + 1

    def __call__(self, parents: np.ndarray, rng: np.random.Generator) -> list[sparse.csr_array]:
        """Draw one cell per parent, in every matrix."""
        sources = np.c_[parents, self.clusters.relatives(parents, N_RELATIVES, rng)]
        # Each cell reads its genes' sources from its own place on one random tape.
        shares = [PARENT_SHARE, *[(1 - PARENT_SHARE) / N_RELATIVES] * N_RELATIVES]
        starts = rng.integers(N_PATTERNS, size=len(parents))
        tape = rng.choice(len(shares), N_PATTERNS + self.n_genes, p=shares).astype(np.uint8)
        return [
            as_csr(*copy_genes(matrix, genes, sources, tape, starts), matrix.width)
            for matrix, genes in zip(self.matrices, self.genes, strict=True)
        ]


@kernel
def copy_genes(
    cells: Block, genes: np.ndarray, sources: np.ndarray, tape: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Make rows whose column j is that of the cell ``sources[row, tape[starts[row] + genes[j]]]``."""
    capacity = len(sources) * cells.width + 1
    data, indices = np.empty(capacity, cells.data.dtype), np.empty(capacity, np.int32)
    indptr = np.zeros(len(sources) + 1, np.int32)
    values = np.zeros(cells.width, cells.data.dtype)
    filled = np.uint64(0)
    for row in range(len(sources)):
        choices = tape[starts[row] :]
        for choice in range(sources.shape[1]):
            cell = sources[row, choice]
            for entry in range(np.uint64(cells.indptr[cell]), np.uint64(cells.indptr[cell + 1])):
                column = cells.indices[entry]
                values[column] += cells.data[entry] * (choices[np.uint64(genes[column])] == choice)
        for gene in range(cells.width):
            data[filled], indices[filled] = values[gene], gene
            filled += np.uint64(values[gene] != 0)
            values[gene] = 0
        indptr[row + 1] = filled
    return data[:filled], indices[:filled], indptr
