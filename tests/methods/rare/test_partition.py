import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from scplug._core.blocks import from_dense
from scplug._core.matrix import Matrix
from scplug._methods.rare import neighbours, partition
from scplug._methods.rare.genes import variable_genes


@given(st.integers(1, 30), st.integers(1, 70), st.sampled_from([np.float32, np.float64]), st.integers(0, 99))
def test_scores_match_the_papers_procedure(n_cells, n_genes, dtype, seed):
    values = np.random.default_rng(seed).poisson(0.7, (n_cells, n_genes)).astype(dtype)
    thresholds, turns = partition.draw_rounds(n_genes, 0, 4, seed)
    expected = np.zeros(n_cells)
    for threshold, turn in zip(thresholds.T, turns.T, strict=True):
        unassigned, groups = np.ones(n_cells, bool), []
        for gene in np.argsort(turn)[:50]:
            groups.append(unassigned & (values[:, gene] >= threshold[gene]))
            unassigned = unassigned & ~groups[-1]
        for group in filter(np.any, [*groups, unassigned]):
            expected[group] -= 2 * np.log(group.mean())
    found = partition.rarity(partition.first_turns(from_dense(values, 0), thresholds, turns))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_fence_is_tukeys_and_needs_spread():
    assert partition.upper_fence(np.arange(5.0), 1.5) == 6
    assert partition.upper_fence(np.r_[np.ones(9), 5], 1.5) == np.inf


@pytest.mark.parametrize("share", [0, 0.01, 0.6, 1])
def test_the_neighbour_check_is_exact(share, monkeypatch):
    monkeypatch.setattr(neighbours, "QUERIES", 16)
    monkeypatch.setattr(neighbours, "REFERENCES", 23)
    rng = np.random.default_rng(0)
    points, flagged = rng.normal(size=(200, 3)), rng.permutation(200) < 200 * share
    nearest = cdist(points, points).argsort(axis=1)[:, 1:3]
    expected = flagged & flagged[nearest].all(axis=1)
    np.testing.assert_array_equal(neighbours.have_flagged_neighbours(points, flagged, 2), expected)


def test_variable_genes_are_the_overdispersed_ones_at_any_mean():
    rng = np.random.default_rng(0)
    rates = np.tile(np.geomspace(0.3, 30, 400), (500, 1))
    rates[:, ::20] *= rng.gamma(0.5, 2, (500, 20))
    chosen = variable_genes(Matrix.of(rng.poisson(rates)), 20)
    np.testing.assert_array_equal(np.flatnonzero(chosen), np.arange(0, 400, 20))
