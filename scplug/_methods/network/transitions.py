"""Turning time courses into the rows of a regression: a state, the state after it, and the time between."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scplug._methods.network.snapshots import are_snapshots, pair_cells, snapshot_stages

_FLOOR = 1e-6  # dynGENIE3's guard against the logarithm of zero
_ROUNDING = 1e-12


class _Series(NamedTuple):
    means: sparse.csr_array  # stages × cells
    times: np.ndarray


@dataclass(frozen=True)
class Transitions:
    """Rows as weighted means of cells, so that any gene's rows follow from its values. Steady states never end."""

    before: sparse.csr_array  # rows × cells
    after: sparse.csr_array
    elapsed: np.ndarray
    series: list[_Series]
    timeline: np.ndarray  # the cells that have a time, by series and time

    @property
    def moving(self) -> np.ndarray:
        """Mask of the rows that are not steady states."""
        return np.isfinite(self.elapsed)

    def production(self, values: np.ndarray, decay: float | np.ndarray) -> np.ndarray:
        """Find each row's Δx/Δt + αx: the part of a gene's change that regulators must explain."""
        before = self.before @ values
        return (self.after @ values - before) / self.elapsed + decay * before

    def innovation(self, values: np.ndarray) -> np.ndarray:
        """Find the change that a gene's own state does not explain, and for steady states that state itself.

        Each kind of row is standardised on its own, so that neither drowns the other.
        """
        state, change = self.before @ values, self.production(values, 0)[self.moving]
        largest = np.abs(values).max()
        response, own = np.empty(len(state)), _standardised(state[self.moving], largest)
        unexplained = change - min(np.mean(own * change), 0) * own
        response[self.moving] = _standardised(unexplained, largest / self.elapsed.min())
        response[~self.moving] = _standardised(state[~self.moving], largest)
        return response

    def one_step_decay(self) -> np.ndarray:
        """Give the rates α = 1/Δt, under which `production` is the next state. Steady states take their median."""
        return 1 / np.where(self.moving, self.elapsed, np.median(self.elapsed[self.moving]))

    def decay_from_extremes(self, values: np.ndarray, lowest: float) -> float:
        """Estimate α as if each series decayed exponentially, towards `lowest`, from one extreme to the other."""
        rates = [0.0]
        for series in self.series:
            course = series.means @ values
            extremes = [course.argmax(), course.argmin()]
            high, low = np.log(np.maximum(course[extremes] - lowest, _FLOOR))
            rates.append((high - low) / np.ptp(series.times[extremes]) if high > low else 0.0)
        return max(rates)


def _standardised(values: np.ndarray, scale: float) -> np.ndarray:
    if not len(values) or np.ptp(values) <= _ROUNDING * scale:
        return np.zeros(len(values))
    return (values - values.mean()) / values.std()


def group_means(codes: np.ndarray, cells: np.ndarray, n_cells: int) -> sparse.csr_array:
    """Make the groups × cells matrix that averages the `cells` with equal `codes`."""
    sizes = np.bincount(codes)
    return sparse.csr_array((1 / sizes[codes], (codes, cells)), (len(sizes), n_cells))


def find_transitions(times: np.ndarray, series: np.ndarray, regulators: sparse.csr_array, seed: int) -> Transitions:
    """Link each time of each series to the next. Cells whose time is NaN are steady states."""
    n_cells, timed = len(times), np.flatnonzero(~np.isnan(times))
    timeline = timed[np.lexsort((times[timed], series[timed]))]
    each_cell = sparse.eye_array(n_cells, format="csr")
    steady = each_cell[np.isnan(times)]
    rows, courses = [(steady, steady, np.full(steady.shape[0], np.inf))], []
    for cells in np.split(timeline, np.flatnonzero(np.diff(series[timeline])) + 1):
        stages = np.unique(times[cells], return_inverse=True)[1]
        if not stages.any():
            continue
        snapshots = are_snapshots(group_means(stages, cells, n_cells), regulators)
        stages = snapshot_stages(stages) if snapshots else stages
        means = group_means(stages, cells, n_cells)
        courses.append(_Series(means, means @ np.nan_to_num(times)))
        steps = np.diff(courses[-1].times)
        if not snapshots:
            rows.append((means[:-1], means[1:], steps))
            continue
        by_stage = np.split(cells, np.flatnonzero(np.diff(stages)) + 1)
        for (earlier, later), step in zip(pairwise(by_stage), steps, strict=True):
            rows.append((each_cell[earlier], pair_cells(regulators, earlier, later, seed), np.full(len(earlier), step)))
    if not courses:
        raise ValueError("No series has two different times. Check `time_key` and `series_key`, or leave them out.")
    before, after, elapsed = zip(*rows, strict=True)
    stacked = sparse.vstack(before, format="csr"), sparse.vstack(after, format="csr")
    return Transitions(*stacked, np.concatenate(elapsed), courses, timeline)
