"""How many rows any two stumps share. This is all that boosting needs to know of the inputs.

Stump ``(level, input)`` separates the rows whose bin exceeds `level`, its upper leaf, from the others.
Arrays over stumps are levels × inputs, so that loops along the inputs vectorise.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from scplug._core.jit import inline, kernel
from scplug._core.memory import require_memory
from scplug._core.threads import thread_map
from scplug._methods.forest.binning import Binned

MAX_STUMPS = 11_000  # whose whole table takes 0.5 GB
FEWEST_LEVELS, MOST_LEVELS = 3, 15


class Overlaps(NamedTuple):
    """The sizes of all upper leaves, and their intersections with those leaves that are slow to count afresh."""

    sizes: np.ndarray  # levels × inputs
    lines: np.ndarray  # levels × inputs: where a stump is in `table`, or -1
    table: np.ndarray  # lines × levels × inputs, float32


def affordable_bins(n_inputs: int) -> int:
    """Choose as many bins as let the table hold every stump."""
    return 1 + int(np.clip(MAX_STUMPS // n_inputs, FEWEST_LEVELS, MOST_LEVELS))


def tabulate(binned: Binned, n_jobs: int = 1) -> Overlaps:
    """Count the overlaps of the largest leaves, within a fixed amount of memory."""
    histogram = np.zeros((binned.n_bins, binned.n_inputs), np.int64)
    np.add.at(histogram, (binned.row_bins, binned.row_inputs), 1)
    sizes = histogram[:0:-1].cumsum(axis=0)[::-1].astype(np.float32, order="C")
    worthwhile = np.count_nonzero(sizes * (len(binned.row_bins) / binned.n_rows) > sizes.size)
    n_lines = min(int(worthwhile), MAX_STUMPS**2 // sizes.size)
    require_memory(4 * n_lines * sizes.size, "The table of regulator pairs", "Use fewer regulators.")
    lines = np.full(sizes.shape, -1)
    lines.flat[np.argsort(-sizes, axis=None, kind="stable")[:n_lines]] = np.arange(n_lines)
    overlaps = Overlaps(sizes, lines, np.empty((n_lines, *sizes.shape), np.float32))
    inputs = np.flatnonzero(lines[0] >= 0)
    for _ in thread_map(partial(_fill, binned, overlaps), inputs, n_jobs=n_jobs, description="Pairing regulators"):
        pass
    return overlaps


@kernel
def _fill(binned: Binned, overlaps: Overlaps, column: int) -> None:
    histogram = np.zeros((binned.n_bins, binned.n_inputs), np.float32)
    for level in range(binned.n_bins - 2, -1, -1):
        for entry in range(binned.input_starts[column], binned.input_starts[column + 1]):
            if binned.input_bins[entry] == level + 1:
                add_row(binned, binned.input_rows[entry], np.float32(1), histogram)
        if overlaps.lines[level, column] >= 0:
            sum_upper_leaves(histogram, overlaps.table[overlaps.lines[level, column]])


@inline
def add_row(binned: Binned, row: int, weight: float | np.float32, histogram: np.ndarray) -> None:
    """Add `weight` to the row's bin of each input. The sums of bin 0 are incomplete, and never read."""
    for entry in range(binned.row_starts[row], binned.row_starts[row + 1]):
        histogram[binned.row_bins[entry], binned.row_inputs[entry]] += weight


@kernel
def sum_upper_leaves(histogram: np.ndarray, sums: np.ndarray) -> None:
    """Turn sums per bin into sums per upper leaf."""
    n_levels, n_inputs = sums.shape
    for column in range(n_inputs):
        sums[n_levels - 1, column] = histogram[n_levels, column]
    for level in range(n_levels - 1, 0, -1):
        below, above, own = sums[level - 1], sums[level], histogram[level]
        for column in range(n_inputs):
            below[column] = above[column] + own[column]
