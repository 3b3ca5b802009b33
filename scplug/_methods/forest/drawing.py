"""Drawing a node's candidate inputs without replacement, evenly or in proportion to weights."""

import numpy as np

from scplug._core.jit import inline, kernel
from scplug._core.seeds import random_below, random_uniform


def sum_trees(weights: np.ndarray) -> np.ndarray:
    """Put each row of `weights` in the second half of a binary tree, whose node i sums nodes 2i and 2i + 1."""
    n_leaves = 1 << (weights.shape[1] - 1).bit_length()
    levels = [np.pad(weights.astype(float), ((0, 0), (0, n_leaves - weights.shape[1])))]
    while levels[-1].shape[1] > 1:
        levels.append(levels[-1][:, ::2] + levels[-1][:, 1::2])
    return np.hstack([np.zeros((len(weights), 1)), *levels[::-1]])


@inline
def draw_evenly(pool: np.ndarray, n_drawn: int, state: np.ndarray) -> int:
    """Draw from `pool[n_drawn:]`, and move the choice to the front of that part."""
    position = n_drawn + random_below(state, len(pool) - n_drawn)
    pool[n_drawn], pool[position] = pool[position], pool[n_drawn]
    return pool[n_drawn]


@kernel
def draw_by_weight(tree: np.ndarray, state: np.ndarray) -> tuple[int, float]:
    """Draw a leaf of a sum tree whose total is positive, and take its weight out. Return both."""
    node, point = 1, random_uniform(state) * tree[1]
    while 2 * node < len(tree):
        node *= 2
        if point >= tree[node] and tree[node + 1] > 0:
            point -= tree[node]
            node += 1
    leaf, weight = node - len(tree) // 2, tree[node]
    set_weight(tree, leaf, 0.0)
    return leaf, weight


@kernel
def set_weight(tree: np.ndarray, leaf: int, weight: float) -> None:
    """Change a leaf. Its ancestors are summed afresh, since subtracting a huge weight would lose the small ones."""
    node = leaf + len(tree) // 2
    tree[node] = weight
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]
