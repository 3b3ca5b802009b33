"""Random forests of full-depth regression trees.

On sparse inputs a split tends to peel a few rows off a large node. A tree is therefore grown along its larger
children, tracked by one histogram of all inputs from which the peeled rows are subtracted.
"""

from typing import NamedTuple

import numpy as np

from scplug._core.jit import kernel
from scplug._core.seeds import random_below
from scplug._methods.forest.binning import MAX_BINS, Binned
from scplug._methods.forest.drawing import draw_by_weight, draw_evenly, set_weight, sum_trees
from scplug._methods.forest.splitting import NO_SPLIT, Node, Split, leaf_kernel, partition, scan_histogram, scan_rows

MAX_ROWS = 2**24 - 1  # leaves 14 bits for the response
_FEWEST_ROWS_TO_TRACK = 10  # smaller nodes are quicker to read afresh
_MOST_ENTRIES_PER_DRAW = 8  # and so are all nodes, where rows are longer than this


class _Sample(NamedTuple):
    rows: np.ndarray  # those in the bootstrap sample, node by node
    packed: np.ndarray  # per row: its response and a count of 1, or 0 if left out
    sampled: np.ndarray  # per row: `packed`, times how often it was drawn
    count_bits: int
    histograms: np.ndarray  # inputs × bins, of the tracked node
    uppers: np.ndarray  # room for `scan_histogram`
    empty: np.ndarray  # and for `scan_rows`


class _Draws(NamedTuple):
    candidates: np.ndarray
    n_draws: int
    priors: np.ndarray  # one sum tree over the candidates per prior; none for even draws
    drawn: np.ndarray
    drawn_weights: np.ndarray
    state: np.ndarray


def grow_forest(
    binned: Binned,
    bins: np.ndarray,
    response: np.ndarray,
    left_out: np.ndarray,
    candidates: np.ndarray,
    *,
    n_trees: int,
    state: np.ndarray,
    priors: np.ndarray | None = None,
    largest_leaf: int = 1,
) -> np.ndarray:
    """Sum each input's gain over `n_trees` trees, in units of the response's squared range.

    `bins` is ``dense_bins(binned)``. A node of more than `largest_leaf` rows tries the root of the number of
    `candidates`, drawn by one of the `priors` (rows of weights, one per candidate) if there are any.
    Rows in the mask `left_out` are ignored.
    """
    n_rows, n_inputs, n_candidates = binned.n_rows, binned.n_inputs, len(candidates)
    gains = np.zeros(n_inputs)
    if not n_candidates or left_out.all() or not np.ptp(response):
        return gains
    count_bits = n_rows.bit_length()
    unit = 2.0 ** min(62 - 2 * count_bits, 30)
    packed = (np.rint((response - response.min()) / np.ptp(response) * unit).astype(np.int64) << count_bits) + 1
    packed[left_out] = 0
    histograms = np.zeros((n_inputs, MAX_BINS), np.int64), *np.zeros((2, MAX_BINS), np.int64)
    sample = _Sample(np.empty(n_rows, np.uint32), packed, np.empty_like(packed), count_bits, *histograms)
    priors = np.zeros((0, n_candidates)) if priors is None else priors
    drawn = np.empty_like(candidates), np.empty(n_candidates)
    draws = _Draws(candidates.copy(), int(np.sqrt(n_candidates)), sum_trees(priors), *drawn, state)
    is_sparse = len(binned.row_bins) <= _MOST_ENTRIES_PER_DRAW * draws.n_draws * n_rows
    fewest_tracked = _FEWEST_ROWS_TO_TRACK if is_sparse else n_rows + 1
    _grow(binned, bins, sample, draws, n_trees, largest_leaf, fewest_tracked, gains)
    return gains / unit**2


@kernel
def _grow(
    binned: Binned,
    bins: np.ndarray,
    sample: _Sample,
    draws: _Draws,
    n_trees: int,
    largest_leaf: int,
    fewest_tracked: int,
    gains: np.ndarray,
) -> None:
    waiting = np.empty((binned.n_rows, 3), np.int64)
    count_mask = (1 << sample.count_bits) - 1
    for _ in range(n_trees):
        waiting[0, 0], waiting[0, 1], waiting[0, 2] = _bootstrap(sample, draws.state)
        n_waiting = 1
        while n_waiting:
            n_waiting -= 1
            node = Node(np.uint64(waiting[n_waiting, 0]), np.uint64(waiting[n_waiting, 1]), waiting[n_waiting, 2])
            tracked = bool(node.stop - node.start >= fewest_tracked)
            if tracked:
                _track(binned, sample, node, np.int64(1))
            while node.total & count_mask > largest_leaf and _varies(sample, node):
                split = _best_split(bins, sample, draws, node, tracked)
                if split.gain < 0:
                    break
                gains[split.column] += split.gain / (node.total & count_mask)
                node, peeled = partition(bins[split.column], sample.rows, node, split)
                if tracked:
                    _track(binned, sample, peeled, np.int64(-1))
                waiting[n_waiting, 0], waiting[n_waiting, 1], waiting[n_waiting, 2] = peeled
                n_waiting += 1
            if tracked:
                _track(binned, sample, node, np.int64(-1))


@leaf_kernel
def _bootstrap(sample: _Sample, state: np.ndarray) -> Node:
    n_rows, n_distinct, total = len(sample.packed), 0, 0
    for row in range(n_rows):
        sample.sampled[row] = 0
    for _ in range(n_rows):
        row = random_below(state, n_rows)
        sample.sampled[row] += sample.packed[row]
    for row in range(n_rows):
        sample.rows[n_distinct] = row
        n_distinct += sample.sampled[row] != 0
        total += sample.sampled[row]
    return Node(np.uint64(0), np.uint64(n_distinct), total)


@leaf_kernel
def _varies(sample: _Sample, node: Node) -> bool:
    first = sample.packed[sample.rows[node.start]]
    for position in range(node.start, node.stop):  # noqa: SIM110 (numba has no `any` over generators)
        if sample.packed[sample.rows[position]] != first:
            return True
    return False


@leaf_kernel
def _track(binned: Binned, sample: _Sample, node: Node, sign: np.int64) -> None:
    """Add the node's rows to the histograms of all inputs, or take them out."""
    for position in range(node.start, node.stop):
        row = sample.rows[position]
        weight = sign * sample.sampled[row]
        for entry in range(binned.row_starts[row], binned.row_starts[row + 1]):
            sample.histograms[binned.row_inputs[entry], binned.row_bins[entry]] += weight


@leaf_kernel
def _best_split(bins: np.ndarray, sample: _Sample, draws: _Draws, node: Node, tracked: bool) -> Split:
    """Try `n_draws` inputs, and more while all are constant."""
    best, n_drawn = NO_SPLIT, 0
    prior = random_below(draws.state, len(draws.priors)) if len(draws.priors) else -1
    while n_drawn < draws.n_draws or (best.gain < 0 and n_drawn < len(draws.candidates)):
        if prior < 0:
            column = draw_evenly(draws.candidates, n_drawn, draws.state)
        elif draws.priors[prior, 1] > 0:
            draws.drawn[n_drawn], draws.drawn_weights[n_drawn] = draw_by_weight(draws.priors[prior], draws.state)
            column = draws.candidates[draws.drawn[n_drawn]]
        else:
            break
        n_drawn += 1
        if tracked:
            best = scan_histogram(sample.histograms[column], sample.uppers, column, node.total, sample.count_bits, best)
        else:
            best = scan_rows(
                bins[column], sample.rows, node, sample.sampled, sample.empty, column, sample.count_bits, best
            )
    for position in range(n_drawn if prior >= 0 else 0):
        set_weight(draws.priors[prior], draws.drawn[position], draws.drawn_weights[position])
    return best
