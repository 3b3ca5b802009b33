"""One clustering from several draws."""

from itertools import combinations

import numpy as np

from scplug._methods.mixture.joining import contingency

CELLS_PER_VOTE = 50_000


def _mismatch(table: np.ndarray) -> float:
    """Average 1 − Jaccard between each row's cluster and its best match, by root size so that small ones count."""
    sizes = table.sum(axis=1)
    overlaps = table / np.maximum(np.add.outer(sizes, table.sum(axis=0)) - table, 1)
    return 1 - np.average(overlaps.max(axis=1), weights=np.sqrt(sizes))


def medoid(clusterings: list[np.ndarray]) -> int:
    """Find the clustering that is most like the others."""
    distances = np.zeros(len(clusterings))
    for first, second in combinations(range(len(clusterings)), 2):
        table = contingency(clusterings[first], clusterings[second])
        distances[[first, second]] += _mismatch(table) + _mismatch(table.T)
    return int(distances.argmin())


def vote(clusterings: list[np.ndarray], reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell a cluster of `reference`, and return it with its share of the vote.

    A cluster of a draw divides its vote as its cells are divided in the reference.
    """
    tables = [contingency(labels.astype(np.int64), reference) for labels in clusterings]
    ballots = [table / np.maximum(table.sum(axis=1, keepdims=True), 1) for table in tables]
    winners, shares = np.empty(len(reference), np.int64), np.empty(len(reference))
    for first in range(0, len(reference), CELLS_PER_VOTE):
        part = slice(first, first + CELLS_PER_VOTE)
        votes = np.sum([ballot[labels[part]] for ballot, labels in zip(ballots, clusterings, strict=True)], axis=0)
        winners[part], shares[part] = votes.argmax(axis=1), votes.max(axis=1) / len(clusterings)
    return winners, shares


def mean_rand_index(clusterings: list[np.ndarray]) -> float:
    """Average the adjusted Rand index over all pairs; NaN if there is no pair."""
    from sklearn.metrics import adjusted_rand_score

    scores = [adjusted_rand_score(first, second) for first, second in combinations(clusterings, 2)]
    return float(np.mean(scores)) if scores else np.nan
