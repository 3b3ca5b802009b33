from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from scplug._methods.markers.pvalues import adjusted, shuffle_pvalues
from scplug._methods.markers.strata import depth_strata


def tails(sizes, totals, members):
    """For every count that one gene can reach in a group: our p-value, and the exact one."""
    terms = [
        stats.hypergeom.pmf(np.arange(n + 1), *margins, n) for *margins, n in zip(sizes, totals, members, strict=True)
    ]
    masses = reduce(np.convolve, terms)
    counts = np.flatnonzero(masses > 1e-280)
    strata = np.repeat(np.arange(len(sizes)), sizes)
    groups = np.concatenate([np.arange(size) >= n for size, n in zip(sizes, members, strict=True)]).astype(int)
    detected = np.array([counts, sum(totals) - counts], np.int32)
    in_strata = np.repeat(np.array(totals, np.uint16)[:, None], len(counts), axis=1)
    return shuffle_pvalues(detected, in_strata, groups, strata, 1)[0], masses[::-1].cumsum()[::-1][counts]


@given(st.integers(2, 800), st.floats(0, 1), st.floats(0, 1))
def test_one_stratum_is_hypergeometric(size, detection, share):
    np.testing.assert_allclose(*tails([size], [int(detection * size)], [int(share * size)]), rtol=1e-9)


@given(st.integers(0, 999), st.sampled_from([0.3, 5, 100]), st.sampled_from([0.2, 5]))
def test_several_strata_stay_near_the_exact_tail_and_err_upwards(seed, rarity, balance):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(10, 80, rng.integers(2, 9))
    totals, members = (rng.binomial(sizes, rng.beta(*shape, len(sizes))) for shape in ((1, rarity), (balance, 1)))
    ours, exact = tails(sizes, totals, members)
    assert (ours >= 0.75 * exact).all()
    assert (ours <= 2.5 * exact)[exact > 0.02].all()


def test_a_gene_seen_in_three_cells_is_calibrated():
    ours, exact = tails([500, 500], [1, 2], [5, 20])
    np.testing.assert_allclose(ours[:2], exact[:2], rtol=0.05)
    assert (exact[2:] <= ours[2:]).all()
    assert (ours[2:] <= 6 * exact[2:]).all()


@given(st.lists(st.sampled_from([0, 1e-9, 0.02, 1]) | st.floats(0, 1), min_size=1, max_size=40))
def test_adjustment_matches_scipy(pvals):
    with_untested = np.array([[1, *pvals, 1]], float)
    np.testing.assert_allclose(adjusted(with_untested, len(pvals))[0], [1, *stats.false_discovery_control(pvals), 1])


@pytest.mark.parametrize(("n_cells", "n_strata", "expected"), [(2000, 20, 20), (2000, 7, 7), (65, 20, 6), (5, 20, 1)])
def test_strata_are_balanced_and_fewer_on_small_data(n_cells, n_strata, expected):
    depths = np.random.default_rng(0).integers(10**5, size=(2, n_cells))
    sizes = np.bincount(depth_strata(*depths, np.zeros(n_cells, int), n_strata))
    assert len(sizes) == expected
    assert sizes.max() < 1.5 * sizes.min()


def test_strata_never_mix_batches_or_part_equal_cells():
    cells = np.random.default_rng(0).integers(3, size=(3, 900))
    strata = depth_strata(*cells, 20)
    assert len(set(zip(strata, cells[2], strict=True))) == strata.max() + 1
    assert len(set(zip(strata, *cells, strict=True))) == 27
