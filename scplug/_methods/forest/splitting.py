"""Finding and making the best split of one node.

A row's response, in fixed point, and its count in the bootstrap sample share one integer, so that one addition
enters both in a histogram. The count is in the low `count_bits`.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from scplug._core.jit import kernel
from scplug._methods.forest.binning import MAX_BINS

# Kernels that allocate nothing need no reference counts, which would cost more than a small node's arithmetic.
leaf_kernel = kernel(_nrt=False)


class Node(NamedTuple):
    """A span of the list of rows, and the packed sum of those rows."""

    start: np.uint64
    stop: np.uint64
    total: int


class Split(NamedTuple):
    """A cut below one bin of one input. A negative gain stands for no split."""

    gain: float  # times the node's count
    column: int
    lowest_upper_bin: int
    upper_total: int


@leaf_kernel
def scan(histogram: np.ndarray, occupied: np.uint64, column: int, total: int, count_bits: int, best: Split) -> Split:
    """Improve on `best` with a cut below one of the `occupied` bins. Bin 0 is never read."""
    count_mask = (1 << count_bits) - 1
    count, response, upper = np.float64(total & count_mask), np.float64(total >> count_bits), 0
    occupied &= ~np.uint64(1)
    while occupied:
        position = np.uint64(MAX_BINS - 1) - leading_zeros(occupied)
        occupied ^= np.uint64(1) << position
        upper += histogram[position]
        n_upper = np.float64(upper & count_mask)
        contrast, balance = np.float64(upper >> count_bits) * count - response * n_upper, n_upper * (count - n_upper)
        if contrast * contrast > best.gain * balance and balance > 0:
            best = Split(contrast * contrast / balance, column, np.int64(position), upper)
    return best


@leaf_kernel
def read_and_scan(
    bins: np.ndarray, rows: np.ndarray, node: Node, sampled: np.ndarray, empty: np.ndarray, column: int, count_bits: int, best: Split
) -> Split:
    """Make one input's histogram in `empty`, `scan` it and clear it again."""
    occupied = np.uint64(0)
    for position in range(node.start, node.stop):
        row = rows[position]
        empty[bins[row, np.uint64(column)]] += sampled[row]
        occupied |= np.uint64(1) << bins[row, np.uint64(column)]
    if occupied & (occupied - np.uint64(1)):
        best = scan(empty, occupied, column, node.total, count_bits, best)
    if occupied > 1:
        for position in range(MAX_BINS):
            empty[position] = 0
    return best


@leaf_kernel
def partition(bins: np.ndarray, rows: np.ndarray, node: Node, split: Split) -> tuple[Node, Node]:
    """Reorder the node's rows by side, and return its children, the one with more rows first."""
    middle, column = node.start, np.uint64(split.column)
    for position in range(node.start, node.stop):
        row = rows[position]
        rows[position], rows[middle] = rows[middle], row
        middle += np.uint64(bins[row, column] < split.lowest_upper_bin)
    lower, upper = Node(node.start, middle, node.total - split.upper_total), Node(middle, node.stop, split.upper_total)
    return (lower, upper) if middle - node.start > node.stop - middle else (upper, lower)
