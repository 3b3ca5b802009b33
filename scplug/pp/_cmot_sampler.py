"""`pp.cmot` as a step of an imbalanced-learn pipeline."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from sklearn.base import BaseEstimator

from scplug._core.seeds import Seed
from scplug.pp._cmot import cmot
from scplug.pp._cmot_annotations import PARENT


class CMOT(BaseEstimator):
    """Over-sample the training part of each fold, as a sampler in an imbalanced-learn pipeline.

    Such a pipeline resamples only while it is fitted, so no synthetic cell reaches a test set.
    imbalanced-learn is needed for the pipeline, not for this class.

    Parameters
    ----------
    method, n_obs, n_clusters, n_jobs, rng
        As in :func:`cmot`.

    Examples
    --------
    >>> import scanpy as sc
    >>> import scplug as scp
    >>> from imblearn.pipeline import make_pipeline
    >>> from sklearn.model_selection import cross_validate
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> pipeline = make_pipeline(scp.pp.CMOT(), KNeighborsClassifier())
    >>> scores = cross_validate(pipeline, adata.obsm["X_pca"], adata.obs["bulk_labels"], cv=3, scoring="f1_macro")
    >>> len(scores["test_score"])
    3
    """

    def __init__(
        self,
        *,
        method: Literal["auto", "centers"] = "auto",
        n_obs: int | Mapping[Any, int] | None = None,
        n_clusters: int | None = None,
        n_jobs: int | None = None,
        rng: Seed = 0,
    ) -> None:
        self.method = method
        self.n_obs = n_obs
        self.n_clusters = n_clusters
        self.n_jobs = n_jobs
        self.rng = rng

    def fit(self, X: Any, y: Any) -> Self:
        """Do nothing: a sampler keeps no state."""
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Add synthetic rows to the small classes.

        Parameters
        ----------
        X
            Cells × features: an array, a sparse matrix or a data frame.
        y
            One class per cell.

        Returns
        -------
        `X` and `y`, of the types given, with the new rows after the real ones.
        """
        values = _as_matrix(X)
        y = y if isinstance(y, pd.Series) else np.asarray(y)
        if values.ndim != 2 or y.shape != values.shape[:1]:
            raise ValueError(f"`X` has shape {values.shape} and `y` {y.shape}. Pass a matrix, and one label per row.")
        adata = AnnData(values)
        adata.obs["y"] = pd.Series(y).array
        result = cmot(adata, "y", **self.get_params())
        parents = adata.obs_names.get_indexer(result.obs[PARENT].iloc[len(y) :])
        rows = np.r_[np.arange(len(y)), parents]
        return (
            pd.DataFrame(result.X, columns=X.columns) if isinstance(X, pd.DataFrame) else result.X,
            y.take(rows).reset_index(drop=True) if isinstance(y, pd.Series) else y[rows],
        )


def _as_matrix(X: Any) -> Any:
    if sparse.issparse(X):
        return X if X.format == "csc" else X.tocsr()
    values = np.asarray(X)
    return values.astype(float) if values.dtype == object else values
