"""Exact medians of a matrix's positive entries, without sorting or copying them.

Positive floats are ordered like the integers that share their bits. Each pass counts entries in the bins of a
window of such integers, and the bin that holds the median becomes the next window.
"""

from functools import partial

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from scplug._core.blocks import Block
from scplug._core.jit import kernel
from scplug._core.matrix import Matrix
from scplug._methods.markers.prefetch import prefetch

BIN_BITS = 17  # So many float32 steps span twice the rounding of `Summary.near_median`.
N_BINS = 2**BIN_BITS
CHUNK = 512  # entries, which stay in the first-level cache


def upper_medians(matrix: Matrix, classes: np.ndarray | None = None) -> np.ndarray:
    """Find the median positive entry, of all genes or of each class of genes (codes from 0, or -1 for none).

    Of two middle entries this is the upper one: the same entries reach it as reach the average of the two.
    """
    integer = np.dtype(f"i{matrix.dtype.itemsize}")
    everything = np.ones(1 if classes is None else classes.max() + 1, np.int64), 8 * integer.itemsize - 1 - BIN_BITS
    guess = matrix.dtype.type(matrix.summary.near_median).view(integer)
    lows, shift = everything
    if classes is None:
        shift = np.finfo(matrix.dtype).nmant - np.finfo(np.float32).nmant
        lows = np.array([max(int(guess) - (N_BINS // 4 << shift), 1)])
    while True:
        add = partial(_add_bins, lows, shift, guess, classes)
        (counts,) = matrix.tally(add, partial(_no_counts, len(lows)), "Finding the median")
        reached = counts.cumsum(axis=1, out=counts)
        bins = np.array([np.searchsorted(row, row[-1] // 2, side="right") for row in reached]) - 1
        if bins.min() < 0 or bins.max() >= N_BINS:  # The guess was wrong.
            lows, shift = everything
            continue
        lows = lows + (bins << shift)
        if shift == 0:
            return lows.astype(integer).view(matrix.dtype)
        shift = max(shift - BIN_BITS, 0)


def _no_counts(n_classes: int) -> tuple[np.ndarray]:
    """The first and last count of a class are its positive entries below and above the window."""
    return (np.zeros((n_classes, N_BINS + 2), np.int64),)


def _add_bins(
    lows: np.ndarray, shift: int, guess: np.integer, classes: np.ndarray | None, block: Block, counts: np.ndarray
) -> None:
    bits = block.data.view(guess.dtype)
    if classes is not None:
        _bin_by_class(block, bits, classes, lows, shift, counts)
        return
    high = min(int(lows[0]) + (N_BINS << shift) - 1, np.iinfo(guess.dtype).max)
    _bin_window(bits, guess.dtype.type(lows[0]), guess.dtype.type(high), shift, guess, counts[0])


@kernel
def _bin_by_class(
    block: Block, bits: np.ndarray, classes: np.ndarray, lows: np.ndarray, shift: int, counts: np.ndarray
) -> None:
    for line in range(len(block.indptr) - 1):
        for entry in range(np.uint64(block.indptr[line]), np.uint64(block.indptr[line + 1])):
            code = classes[block.indices[entry]] if block.by_row else classes[block.start + line]
            if code >= 0 and bits[entry] > 0:
                counts[code, 1 + min(max((bits[entry] - lows[code]) >> shift, -1), N_BINS)] += 1


@kernel
def _bin_window(bits: np.ndarray, low: int, high: int, shift: int, guess: int, counts: np.ndarray) -> None:
    """Few entries lie in the window, so vector instructions mark them and merely count the rest.

    Entries equal to `guess` are counted in that way too, because in raw counts they are the majority.
    """
    marks = np.zeros(CHUNK, np.uint8)
    words = marks.view(np.uint64)
    for start in range(0, len(bits), CHUNK):
        chunk = bits[start : start + CHUNK]
        n_below = n_above = n_guessed = np.int32(0)  # Narrow counters fit more to a vector.
        for place in range(len(chunk)):
            value = chunk[place]
            n_below = np.int32(n_below + ((value > 0) & (value < low)))
            n_above = np.int32(n_above + (value > high))
            n_guessed = np.int32(n_guessed + (value == guess))
            marks[place] = (value >= low) & (value <= high) & (value != guess)
        for place in range(len(chunk), CHUNK):
            marks[place] = 0
        counts[0] += n_below
        counts[-1] += n_above
        if low <= guess <= high:
            counts[1 + ((guess - low) >> shift)] += n_guessed
        for first in range(0, CHUNK, 64):
            for place in range(first, first + 64, 16):
                prefetch(chunk, place + 2 * CHUNK)
            marked = np.uint64(0)  # Bit 8 * i + j is the mark of entry first + 8 * j + i.
            for word in range(8):
                marked |= words[first // 8 + word] << np.uint64(word)
            while marked:
                bit = np.int64(trailing_zeros(marked))
                counts[1 + ((chunk[first + 8 * (bit & 7) + (bit >> 3)] - low) >> shift)] += 1
                marked &= marked - np.uint64(1)
