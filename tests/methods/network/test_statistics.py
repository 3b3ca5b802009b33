import numpy as np
import pytest
from scipy import stats

from scplug._methods.network.knockouts import Effects, Knockouts
from scplug._methods.network.published import slope_pvalues
from scplug._methods.network.significance import false_discovery_rates


def test_slope_pvalues_match_scipy():
    fit = stats.linregress(*np.random.default_rng(0).normal(size=(2, 12)))
    assert slope_pvalues(np.array([fit.rvalue]), 12) == pytest.approx([fit.pvalue])


def test_replicated_knockouts_are_a_score_test_against_controls():
    codes, values = np.repeat([-1, 0, 1], [30, 8, 5]), np.random.default_rng(0).normal(size=43)
    scores = Knockouts(codes, codes < 0, np.array([3, 4])).z_scores(values, gene=4)
    assert scores[0] == pytest.approx(np.sqrt(37) * np.corrcoef(values[:38], codes[:38])[0, 1], rel=0.02)
    assert np.isnan(scores[1])


def test_single_knockouts_are_compared_with_each_other():
    values = np.array([1.0, 2, 3, 10, -99])
    scores = Knockouts(np.arange(5), np.zeros(5, bool), np.arange(5)).z_scores(values, gene=4)
    np.testing.assert_allclose(scores[:4], (values[:4] - 2.5) / values[:4].std(ddof=1))


def test_an_edge_that_a_stronger_path_explains_is_damped():
    codes = np.repeat([-1, 0, 1], 50)
    knockouts, values = Knockouts(codes, codes < 0, np.arange(2)), np.repeat([0, -1, -5], 50) + np.tile([-1, 1], 75)
    chain, apart = np.array([[0, 0], [9, 0], [9, 0]]), np.array([[0, 0], [0, 0], [9, 0]])
    damped, plain = (
        Effects(knockouts, np.arange(2), np.arange(2), z).support(values, 5, np.zeros(3)) for z in (chain, apart)
    )
    assert damped[0] / damped[1] < 0.1 * plain[0] / plain[1]
    assert damped[2] == 1


def test_untested_regulators_borrow_by_jaccard_overlap():
    moved = 9 * np.array([[0, 1, 1], [0, 0, 1], [0, 0, 0], [0, 1, 1]])
    borrowing = Effects(None, np.arange(3), np.arange(3), moved).borrowing
    np.testing.assert_allclose(borrowing, [*np.eye(3), [2 / 3, 1 / 3, 0]])


def test_false_discovery_rates_count_decoys_and_never_fall():
    rates = false_discovery_rates(np.array([9.0, 8, 7, 6, 2]), np.array([6.5, 3, 3, 3, 3, 1]), 2)
    np.testing.assert_allclose(rates, [1 / 6, 1 / 6, 1 / 6, 2 / 8, 6 / 10])
