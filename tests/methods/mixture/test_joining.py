import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score as ari

from scplug._methods.mixture import consensus, joining, model
from scplug._methods.mixture.chain import Draw


def blobs(distance, d, n=400):
    truth = np.arange(2 * n) // n
    return np.random.default_rng(0).normal(size=(2 * n, d)) + distance * np.outer(truth, np.eye(d)[0]), truth


def regroup(points, labels):
    n, d = points.shape
    prior = model.Prior(n, 0.01, 2 * d + 1, np.full(d, float(d)), None)
    joiner = joining.Joiner(model.homogeneous(points), np.ones(n), joining.nearest_neighbours(points, 1), prior, 1.0)
    return joiner.regroup(Draw(labels.astype(np.int64), prior.expected_scale))


def test_neighbours_are_the_nearest_other_cells():
    points, _ = blobs(3, 5)
    np.testing.assert_array_equal(joining.nearest_neighbours(points, 2), cdist(points, points).argsort()[:, 1:15])


@pytest.mark.parametrize("distance", [3, 4, 6])
def test_the_saddle_of_two_gaussians_is_that_of_their_smoothed_density(distance):
    points, truth = blobs(distance, 1, 200_000)
    grid, offsets = np.linspace(0, distance, 101)[:, None], np.linspace(-1, 1, 201)
    density = sum(stats.norm.pdf(grid + offsets * distance / 5, mean) for mean in (0, distance)) @ (1 - offsets**2)
    found = joining.saddle_ratio(points[:, 0], truth == 1, np.ones(len(truth)), 0)
    assert found == pytest.approx(density.min() / density.max(), abs=0.01)


def test_weights_undo_a_dip_that_only_sampling_made():
    positions = np.r_[np.linspace(0, 1, 5000), np.linspace(1, 2, 500), np.linspace(2, 3, 5000)]
    weights = np.repeat([0.1, 1, 0.1], [5000, 500, 5000])
    assert joining.saddle_ratio(positions, positions > 1.5, np.ones(len(weights)), 1) < 0.2
    assert joining.saddle_ratio(positions, positions > 1.5, weights, 1) > 0.95


def test_bisection_minimises_the_sum_of_squares():
    values = np.random.default_rng(0).gamma(1, size=60)
    costs = {
        cut: sum(part.var() * len(part) for part in (values[values <= cut], values[values > cut]))
        for cut in np.sort(values)[:-1]
    }
    assert ari(joining.bisect(np.outer(values, [1, -2])), values > min(costs, key=costs.get)) == 1


@pytest.mark.parametrize("d", [1, 2, 20])
def test_slices_of_a_blob_are_joined_and_two_blobs_are_not(d):
    points, truth = blobs(8, d)
    slices = 2 * truth + (points[:, 0] > 8 * truth)
    draw, owners = regroup(points, slices)
    assert ari(draw.labels, slices) == ari(owners[draw.labels], truth) == 1


def test_a_component_that_spans_a_gap_is_divided():
    points, truth = blobs(5, 20)
    draw, owners = regroup(points, 0 * truth)
    assert owners.tolist() == [0, 1]
    assert ari(draw.labels, truth) > 0.9


def test_the_medoid_keeps_a_small_cluster_that_most_draws_have():
    truth = np.repeat([0, 1, 2], [500, 490, 10])
    draws = [np.minimum(truth, 1), *(truth.copy() for _ in range(4))]
    for index, draw in enumerate(draws[1:]):
        draw[15 * index : 15 * index + 15] = 1
    assert consensus.medoid(draws) > 0


def test_the_vote_overrules_the_reference_whatever_the_labels_are_called():
    truth = np.repeat([0, 1], 50)
    reference = np.r_[1, truth[1:]]
    winners, shares = consensus.vote([reference, truth, 1 - truth], reference)
    np.testing.assert_array_equal(winners, truth)
    np.testing.assert_allclose(shares[[0, 1, 99]], [2 * 0.98 / 3, (1 + 2 * 0.98) / 3, 1])
