"""A simulated regulatory network."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, special

from scplug._core.checks import check_count, check_number
from scplug._core.seeds import Seed, generator, resolve_seed

_STEP = 0.1  # of the integration, in lifetimes of a transcript
_STEPS_PER_SAMPLE = 5
_STEPS_TO_SETTLE = 100
_MOST_GENES = 2000


def regulatory_network(
    n_genes: int = 30,
    *,
    n_steady: int = 100,
    n_series: int = 10,
    n_times: int = 15,
    knockouts: bool = True,
    noise: float = 0.03,
    rng: Seed = 0,
) -> AnnData:
    """Simulate steady states, time series and knock-outs of a known network.

    Each gene but the first has one or two regulators among the genes before it, and follows
    dx/dt = logistic(Σ w·(regulator − ½) + b) − x. The basal activity b varies between steady states.
    A series starts from such a state and relaxes to the unperturbed one.

    Parameters
    ----------
    n_genes
        Size of the network.
    n_steady
        Number of steady states.
    n_series, n_times
        Number of time series, and of times in each.
    knockouts
        Whether to add one steady state per gene, with that gene held at 0.
    noise
        Standard deviation of the measurement error; values lie between about 0 and 1.
    rng
        Seed.

    Returns
    -------
    Samples × genes, with `obs` columns `kind`, `time`, `series` and `knockout`,
    and the true `source`, `target` and `sign` in ``uns["reference"]``.

    Examples
    --------
    >>> import scplug as scp
    >>> scp.datasets.regulatory_network().shape
    (280, 30)
    """
    check_count("n_genes", n_genes, 2, _MOST_GENES)
    for name, value in {"n_steady": n_steady, "n_series": n_series, "n_times": n_times}.items():
        check_count(name, value, 0)
    check_number("noise", noise, closed=True)
    random = generator(resolve_seed(rng), "regulatory network")
    weights, genes = _wire(n_genes, random), np.array([f"G{gene + 1}" for gene in range(n_genes)], object)
    n_knockouts = n_genes if knockouts else 0

    def settled(basal: np.ndarray, intact: np.ndarray | float = 1) -> np.ndarray:
        return _advance(np.full(basal.shape, 0.5), weights, basal, intact, _STEPS_TO_SETTLE)

    steady = settled(random.normal(size=(n_steady, n_genes)))
    knocked = settled(np.zeros((n_knockouts, n_genes)), 1 - np.eye(n_knockouts, n_genes))
    state, series = settled(random.normal(0, 2, (n_series, n_genes))), np.empty((n_series, n_times, n_genes))
    for time in range(n_times):
        series[:, time] = state
        state = _advance(state, weights, random.normal(0, 0.5, state.shape), 1, _STEPS_PER_SAMPLE)
    values = np.vstack([steady, knocked, series.reshape(-1, n_genes)])

    kinds = np.repeat(["steady", "knockout", "series"], [n_steady, n_knockouts, n_series * n_times])
    obs = pd.DataFrame({"kind": kinds}).rename(index=str)
    timed = obs.index[kinds == "series"]
    obs["time"] = pd.Series(np.tile(np.arange(n_times) * _STEP * _STEPS_PER_SAMPLE, n_series), timed)
    obs["series"] = pd.Series(np.repeat([f"S{number + 1}" for number in range(n_series)], n_times), timed)
    obs["knockout"] = pd.Series(genes[:n_knockouts], obs.index[kinds == "knockout"])
    sources, targets = np.nonzero(weights)
    reference = {
        "source": genes[sources],
        "target": genes[targets],
        "sign": np.sign(weights[sources, targets]).astype(int),
    }
    return AnnData(
        (values + random.normal(0, noise, values.shape)).astype(np.float32),
        obs.astype(dict.fromkeys(["kind", "series", "knockout"], "category")),
        pd.DataFrame(index=genes),
        {"reference": pd.DataFrame(reference).astype({"source": "category", "target": "category"})},
    )


def _wire(n_genes: int, random: np.random.Generator) -> np.ndarray:
    weights = np.zeros((n_genes, n_genes))
    for target in range(1, n_genes):
        appeal = 1 + np.count_nonzero(weights[:target], axis=1)  # Regulators with targets attract more: hubs.
        sources = random.choice(target, min(int(random.integers(1, 3)), target), replace=False, p=appeal / appeal.sum())
        weights[sources, target] = random.choice([-1, 1], len(sources), p=[0.35, 0.65]) * random.uniform(
            2, 5, len(sources)
        )
    return weights


def _advance(
    state: np.ndarray, weights: np.ndarray, basal: np.ndarray, intact: np.ndarray | float, n_steps: int
) -> np.ndarray:
    wiring = sparse.csc_array(weights)
    for _ in range(n_steps):
        state = state + _STEP * (intact * special.expit((state - 0.5) @ wiring + basal) - state)
    return state
