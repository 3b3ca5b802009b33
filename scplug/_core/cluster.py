"""Running tasks on Dask. Imported only once a Dask array or client has been passed in."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import dask
import numpy as np

from scplug._core.threads import progress

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


def compute_in_order(tasks: Sequence[Any], description: str) -> Iterator[Any]:
    """Yield the results of delayed `tasks`."""
    yield from dask.compute(*tasks)


def compute_sum(tasks: Sequence[Any], description: str) -> tuple[np.ndarray, ...]:
    """Add up delayed tuples of arrays, on the workers."""
    while len(tasks) > 1:
        tasks = [dask.delayed(_add)(*tasks[first : first + 4]) for first in range(0, len(tasks), 4)]
    return tasks[0].compute()


def _add(*parts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return tuple(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True))


def cluster_map(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], *, client: Any, description: str
) -> Iterator[Result]:
    """Yield ``work(shared, item)`` in order, computed on the workers of `client`, each of which gets `shared` once."""
    root = dask.delayed(shared, traverse=False)
    futures = client.compute([dask.delayed(work)(root, dask.delayed(item, traverse=False)) for item in items])
    try:
        for future in progress(futures, description):
            yield future.result()
    finally:
        client.cancel(futures)
