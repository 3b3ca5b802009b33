"""The default method: boosted stumps and correlations, weighed by their evidence, knock-outs and priors."""

import numpy as np

from scplug._methods.forest.binning import Binned, correlations
from scplug._methods.forest.boosting import boost
from scplug._methods.forest.evidence import discount, moments
from scplug._methods.network.study import Shared, Target

_TOTAL_RATE = 10.0  # the learning rate times the number of stumps, so that more stumps only reduce chance
_FASTEST_RATE = 0.5
_SHARE_DRAWN = 0.2  # of the candidates, for each stump; at least their root
_BOOSTED_PART = 0.25
_CHANCE_GAIN = 32.0  # a deviance that stumps rarely find in noise
_CHANCE_OF_ONE = 12.0  # and one that a single correlation rarely reaches
_CHANCE_PER_CANDIDATE = 1.1  # just above the mean deviance of a target that is noise
_SLIGHT_FIT = 0.3  # over the number of candidates: the summed r² at which a target's edges count half
_PRIOR_GAIN = 4.0  # a prior's strongest edges count this many times over


def boosted(shared: Shared, target: Target, n_trees: int, state: np.ndarray) -> np.ndarray:
    """Score the regulators of one target, on a scale that all targets share."""
    assert shared.overlaps is not None
    binned, left_out, candidates = shared.binned, shared.own_knockouts(target.gene), target.candidates
    response = target.values if shared.transitions is None else shared.transitions.innovation(target.values)
    if left_out.all() or not len(candidates):
        return np.zeros(binned.n_inputs)
    settings = {"n_stumps": n_trees, "n_draws": round(max(_SHARE_DRAWN * len(candidates), len(candidates) ** 0.5))}
    rate = min(_TOTAL_RATE / n_trees, _FASTEST_RATE)
    jointly = boost(binned, shared.overlaps, response, left_out, candidates, rate=rate, state=state, **settings)
    if left_out.any():
        response = np.where(left_out, response[~left_out].mean(), response)
    correlation = target.correlations if response is target.values else correlations(binned, response)
    alone = _deviances(binned, response, correlation) * (shared.regulators != target.gene)
    # Among few candidates any has a large share, however little it explains.
    fit = _switch(np.maximum(alone, jointly).sum() / len(response) * len(candidates) / _SLIGHT_FIT, 1)
    scores = fit * _blend(jointly, alone, len(candidates)) * np.prod(1 + (_PRIOR_GAIN - 1) * target.priors, axis=0)
    if shared.effects is None:
        return scores
    return np.sqrt(scores * shared.effects.support(target.values, target.gene, target.correlations))


def _deviances(binned: Binned, response: np.ndarray, correlation: np.ndarray) -> np.ndarray:
    """Give each regulator's n·r², weighed by its evidence."""
    *_, skewness = moments(response[response != 0], len(response))
    return len(response) * correlation**2 * discount(correlation * binned.input_skewness * skewness)


def _blend(jointly: np.ndarray, alone: np.ndarray, n_candidates: int) -> np.ndarray:
    """Average the shares of both kinds of gain, and fade out targets and edges that look like noise."""
    alone = np.maximum(alone, jointly - _CHANCE_GAIN)  # Correlation misses what is not monotonic.
    if not jointly.any() or not alone.any():
        return np.zeros_like(alone)
    chance = max(_CHANCE_PER_CANDIDATE * n_candidates, n_candidates + _CHANCE_OF_ONE)
    shares = _BOOSTED_PART * jointly / jointly.sum() + (1 - _BOOSTED_PART) * alone / alone.sum()
    strength = _switch((alone + jointly) / _CHANCE_OF_ONE, 1)
    return shares * strength * _switch(alone.sum() / chance, 8)


def _switch(ratio: np.ndarray, steepness: int) -> np.ndarray:
    return ratio**steepness / (1 + ratio**steepness)
