"""The three published methods, each as the gains of all regulators for one target."""

from typing import Any

import numpy as np
from scipy import special

from scplug._methods.forest.trees import grow_forest
from scplug._methods.network.study import Shared, Target

_SMALLEST_P = 1e-300
_IRAFNET_LEAF = 5
_FEWEST_STEADY_STATES = 20  # with fewer, iRafNet's trees also learn from the rows of the series


def genie3(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Grow a forest on the target's values."""
    return _forest(shared, target.values, shared.own_knockouts(target.gene), target.candidates, n_trees, state)


def dyngenie3(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Grow a forest on the target's production. The target stays among the inputs, but earns nothing."""
    assert shared.transitions is not None
    decay: float | np.ndarray
    if not isinstance(target.decay, str):
        decay = target.decay
    elif target.decay == "step":
        decay = shared.transitions.one_step_decay()
    else:
        decay = shared.transitions.decay_from_extremes(target.values, shared.lowest)
    response = shared.transitions.production(target.values, decay)
    gains = _forest(
        shared, response, shared.own_knockouts(target.gene), np.arange(len(shared.regulators)), n_trees, state
    )
    return gains * (shared.regulators != target.gene)


def irafnet(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Grow a forest whose nodes draw their candidates by one of the priors."""
    priors, left_out = list(target.priors), shared.own_knockouts(target.gene)
    if shared.transitions and shared.lagged:
        priors.append(_odds(slope_pvalues(target.correlations, shared.lagged.n_rows)))
        if np.count_nonzero(~shared.transitions.moving) >= _FEWEST_STEADY_STATES:
            left_out[shared.transitions.timeline] = True
    if shared.effects:
        scores = np.abs(np.nan_to_num(shared.effects.on_target(target.values, target.gene)))
        priors.append((shared.effects.borrowing * _odds(2 * special.ndtr(-scores))).sum(axis=1))
    weights = np.array(priors)[:, target.candidates]
    weights[~weights.any(axis=1)] = 1  # A prior that is silent on this target favours no regulator.
    return _forest(
        shared, target.values, left_out, target.candidates, n_trees, state, priors=weights, largest_leaf=_IRAFNET_LEAF
    )


def slope_pvalues(correlation: np.ndarray, n_rows: int) -> np.ndarray:
    """Test the slopes of simple regressions, two-sided."""
    if n_rows < 3:
        return np.ones(len(correlation))
    return special.betainc(n_rows / 2 - 1, 0.5, np.maximum(1 - correlation**2, 0))


def _odds(pvalues: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(pvalues, _SMALLEST_P) - 1


def _forest(
    shared: Shared,
    response: np.ndarray,
    left_out: np.ndarray,
    candidates: np.ndarray,
    n_trees: int,
    state: np.ndarray,
    **options: Any,
) -> np.ndarray:
    assert shared.bins is not None
    return grow_forest(
        shared.binned, shared.bins, response, left_out, candidates, n_trees=n_trees, state=state, **options
    )
