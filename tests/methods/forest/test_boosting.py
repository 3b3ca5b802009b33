from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from scplug._core.seeds import stream
from scplug._methods.forest import overlaps
from scplug._methods.forest.binning import dense_bins, quantise
from scplug._methods.forest.boosting import boost
from scplug._methods.forest.evidence import discount


def naive_boost(bins, response, n_stumps, rate):
    """Refit the residuals of every row, stump by stump."""
    residuals, gains = stats.zscore(response), np.zeros(len(bins))
    stumps = [(column, own > level) for column, own in enumerate(bins) for level in np.unique(own)[:-1]]
    leaves = np.array([stats.zscore(leaf.astype(float)) for _, leaf in stumps])
    weights = discount(leaves @ residuals / len(response) * stats.skew(leaves, axis=1) * stats.skew(response))
    for _ in range(n_stumps):
        slopes = leaves @ residuals / len(response)
        best, before = np.argmax(slopes**2 * weights), residuals @ residuals
        residuals = residuals - rate * slopes[best] * leaves[best]
        gains[stumps[best][0]] += (before - residuals @ residuals) * weights[best]
    return gains


@given(st.integers(0, 999), st.floats(0.4, 1), st.sampled_from([0, 0.2]), st.sampled_from([0, 8, 1000]))
def test_boosting_equals_refitting_the_rows_however_much_is_tabulated(seed, density, share_left_out, most_stumps):
    rng = np.random.default_rng(seed)
    values = rng.random((200, 4)) * (rng.random((200, 4)) < density)
    response, left_out = rng.poisson(np.exp(values @ [1, -1, 0.5, 0])).astype(float), rng.random(200) < share_left_out
    binned = quantise(sparse.csc_array(values), 5)
    with patch.object(overlaps, "MAX_STUMPS", most_stumps):
        table = overlaps.tabulate(binned)
    assert table.table.size <= most_stumps**2
    gains = boost(
        binned, table, response, left_out, np.arange(4), n_stumps=8, n_draws=200, rate=0.3, state=stream(seed)
    )
    expected = naive_boost(dense_bins(binned)[:, ~left_out], response[~left_out], 8, 0.3)
    np.testing.assert_allclose(gains, expected, rtol=0.01)
