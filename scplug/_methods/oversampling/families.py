"""Which real cells make new ones, and how many each."""

from dataclasses import dataclass

import numpy as np

from scplug._core.seeds import generator


@dataclass(frozen=True)
class Families:
    """The cells of one class in one batch are a family. New cells take after one family only.

    The *pool* is the cells of all families that grow. Positions refer to it.
    """

    labelled: np.ndarray  # mask over all cells
    pool: np.ndarray  # likewise
    members: list[np.ndarray]  # each family's positions
    classes: np.ndarray  # each family's class
    parents: np.ndarray  # each new cell's parent's position, family by family


def plan_families(classes: np.ndarray, batches: np.ndarray, n_new: np.ndarray, seed: int) -> Families:
    """Choose parents for the `n_new` cells of each class. A class of -1 marks cells that take no part.

    Within a class, every cell has equally many children and every batch keeps its share, both to within one.
    """
    shuffled = generator(seed, "parents").permutation(np.flatnonzero(classes >= 0))
    ordered = shuffled[np.lexsort((batches[shuffled], classes[shuffled]))]
    sizes = np.bincount(classes[ordered], minlength=len(n_new))
    n_children = np.concatenate(
        [_spread(total, size) for total, size in zip(n_new.tolist(), sizes.tolist(), strict=True)]
    )

    starts = np.flatnonzero(np.r_[True, (np.diff(classes[ordered]) != 0) | (np.diff(batches[ordered]) != 0)])
    grows = np.add.reduceat(n_children, starts) > 0
    members = [cells for cells, growing in zip(np.split(ordered, starts[1:]), grows, strict=True) if growing]
    pool = np.zeros(len(classes), bool)
    for cells in members:
        pool[cells] = True
    positions = pool.cumsum() - 1
    return Families(
        classes >= 0,
        pool,
        [positions[cells] for cells in members],
        classes[ordered[starts[grows]]],
        positions[np.repeat(ordered, n_children)],
    )


def _spread(total: int, n_parts: int) -> np.ndarray:
    """Split a whole number so that any run of parts gets its share to within one."""
    quotient, remainder = divmod(total, n_parts)
    return quotient + np.diff(np.arange(n_parts + 1) * remainder // n_parts)
