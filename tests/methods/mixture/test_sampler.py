"""The sampler draws from the posterior that it claims to, and these proofs notice when it does not."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln, softmax

from scplug._methods.mixture import model, moves
from scplug._methods.mixture.chain import Chain, without_gaps

POINTS = np.array([[-1.2, 0.3], [-0.8, -0.2], [0.1, 0.9], [0.4, -0.6], [1.3, 0.2], [1.9, 1.1]])
PRIOR = model.Prior(6, mean_precision=0.3, degrees_of_freedom=5.0, expected_scale=np.array([1.5, 0.8]), alpha=1.3)


def textbook_posterior(points, scale, prior):
    """κₙ, νₙ, μₙ and Ψₙ."""
    n, mean = len(points), points.sum(axis=0) / max(len(points), 1)
    kappa, deviations = prior.mean_precision + n, points - mean
    psi = np.diag(scale) + deviations.T @ deviations + prior.mean_precision * n / kappa * np.outer(mean, mean)
    return kappa, prior.degrees_of_freedom + n, n * mean / kappa, psi


def log_predictive(point, members, scale, prior):
    kappa, nu, mean, psi = textbook_posterior(members, scale, prior)
    freedom = nu - len(point) + 1
    return stats.multivariate_t.logpdf(point, mean, psi * (kappa + 1) / (kappa * freedom), freedom)


def log_joint(points, labels, prior):
    """Seat the points one by one, by the urn's rule and Student's t."""
    total = 0.0
    for index, point in enumerate(points):
        members = points[:index][labels[:index] == labels[index]]
        total += np.log((len(members) or prior.alpha) / (index + prior.alpha))
        total += log_predictive(point, members, prior.expected_scale, prior)
    return total


def random_chain(seed, n, d):
    rng = np.random.default_rng(seed)
    prior = model.Prior(n, rng.uniform(0.01, 2), d + rng.uniform(1.5, 9), rng.uniform(0.5, 4, d), rng.uniform(0.2, 3))
    points = rng.normal(size=(n, d)) + 3 * rng.integers(2, size=(n, 1))
    return points, Chain(model.homogeneous(points), without_gaps(rng.integers(4, size=n)), prior, seed, 0)


PROBLEMS = {"seed": st.integers(0, 10**6), "n": st.integers(2, 25), "d": st.integers(1, 11)}


@given(**PROBLEMS)
def test_the_log_posterior_stays_exact_as_cells_move(seed, n, d):
    points, chain = random_chain(seed, n, d)
    scale_density = stats.expon.logpdf(chain.scale, scale=chain.prior.expected_scale).sum()
    for move in (chain.move_cells, chain.split_and_merge):
        move()
        assert chain.log_posterior() == pytest.approx(log_joint(points, chain.labels, chain.prior) + scale_density)


@given(**PROBLEMS)
def test_further_cells_join_the_component_with_the_largest_predictive_weight(seed, n, d):
    points, chain = random_chain(seed, n, d)
    groups = [points[chain.labels == label] for label in np.unique(chain.labels)]
    further = chain.rng.normal(1, 2, (4, d))
    weights = [[np.log(len(g)) + log_predictive(x, g, chain.scale, chain.prior) for g in groups] for x in further]
    labels, best = moves.best_components(model.homogeneous(further), chain.components, len(groups))
    np.testing.assert_array_equal(labels, np.argmax(weights, axis=1))
    np.testing.assert_allclose(best, np.max(weights, axis=1))


@given(**PROBLEMS)
def test_means_and_covariances_are_the_posterior_expectations(seed, n, d):
    points, chain = random_chain(seed, n, d)
    scatters = model.scatter_matrices(chain.cells, chain.labels)
    means, covariances = model.means_and_covariances(scatters, chain.scale, chain.prior)
    for label in np.unique(chain.labels):
        _, nu, mean, psi = textbook_posterior(points[chain.labels == label], chain.scale, chain.prior)
        np.testing.assert_allclose(means[label], mean)
        np.testing.assert_allclose(covariances[label], stats.invwishart.mean(nu, psi), atol=1e-10)


def test_the_number_of_components_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(moves, "MAX_COMPONENTS", 3)
    chain = Chain(model.homogeneous(POINTS), np.zeros(6, int), replace(PRIOR, alpha=1e9), 0, 0)
    for _ in range(20):
        chain.sweep()
    assert len(set(chain.labels)) == 3


# Exact enumeration. Sampling error leaves a total variation of about 0.04.

N_DRAWS, MAX_VARIATION = 12_000, 0.07


def canonical(labels):
    order = {}
    return tuple(order.setdefault(label, len(order)) for label in labels)


@cache
def exact_posterior():
    partitions = [(0,)]
    for _ in POINTS[1:]:
        partitions = [(*start, label) for start in partitions for label in range(max(start) + 2)]
    assert len(partitions) == 203
    return partitions, softmax([log_joint(POINTS, np.array(labels), PRIOR) for labels in partitions])


def total_variation(move):
    chain, visits = Chain(model.homogeneous(POINTS), np.zeros(6, int), PRIOR, 0, 0), Counter()
    for _ in range(N_DRAWS):
        move(chain)
        visits[canonical(chain.labels.tolist())] += 1
    partitions, probabilities = exact_posterior()
    return np.abs(np.array([visits[labels] for labels in partitions]) / N_DRAWS - probabilities).sum() / 2


@pytest.mark.parametrize("move", [Chain.move_cells, Chain.split_and_merge])
def test_each_move_visits_partitions_as_often_as_the_posterior_says(move):
    assert total_variation(move) < MAX_VARIATION


def test_enumeration_notices_an_urn_that_ignores_sizes(monkeypatch):
    monkeypatch.setitem(vars(PRIOR), "size_terms", PRIOR.size_terms - gammaln(np.maximum(np.arange(8), 1)))
    assert total_variation(Chain.move_cells) > 2 * MAX_VARIATION


def test_enumeration_notices_splits_that_ignore_the_proposal_probability(monkeypatch):
    allocate = moves._allocate
    monkeypatch.setattr(moves, "_try_split", moves._try_split.py_func)  # Uncompiled, it sees the next patch.
    monkeypatch.setattr(moves, "_allocate", lambda *arguments: 0 * allocate(*arguments))
    assert total_variation(Chain.split_and_merge) > 2 * MAX_VARIATION


# Geweke's test: if sweeps alternate with fresh data from the model, α and ψ must keep their priors.

N_BATCHES, BATCH, MAX_ERRORS = 25, 80, 4


def simulate(labels, scale, prior, rng):
    """Draw each component's Gaussian from the prior, and its points. ν₀ must be whole."""
    normals = rng.normal(size=(labels.max() + 1, int(prior.degrees_of_freedom), len(scale))) / np.sqrt(scale)
    roots = np.linalg.cholesky(np.linalg.inv(normals.mT @ normals))
    centres = rng.normal(size=(len(roots), len(scale))) / np.sqrt(prior.mean_precision)
    return np.einsum("nij,nj->ni", roots[labels], centres[labels] + rng.normal(size=(len(labels), len(scale))))


def geweke_errors():
    """By how many standard errors the means of α, of ψ, and of K given α miss those of the prior."""
    prior, rng = replace(PRIOR, alpha=None), np.random.default_rng(0)
    chain, misses = Chain(model.homogeneous(POINTS), np.zeros(6, int), prior, 0, 0), []
    for _ in range(N_BATCHES * BATCH):
        chain.cells = model.homogeneous(simulate(chain.labels, chain.scale, prior, rng))
        chain.update_hyperparameters()
        chain.move_cells()
        chain.labels = without_gaps(chain.labels)
        surplus = chain.labels.max() + 1 - np.sum(chain.alpha / (chain.alpha + np.arange(6)))
        quantiles = 1 - np.exp(-np.r_[chain.alpha, chain.scale / prior.expected_scale])
        misses.append([*(quantiles - 0.5), surplus])
    batches = np.reshape(misses, (N_BATCHES, BATCH, -1)).mean(axis=1)
    return np.abs(batches.mean(axis=0)) / stats.sem(batches)


def test_alpha_and_psi_keep_their_priors():
    assert geweke_errors().max() < MAX_ERRORS


def test_geweke_notices_a_miscounted_component_in_the_update_of_alpha(monkeypatch):
    draw = model.draw_concentration
    monkeypatch.setattr(model, "draw_concentration", lambda alpha, k, n, rng: draw(alpha, k + 1, n, rng))
    assert geweke_errors()[0] > MAX_ERRORS


def test_geweke_notices_wrong_degrees_of_freedom_in_the_update_of_psi(monkeypatch):
    draw, wrong = model.draw_scale, replace(PRIOR, degrees_of_freedom=PRIOR.degrees_of_freedom - 2)
    monkeypatch.setattr(model, "draw_scale", lambda scatters, scale, _, rng: draw(scatters, scale, wrong, rng))
    assert geweke_errors()[1:3].max() > MAX_ERRORS
