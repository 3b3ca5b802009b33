"""The four methods, each as the gains of all regulators for one target."""

import numpy as np
from scipy import special

from scplug._methods.forest.binning import correlations
from scplug._methods.forest.boosting import boost
from scplug._methods.forest.trees import grow_forest
from scplug._methods.network.study import Shared, Target

_TOTAL_RATE = 10.0  # the learning rate times the number of stumps, so that more stumps only reduce chance
_FASTEST_RATE = 0.5
_PRIOR_GAIN = 4.0  # a prior's strongest edges count this many times over
_SMALLEST_P = 1e-300
_IRAFNET_LEAF = 5


def boosted(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Score regulators by boosted stumps, then by the knock-outs and priors."""
    assert shared.overlaps is not None
    response, transitions, effects = target.values, shared.transitions, shared.effects
    left_out = effects.knockouts.cells_lacking(target.gene) if effects else np.zeros(len(response), bool)
    if transitions:
        response = transitions.innovation(response)
        left_out = (transitions.before @ left_out > 0) | (transitions.after @ left_out > 0)
    n_draws, rate = int(np.sqrt(len(target.candidates))), min(_TOTAL_RATE / n_trees, _FASTEST_RATE)
    settings = {"n_stumps": n_trees, "n_draws": n_draws}
    gains = boost(shared.binned, shared.overlaps, response, left_out, target.candidates, rate=rate, state=state, **settings)
    if effects:
        gains *= effects.support(target.values, target.gene)
    return gains * np.prod(1 + (_PRIOR_GAIN - 1) * target.priors, axis=0)


def genie3(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Grow a forest on the target's values."""
    return _forest(shared, target.values, target.candidates, n_trees, state)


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
    gains = _forest(shared, response, np.arange(len(shared.regulators)), n_trees, state)
    return gains * (shared.regulators != target.gene)


def irafnet(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Grow a forest whose nodes draw their candidates by one of the priors."""
    priors = list(target.priors)
    if shared.transitions and shared.lagged:
        later = (shared.transitions.after @ target.values)[shared.transitions.moving]
        priors.append(_odds(slope_pvalues(correlations(shared.lagged, later), len(later))))
    if shared.effects:
        scores = np.nan_to_num(shared.effects.on_target(target.values, target.gene))
        priors.append((shared.effects.borrowing * _odds(2 * special.ndtr(-scores))).sum(axis=1))
    weights = np.array(priors)[:, target.candidates]
    weights[~weights.any(axis=1)] = 1  # A prior that is silent on this target favours no regulator.
    return _forest(shared, target.values, target.candidates, n_trees, state, weights, _IRAFNET_LEAF)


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
    candidates: np.ndarray,
    n_trees: int,
    state: np.ndarray,
    priors: np.ndarray | None = None,
    largest_leaf: int = 1,
) -> np.ndarray:
    assert shared.bins is not None
    priors = np.zeros((0, len(candidates))) if priors is None else priors
    inputs = shared.binned, shared.bins, response, candidates, priors
    return grow_forest(*inputs, n_trees=n_trees, largest_leaf=largest_leaf, state=state)


def lagged_correlations(shared: Shared, values: np.ndarray) -> np.ndarray:
    """Correlate each regulator with a gene, which in a series is taken one step later."""
    if shared.transitions is None:
        return correlations(shared.binned, values)
    later = shared.transitions.after @ values
    if shared.lagged:
        return correlations(shared.lagged, later[shared.transitions.moving])
    return correlations(shared.binned, later)


METHODS = {"auto": boosted, "genie3": genie3, "dyngenie3": dyngenie3, "irafnet": irafnet}
