import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.neighbors import KNeighborsClassifier

import scplug as scp
from tests.contract.tools import counts, plain


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, pd.DataFrame])
def test_the_sampler_gives_what_the_function_gives(form):
    adata = counts()
    expected = scp.pp.cmot(adata, "group", n_obs={"d": 50}, rng=3)
    X, y = scp.pp.CMOT(n_obs={"d": 50}, rng=3).fit_resample(form(adata.X), adata.obs["group"].tolist())
    np.testing.assert_array_equal(X if form is pd.DataFrame else plain(X), expected.X)
    assert y.tolist() == expected.obs["group"].tolist()


def test_data_frames_keep_their_columns_and_categories():
    adata = counts()
    X, y = scp.pp.CMOT().fit_resample(adata.to_df(), adata.obs["group"])
    assert X.columns.equals(adata.var_names)
    assert X.index.equals(y.index)
    assert (y.name, y.dtype) == ("group", adata.obs["group"].dtype)


def test_labels_must_match_the_rows():
    with pytest.raises(ValueError, match="one label per row"):
        scp.pp.CMOT().fit_resample(np.ones((4, 2)), [0, 1])


def test_a_pipeline_does_not_leak_where_splitting_afterwards_does():
    X, y = np.random.default_rng(0).normal(size=(400, 20)), np.arange(400) % 8 == 0
    pipeline = make_pipeline(scp.pp.CMOT(), KNeighborsClassifier())
    inside = cross_validate(pipeline, X, y, scoring="roc_auc")["test_score"]
    X_all, y_all = scp.pp.CMOT().fit_resample(X, y)
    order = np.random.default_rng(0).permutation(len(y_all))
    afterwards = cross_validate(KNeighborsClassifier(), X_all[order], y_all[order], scoring="roc_auc")["test_score"]
    assert inside.mean() == pytest.approx(0.5, abs=0.1)
    assert afterwards.mean() > 0.8


def test_settings_can_be_searched():
    adata = counts()
    search = GridSearchCV(make_pipeline(scp.pp.CMOT(), KNeighborsClassifier()), {"cmot__n_clusters": [1, 2]}, cv=2)
    assert search.fit(adata.X, adata.obs["group"]).best_score_ > 0.95
