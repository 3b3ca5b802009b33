"""The compiled moves of the collapsed sampler: Gibbs updates, and splits and merges.

Adding a cell z to a component multiplies the determinant of its moments S by 1 + h, where h = zᵀS⁻¹z is the cell's
leverage. With S⁻¹ and z zᵀ both kept as packed triangles, h is a single dot product.
"""

from typing import NamedTuple

import numpy as np

from scplug._core.jit import inline, kernel
from scplug._core.seeds import random_below, random_uniform
from scplug._methods.mixture.model import Prior

MAX_COMPONENTS = 500  # The prior is truncated here, far above what data asks for.
# Slots after those of the components: one that stays empty, and three in which proposals are built.
N_RESERVED = 4
# These are numpy integers, because numba compiles a helper anew for each Python integer that is passed to it.
EMPTY, FIRST, SECOND, BOTH = np.array([-1, -2, -3, -4])
JOIN, LEAVE = np.array([1, -1])
NEGLIGIBLE = -40.0  # A log weight this far below the best is under float64's resolution.
SMALLEST_RATIO = 1e-15  # of determinants, which rounding could otherwise make negative

vectorised = kernel(fastmath={"reassoc", "contract"})


class Components(NamedTuple):
    """Slots that hold one component each, or none where the size is 0."""

    sizes: np.ndarray
    log_dets: np.ndarray  # log det S
    inverses: np.ndarray  # the lower triangle of S⁻¹, row by row
    size_terms: np.ndarray  # see `Prior`
    degrees_of_freedom: float
    opening: float  # what the log posterior gains per component, before its cells count


def make_components(scatters: np.ndarray, scale: np.ndarray, alpha: float, prior: Prior) -> Components:
    """Fill the first slots from the `scatters` of the components' cells, given ψ and α."""
    empty = prior.empty_moments(scale)
    moments = np.concatenate([scatters + empty, empty[None]])
    rows, columns = np.tril_indices(len(empty))
    n_slots = max(min(prior.n_cells, MAX_COMPONENTS), len(scatters)) + N_RESERVED
    sizes, log_dets, inverses = np.zeros(n_slots, np.int64), np.zeros(n_slots), np.empty((n_slots, len(rows)))
    filled = np.r_[: len(scatters), EMPTY]
    sizes[: len(scatters)] = scatters[:, 0, 0]
    log_dets[filled] = np.linalg.slogdet(moments).logabsdet
    inverses[filled] = np.linalg.inv(moments)[:, rows, columns]
    opening = np.log(alpha) - prior.size_terms[0] + prior.degrees_of_freedom / 2 * log_dets[EMPTY]
    return Components(sizes, log_dets, inverses, prior.size_terms, float(prior.degrees_of_freedom), float(opening))


@kernel
def total_score(components: Components) -> float:
    """Sum the components' terms of the log posterior."""
    total = 0.0
    for slot in range(len(components.sizes) - N_RESERVED):
        if components.sizes[slot]:
            total += _score(components, components.sizes[slot], components.log_dets[slot])
    return total


@inline
def _score(components: Components, size: int, log_det: float) -> float:
    return components.opening + components.size_terms[size] - (components.degrees_of_freedom + size) / 2 * log_det


@inline
def _gain(components: Components, slot: int, leverage: float, step: int) -> float:
    """Find by how much a slot's score changes if a cell takes the `step` JOIN or LEAVE."""
    size, log_det = components.sizes[slot], components.log_dets[slot]
    changed = log_det + np.log(max(1 + step * leverage, SMALLEST_RATIO))
    return _score(components, size + step, changed) - _score(components, size, log_det)


@vectorised
def _pack_products(cell: np.ndarray, products: np.ndarray) -> None:
    start = np.uint64(0)
    for row in range(len(cell)):
        twice = 2 * cell[row]
        for column in range(np.uint64(row)):
            products[start + column] = twice * cell[column]
        start += np.uint64(row + 1)
        products[start - np.uint64(1)] = cell[row] * cell[row]


@inline
def _leverage(inverses: np.ndarray, slot: int, products: np.ndarray) -> float:
    total = 0.0
    for entry in range(len(products)):
        total += inverses[slot, entry] * products[entry]
    return total


@vectorised
def _update_inverse(inverse: np.ndarray, cell: np.ndarray, step: int, solved: np.ndarray) -> float:
    """Apply the Sherman-Morrison formula for S + step · z zᵀ, and return the ratio of the determinants."""
    start = np.uint64(0)
    for row in range(len(cell)):
        total, value = 0.0, cell[row]
        for column in range(np.uint64(row)):
            total += inverse[start + column] * cell[column]
            solved[column] += inverse[start + column] * value
        start += np.uint64(row + 1)
        solved[row] = total + inverse[start - np.uint64(1)] * value
    ratio = 1.0
    for row in range(len(cell)):
        ratio += step * solved[row] * cell[row]
    ratio = max(ratio, SMALLEST_RATIO)
    start = np.uint64(0)
    for row in range(len(cell)):
        factor = step * solved[row] / ratio
        for column in range(np.uint64(row + 1)):
            inverse[start + column] -= factor * solved[column]
        start += np.uint64(row + 1)
    return ratio


@kernel
def _move(components: Components, slot: int, cell: np.ndarray, step: int, scratch: np.ndarray) -> None:
    components.sizes[slot] += step
    if components.sizes[slot]:
        components.log_dets[slot] += np.log(_update_inverse(components.inverses[slot], cell, step, scratch))


@kernel
def _copy(components: Components, source: int, target: int) -> None:
    components.sizes[target], components.log_dets[target] = components.sizes[source], components.log_dets[source]
    for entry in range(components.inverses.shape[1]):
        components.inverses[target, entry] = components.inverses[source, entry]


@inline
def _free_slot(sizes: np.ndarray) -> int:
    for slot in range(len(sizes) - N_RESERVED):
        if sizes[slot] == 0:
            return slot
    return EMPTY


@kernel
def _choose(log_weights: np.ndarray, n_options: int, state: np.ndarray) -> int:
    best, total = -np.inf, 0.0
    for option in range(n_options):
        best = max(best, log_weights[option])
    for option in range(n_options):
        if log_weights[option] - best > NEGLIGIBLE:
            total += np.exp(log_weights[option] - best)
        log_weights[option] = total
    threshold, option = random_uniform(state) * total, 0
    while option < n_options - 1 and log_weights[option] <= threshold:
        option += 1
    return option


@vectorised
def gibbs_sweep(cells: np.ndarray, labels: np.ndarray, components: Components, state: np.ndarray) -> None:
    """Draw each cell's component in turn, given all others. Most cells stay, and then nothing is updated."""
    sizes, inverses = components.sizes, components.inverses
    products, log_weights = np.empty(inverses.shape[1]), np.empty(len(sizes))
    n_slots = len(sizes) - N_RESERVED
    while sizes[n_slots - 1] == 0:
        n_slots -= 1
    for index in range(len(cells)):
        cell, own = cells[index], labels[index]
        _pack_products(cell, products)
        for slot in range(n_slots):
            step = LEAVE if slot == own else JOIN
            if min(sizes[slot], sizes[slot] + step) > 0:
                log_weights[slot] = step * _gain(components, slot, _leverage(inverses, slot, products), step)
            else:
                log_weights[slot] = -np.inf
        alone = components.log_dets[EMPTY] + np.log(1 + _leverage(inverses, EMPTY, products))
        log_weights[n_slots] = _score(components, 1, alone)
        chosen = _choose(log_weights, n_slots + 1, state)
        if chosen == n_slots:
            chosen = own if sizes[own] == 1 else _free_slot(sizes)
        if chosen not in (own, EMPTY):
            if sizes[chosen] == 0:
                _copy(components, EMPTY, chosen)
            _move(components, own, cell, LEAVE, products)
            _move(components, chosen, cell, JOIN, products)
            labels[index], n_slots = chosen, max(n_slots, chosen + 1)


@kernel
def _shuffled_members(labels: np.ndarray, first: int, second: int, state: np.ndarray) -> np.ndarray:
    """List two cells, then the rest of their components in random order."""
    members, n_members = np.empty(len(labels), np.int64), 2
    members[0], members[1] = first, second
    for index in range(len(labels)):
        if labels[index] in (labels[first], labels[second]) and index not in (first, second):
            position = 2 + random_below(state, n_members - 1)
            members[n_members] = members[position]
            members[position] = index
            n_members += 1
    return members[:n_members]


@vectorised
def _allocate(
    cells: np.ndarray, members: np.ndarray, sides: np.ndarray, components: Components, state: np.ndarray, floor: float
) -> float:
    """Deal the members to FIRST and SECOND one by one, and return the log probability of that deal.

    Sides of 0 are drawn, the others are followed. The deal is given up once it is less likely than `floor`.
    """
    products, log_probability = np.empty(components.inverses.shape[1]), 0.0
    _copy(components, EMPTY, FIRST)
    _copy(components, EMPTY, SECOND)
    for position in range(len(members)):
        cell = cells[members[position]]
        if position >= 2:
            _pack_products(cell, products)
            odds = _gain(components, FIRST, _leverage(components.inverses, FIRST, products), JOIN)
            odds -= _gain(components, SECOND, _leverage(components.inverses, SECOND, products), JOIN)
            if sides[position] == 0:
                sides[position] = FIRST if random_uniform(state) * (1 + np.exp(-odds)) < 1 else SECOND
            log_probability -= np.logaddexp(0.0, -odds if sides[position] == FIRST else odds)
            if log_probability < floor:
                break
        _move(components, sides[position], cell, JOIN, products)
    return log_probability


@kernel
def _split_gain(components: Components, first: int, second: int, both: int) -> float:
    sizes, log_dets = components.sizes, components.log_dets
    apart = _score(components, sizes[first], log_dets[first]) + _score(components, sizes[second], log_dets[second])
    return apart - _score(components, sizes[both], log_dets[both])


@kernel
def _try_split(
    cells: np.ndarray, labels: np.ndarray, members: np.ndarray, components: Components, state: np.ndarray
) -> None:
    whole, free = labels[members[0]], _free_slot(components.sizes)
    sides = np.empty(len(members), np.int64)
    for position in range(len(members)):
        sides[position] = FIRST if position == 0 else SECOND if position == 1 else 0
    log_proposal = _allocate(cells, members, sides, components, state, -np.inf)
    gain = _split_gain(components, FIRST, SECOND, whole)
    if free != EMPTY and np.log(random_uniform(state)) < gain - log_proposal:
        _copy(components, FIRST, whole)
        _copy(components, SECOND, free)
        for position in range(len(members)):
            labels[members[position]] = whole if sides[position] == FIRST else free


@kernel
def _try_merge(
    cells: np.ndarray, labels: np.ndarray, members: np.ndarray, components: Components, state: np.ndarray
) -> None:
    first, second = labels[members[0]], labels[members[1]]
    larger, smaller = (first, second) if components.sizes[first] > components.sizes[second] else (second, first)
    sides, scratch = np.empty(len(members), np.int64), np.empty(cells.shape[1])
    _copy(components, larger, BOTH)
    for position in range(len(members)):
        sides[position] = FIRST if labels[members[position]] == first else SECOND
        if labels[members[position]] == smaller:
            _move(components, BOTH, cells[members[position]], JOIN, scratch)
    needed = np.log(random_uniform(state)) + _split_gain(components, first, second, BOTH)
    if _allocate(cells, members, sides, components, state, needed) > needed:
        _copy(components, BOTH, larger)
        components.sizes[smaller] = 0
        for member in members:
            labels[member] = larger


def split_or_merge(
    cells: np.ndarray, labels: np.ndarray, components: Components, state: np.ndarray, first: int, second: int
) -> None:
    """Make one of Dahl's sequentially allocated proposals: split two cells' component, or merge their two."""
    attempt = _try_split if labels[first] == labels[second] else _try_merge
    attempt(cells, labels, _shuffled_members(labels, first, second, state), components, state)


@vectorised
def best_components(cells: np.ndarray, components: Components, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the component that each further cell would most probably join, and the log of its weight."""
    labels, best = np.empty(len(cells), np.int64), np.empty(len(cells))
    products = np.empty(components.inverses.shape[1])
    for index in range(len(cells)):
        _pack_products(cells[index], products)
        labels[index], best[index] = 0, -np.inf
        for slot in range(n_components):
            gain = _gain(components, slot, _leverage(components.inverses, slot, products), JOIN)
            if gain > best[index]:
                labels[index], best[index] = slot, gain
    return labels, best
