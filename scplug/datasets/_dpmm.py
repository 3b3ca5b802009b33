"""A Gaussian mixture with known components."""

import numpy as np
import pandas as pd
from anndata import AnnData

from scplug._core.checks import check_count
from scplug._core.seeds import Seed, resolve_seed

WEIGHTS = (0.18, 0.10, 0.18, 0.25, 0.29)
MEANS = (
    (19.7, 6.5, 5.6, 28.6),
    (1.2, 7.2, 21.6, 20.6),
    (7.4, 0.2, 1.1, 1.0),
    (24.9, 26.4, 14.8, 4.6),
    (20.4, 9.2, 9.2, 1.1),
)
VARIANCES = (
    (3.5, 7.9, 4.7, 3.4),
    (6.4, 4.8, 4.7, 1.7),
    (2.8, 3.4, 3.7, 7.4),
    (9.0, 6.1, 4.8, 2.7),
    (9.0, 4.3, 5.9, 6.1),
)


def five_components(n_obs: int = 400, *, rng: Seed = 0) -> AnnData:
    """Simulate Zhang and Liu's mixture of five Gaussians in four dimensions.

    Parameters
    ----------
    n_obs
        How many points to draw. The paper has 400.
    rng
        The seed, or a generator to draw it from.

    Returns
    -------
    The points in `X`, each one's true component in ``obs["component"]``, and the true ``weights``, ``means`` and
    ``variances`` in ``uns["truth"]``.

    Examples
    --------
    >>> import scplug as scp
    >>> scp.datasets.five_components().shape
    (400, 4)
    """
    random = np.random.default_rng(resolve_seed(rng))
    truth = {"weights": np.array(WEIGHTS), "means": np.array(MEANS), "variances": np.array(VARIANCES)}
    codes = random.choice(len(WEIGHTS), check_count("n_obs", n_obs), p=WEIGHTS)
    points = random.normal(truth["means"][codes], np.sqrt(truth["variances"][codes]))
    adata = AnnData(points, uns={"truth": truth})
    adata.obs["component"] = pd.Categorical.from_codes(codes, pd.Index(list("ABCDE"), dtype=object))
    return adata
