"""The passes that count a matrix's detected entries and sum its values. Sums are in fixed point, and so exact."""

from functools import partial
from typing import NamedTuple

import numpy as np

from scplug._core.blocks import Block
from scplug._core.jit import inline, kernel
from scplug._core.matrix import Matrix
from scplug._core.memory import require_memory
from scplug._core.processor import prefetch
from scplug._methods.markers.scores import GroupCounts

# One 64-bit tally holds a count in its low bits and a sum above it, which halves the memory that a pass touches.
COUNT_BITS = 16
MOST_CELLS = 2**COUNT_BITS - 1  # in one row of a tally; larger groups and strata take several
VALUE_BITS = 63 - 2 * COUNT_BITS
AHEAD = np.uint64(1024)  # entries, by which prefetching leads


class Cutoffs(NamedTuple):
    """The least value that counts as detected: positive, and in the matrix's precision."""

    common: np.floating
    by_gene: np.ndarray | None = None  # replaces `common`


def gene_totals(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Find each gene's sum, which is never rounded up, and its number of positive entries."""
    scale = _fixed_point_scale(matrix, 62 - matrix.shape[0].bit_length())
    zeros = partial(_zeros, ((2, matrix.shape[1]), np.int64))
    ((sums, n_positive),) = matrix.tally(partial(_add_totals, scale), zeros, "Summing genes")
    return sums / scale, n_positive


def cell_depths(matrix: Matrix, cutoffs: Cutoffs) -> tuple[np.ndarray, np.ndarray]:
    """Count each cell's positive and detected genes. They share a tally too, half of its bits each."""
    zeros = partial(_zeros, (matrix.shape[:1], np.int64))
    (packed,) = matrix.tally(partial(_add_depths, cutoffs), zeros, "Measuring depth")
    return np.divmod(packed, 1 << 32)


def count_detected(
    matrix: Matrix, cutoffs: Cutoffs, groups: np.ndarray, strata: np.ndarray
) -> tuple[GroupCounts, np.ndarray]:
    """Tabulate the `groups` of cells, and also count the detecting cells of the `strata` (strata × genes)."""
    (group_rows, group_starts), (stratum_rows, stratum_starts) = _tally_rows(groups), _tally_rows(strata)
    shapes = [(int(rows.max()) + 1, matrix.shape[1]) for rows in (group_rows, stratum_rows)]
    n_bytes = (matrix.n_jobs + 2) * (8 * shapes[0][0] + 2 * shapes[1][0]) * matrix.shape[1]
    require_memory(n_bytes, "Counting genes", "Use fewer groups, batches, strata or threads.")
    scale = _fixed_point_scale(matrix, VALUE_BITS)
    add = partial(_add_detected, cutoffs, scale, group_rows, stratum_rows)
    packed, in_strata = matrix.tally(add, partial(_zeros, (shapes[0], np.int64), (shapes[1], np.uint16)), "Counting")
    detected = _join_rows(packed.astype(np.uint16), group_starts).astype(np.int32)
    packed >>= COUNT_BITS
    sizes = np.bincount(groups)
    means = _join_rows(packed, group_starts) / (sizes[:, None] * float(scale))
    by_gene = np.full(matrix.shape[1], cutoffs.common if cutoffs.by_gene is None else cutoffs.by_gene, float)
    return GroupCounts(sizes, detected, means, by_gene), _join_rows(in_strata, stratum_starts)


def _fixed_point_scale(matrix: Matrix, n_bits: int) -> float:
    """Choose the power of two, in the matrix's precision, that keeps every value below 2 ** `n_bits`."""
    return matrix.dtype.type(2.0 ** min(n_bits - np.log2(matrix.summary.bound), np.finfo(matrix.dtype).maxexp - 1))


def _tally_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell a row that it shares with at most `MOST_CELLS` of its code, and find each code's first row."""
    sizes = np.bincount(codes)
    n_rows = -(-sizes // MOST_CELLS)
    starts = n_rows.cumsum() - n_rows
    rows = starts[codes].astype(np.uint32)
    for code in np.flatnonzero(n_rows > 1):
        rows[codes == code] += np.arange(sizes[code], dtype=np.uint32) // MOST_CELLS
    return rows, starts


def _join_rows(table: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return table if len(starts) == len(table) else np.add.reduceat(table, starts, dtype=np.int64)


def _zeros(*layouts: tuple[tuple[int, ...], type]) -> tuple[np.ndarray, ...]:
    return tuple(np.zeros(shape, dtype) for shape, dtype in layouts)


# Workers receive these three by name. A kernel would travel whole and be compiled again.
def _add_totals(scale: float, block: Block, totals: np.ndarray) -> None:
    _sum_genes(block, scale, totals)


def _add_depths(cutoffs: Cutoffs, block: Block, depths: np.ndarray) -> None:
    _count_cells(block, *cutoffs, depths)


def _add_detected(
    cutoffs: Cutoffs, scale: float, groups: np.ndarray, strata: np.ndarray, block: Block, *tallies: np.ndarray
) -> None:
    lines = np.arange(len(block.indptr) - 1)
    if block.by_row:  # Taking one group's cells after another keeps its row of the tally in the cache.
        cells = slice(block.start, block.start + len(lines))
        lines = np.argsort(groups[cells].astype(np.int64) << 32 | strata[cells])
    _count_genes(block, lines, *cutoffs, scale, groups, strata, *tallies)


@inline
def _entries(block: Block, line: int) -> range:
    return range(np.uint64(block.indptr[line]), np.uint64(block.indptr[line + 1]))


@kernel
def _sum_genes(block: Block, scale: float, totals: np.ndarray) -> None:
    for line in range(len(block.indptr) - 1):
        for entry in _entries(block, line):
            gene = block.indices[entry] if block.by_row else np.uint32(block.start + line)
            totals[0, gene] += np.int64(block.data[entry] * scale)
            totals[1, gene] += block.data[entry] > 0


@kernel
def _count_cells(block: Block, common: np.floating, by_gene: np.ndarray | None, depths: np.ndarray) -> None:
    data, indices = block.data, block.indices
    for line in range(len(block.indptr) - 1):
        if block.by_row:
            n_positive = n_detected = np.int32(0)  # Narrow counters fit more to a vector.
            for entry in _entries(block, line):
                cutoff = common if by_gene is None else by_gene[indices[entry]]
                n_positive = np.int32(n_positive + (data[entry] > 0))
                n_detected = np.int32(n_detected + (data[entry] >= cutoff))
            depths[block.start + line] += (np.int64(n_positive) << 32) + n_detected
        else:
            cutoff = common if by_gene is None else by_gene[block.start + line]
            for entry in _entries(block, line):
                prefetch(data, entry + AHEAD)
                prefetch(indices, entry + AHEAD)
                depths[indices[entry]] += (np.int64(data[entry] > 0) << 32) + (data[entry] >= cutoff)


@kernel
def _count_genes(
    block: Block,
    lines: np.ndarray,
    common: np.floating,
    by_gene: np.ndarray | None,
    scale: float,
    groups: np.ndarray,
    strata: np.ndarray,
    packed: np.ndarray,
    in_strata: np.ndarray,
) -> None:
    data, indices = block.data, block.indices

    def add(entry: int, ahead: np.uint64, group: int, stratum: int, gene: np.uint32) -> None:
        prefetch(data, entry + ahead)
        prefetch(indices, entry + ahead)
        value = data[entry]
        detected = value >= (common if by_gene is None else by_gene[gene])
        packed[group, gene] += (np.int64(value * scale) << COUNT_BITS) + detected
        in_strata[stratum, gene] += detected

    for turn, line in enumerate(lines):
        position = np.uint32(block.start + line)
        if block.by_row:
            to_next = np.uint64(block.indptr[lines[min(turn + 1, len(lines) - 1)]] - block.indptr[line])
            group, stratum = groups[position], strata[position]
            for entry in _entries(block, line):
                add(entry, to_next, group, stratum, indices[entry])
        else:
            for entry in _entries(block, line):
                add(entry, AHEAD, groups[indices[entry]], strata[indices[entry]], position)
