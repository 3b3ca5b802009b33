from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from scplug._core.seeds import stream
from scplug._methods.forest import trees
from scplug._methods.forest.binning import dense_bins, quantise
from scplug._methods.forest.drawing import draw_by_weight, sum_trees
from scplug._methods.forest.splitting import Node, Split, partition, scan_histogram, scan_rows


def forest(values, response, left_out=None, **options):
    binned = quantise(sparse.csc_array(values), 64)
    left_out = np.zeros(len(values), bool) if left_out is None else left_out
    candidates = np.arange(values.shape[1])
    return trees.grow_forest(binned, dense_bins(binned), response, left_out, candidates, state=stream(0), **options)


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    values = rng.poisson(np.linspace(0.1, 3, 9), (200, 9)).astype(float)
    return values, 2 * values[:, 1] + values[:, 4] * values[:, 7] / 3 + rng.normal(size=200)


@given(st.integers(0, 999), st.integers(2, 80), st.sampled_from([2, 9, 64]))
def test_both_scans_find_the_best_cut(seed, n_rows, n_bins):
    rng = np.random.default_rng(seed)
    bins = np.r_[0, n_bins - 1, rng.integers(n_bins, size=n_rows - 2)].astype(np.uint8)
    response, counts = rng.permutation(1000)[:n_rows], rng.integers(1, 4, n_rows)
    sampled, rows = counts * ((response << 10) + 1), np.arange(n_rows, dtype=np.uint32)
    node, none = Node(np.uint64(0), np.uint64(n_rows), sampled.sum()), Split(-1.0, 0, 0, 0)
    histogram, empty = np.bincount(bins, sampled, 64).astype(np.int64), np.zeros(64, np.int64)
    stump = DecisionTreeRegressor(max_depth=1).fit(bins[:, None], response, counts).tree_
    gain = stump.compute_feature_importances(normalize=False)[0] * counts.sum() ** 2
    split = scan_rows(bins, rows, node, sampled, empty, 0, 10, none)
    assert not empty.any()
    assert split.gain == pytest.approx(gain)
    assert scan_histogram(histogram, empty, 0, node.total, 10, none).gain == pytest.approx(gain)
    for child in partition(bins, rows, node, split):
        members = rows[child.start : child.stop]
        assert len(set(bins[members] < split.lowest_upper_bin)) == 1
        assert sampled[members].sum() == child.total


def test_importances_match_scikit_learn(regression):
    gains = forest(*regression, n_trees=1000)
    theirs = RandomForestRegressor(300, max_features="sqrt", random_state=0).fit(*regression).feature_importances_
    np.testing.assert_allclose(gains / gains.sum(), theirs, atol=0.015)


def test_tracked_histograms_change_nothing(regression):
    with patch.object(trees, "_MOST_ENTRIES_PER_DRAW", 0):
        afresh = forest(*regression, n_trees=20)
    np.testing.assert_allclose(forest(*regression, n_trees=20), afresh)


def test_rows_left_out_have_no_say(regression):
    values, _ = regression
    left_out = values[:, 3] > 1
    assert not forest(values, left_out.astype(float), left_out, n_trees=5).any()


def test_inputs_without_weight_are_never_drawn(regression):
    priors = np.eye(9)[[0, 2]] * 1e300 + np.eye(9)[[5, 5]]
    assert np.flatnonzero(forest(*regression, n_trees=20, priors=priors)).tolist() == [0, 2, 5]


def test_draws_follow_the_remaining_weights():
    state, seconds = stream(0), []
    for tree in sum_trees(np.tile([1.0, 0, 1e300, 3, 6], (3000, 1))):
        assert draw_by_weight(tree, state) == (2, 1e300)
        seconds.append(draw_by_weight(tree, state)[0])
    np.testing.assert_allclose(np.bincount(seconds) / 3000, [0.1, 0, 0, 0.3, 0.6], atol=0.03)
