import numpy as np

import scplug as scp


def test_points_follow_the_recorded_truth():
    adata = scp.datasets.five_components(50_000)
    groups, truth = adata.to_df().groupby(adata.obs["component"], observed=True), adata.uns["truth"]
    np.testing.assert_allclose(groups.size() / adata.n_obs, truth["weights"], atol=0.01)
    np.testing.assert_allclose(groups.mean(), truth["means"], atol=0.15)
    np.testing.assert_allclose(groups.var(), truth["variances"], rtol=0.06)


def test_the_seed_decides_the_points():
    first, again, other = (scp.datasets.five_components(rng=seed).X for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
