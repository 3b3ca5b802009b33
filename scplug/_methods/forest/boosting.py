"""Gradient boosting of stumps, at a cost per stump that does not depend on the number of rows.

A stump shifts the residuals of its upper leaf by a constant. The residual sum of any other leaf therefore moves
by that constant times the number of rows the two share, which `Overlaps` knows. The rows are read once.
"""

import numpy as np

from scplug._core.jit import kernel
from scplug._core.seeds import random_below
from scplug._methods.forest.binning import Binned, background
from scplug._methods.forest.evidence import discount
from scplug._methods.forest.overlaps import Overlaps, add_row, sum_upper_leaves


def boost(
    binned: Binned,
    overlaps: Overlaps,
    response: np.ndarray,
    left_out: np.ndarray,
    candidates: np.ndarray,
    *,
    n_stumps: int,
    n_draws: int,
    rate: float,
    state: np.ndarray,
) -> np.ndarray:
    """Sum each input's gains on the standardised response, discounted where few rows vouch for them.

    Each stump is the best of `n_draws` inputs drawn from `candidates`, and is shrunk by `rate`. Rows in the
    mask `left_out` are ignored.
    """
    sums, sizes, n_rows, skewness = _root(binned, overlaps.sizes, response, left_out)
    if not len(candidates) or not sums.any():
        return np.zeros(binned.n_inputs)
    worth = _worth(sums, sizes, n_rows, skewness)
    return _add_stumps(
        binned, overlaps, left_out, sums, sizes, worth, n_rows, candidates, n_stumps, n_draws, rate, state
    )


@kernel
def _root(
    binned: Binned, all_sizes: np.ndarray, response: np.ndarray, left_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int, float]:
    """Sum the standardised response over each upper leaf. Also return their sizes, the rows used and the skewness."""
    histogram, absent = np.zeros((binned.n_bins, binned.n_inputs)), np.zeros((binned.n_bins, binned.n_inputs))
    skipped, n_rows = background(response), binned.n_rows
    first = second = third = 0.0
    for row in range(binned.n_rows):
        value = response[row] - skipped
        if left_out[row] or value != 0:
            add_row(binned, row, 1.0 if left_out[row] else value, absent if left_out[row] else histogram)
            value *= not left_out[row]
            n_rows -= left_out[row]
            first, second, third = first + value, second + value**2, third + value**3
    mean = first / n_rows
    variance = second / n_rows - mean**2
    scale = variance**-0.5 if variance > 1e-12 * mean**2 else 0.0  # Less than that is rounding.
    sums, sizes = np.empty(all_sizes.shape, np.float32), np.empty(all_sizes.shape, np.float32)
    for column in range(binned.n_inputs):
        total = n_absent = 0.0
        for level in range(binned.n_bins - 2, -1, -1):
            total, n_absent = total + histogram[level + 1, column], n_absent + absent[level + 1, column]
            sizes[level, column] = all_sizes[level, column] - n_absent
            sums[level, column] = (total - mean * sizes[level, column]) * scale if scale else 0.0
    return sums, sizes, n_rows, (third / n_rows - 3 * mean * variance - mean**3) * scale**3


def _worth(sums: np.ndarray, sizes: np.ndarray, n_rows: int, skewness: float) -> np.ndarray:
    """Find the factor that turns a stump's squared residual sum into its gain, weighed by its evidence."""
    share = sizes / np.float32(n_rows)
    spread = sizes * (1 - share)
    precision = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return precision * discount(sums * precision * (1 - 2 * share) * np.float32(skewness))


@kernel
def _add_stumps(
    binned: Binned,
    overlaps: Overlaps,
    left_out: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    worth: np.ndarray,
    n_rows: int,
    candidates: np.ndarray,
    n_stumps: int,
    n_draws: int,
    rate: float,
    state: np.ndarray,
) -> np.ndarray:
    gains, best = np.zeros(binned.n_inputs), np.empty(binned.n_inputs, np.float32)
    _shift(sums, sizes, sizes, worth, np.float32(0), np.float32(0), best)
    for _ in range(n_stumps):
        column, gain = 0, np.float32(0)
        for _ in range(n_draws):
            drawn = candidates[random_below(state, len(candidates))]
            if best[drawn] > gain:
                column, gain = drawn, best[drawn]
        if gain == 0:
            continue
        level = 0
        while sums[level, column] * sums[level, column] * worth[level, column] < gain:
            level += 1
        gains[column] += rate * (2 - rate) * gain
        share = sizes[level, column] / n_rows
        step = rate * sums[level, column] / (sizes[level, column] * (1 - share))
        line = overlaps.lines[level, column]
        if line >= 0 and n_rows == binned.n_rows:
            shared = overlaps.table[line]
        else:
            shared = _count_shared(binned, overlaps, left_out, level, column)
        _shift(sums, sizes, shared, worth, np.float32(step), np.float32(share), best)
    return gains


@kernel
def _count_shared(binned: Binned, overlaps: Overlaps, left_out: np.ndarray, level: int, column: int) -> np.ndarray:
    """Count the rows in use that one upper leaf shares with each other: afresh, or by correcting the table."""
    line = overlaps.lines[level, column]
    histogram = np.zeros((binned.n_bins, binned.n_inputs), np.float32)
    for entry in range(binned.input_starts[column], binned.input_starts[column + 1]):
        row = binned.input_rows[entry]
        if left_out[row] == (line >= 0) and binned.input_bins[entry] > level:
            add_row(binned, row, np.float32(1), histogram)
    shared = np.empty(overlaps.sizes.shape, np.float32)
    sum_upper_leaves(histogram, shared)
    if line >= 0:
        for other_level in range(binned.n_bins - 1):
            for other in range(binned.n_inputs):
                shared[other_level, other] = overlaps.table[line, other_level, other] - shared[other_level, other]
    return shared


@kernel
def _shift(
    sums: np.ndarray,
    sizes: np.ndarray,
    shared: np.ndarray,
    worth: np.ndarray,
    step: np.float32,
    share: np.float32,
    best: np.ndarray,
) -> None:
    """Take one stump's prediction off all residual sums, and note the largest gain that each input now offers."""
    for column in range(len(best)):
        best[column] = 0
    for level in range(len(sums)):
        for column in range(len(best)):
            total = sums[level, column] - step * (shared[level, column] - share * sizes[level, column])
            sums[level, column] = total
            gain = total * total * worth[level, column]
            best[column] = gain if gain > best[column] else best[column]
