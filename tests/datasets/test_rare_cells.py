import numpy as np
import pytest

import scplug as scp


def test_sizes_depth_and_fold_change_are_as_asked():
    adata = scp.datasets.rare_types(2000, 200, rare_sizes=[400, 7], n_common=3, fold_change=6, depth=500)
    assert adata.obs["cell_type"].value_counts(sort=False).tolist() == [531, 531, 531, 400, 7]
    assert adata.obs["is_rare"].sum() == 407
    depth = np.asarray(adata.X.sum(axis=1)).ravel()
    assert np.median(depth) == pytest.approx(500, rel=0.05)

    counts, marker_of = adata.X.toarray(), adata.var["marker_of"]
    ratio = counts[:, marker_of == "rare 1"].sum(axis=1) / counts[:, marker_of.isna()].sum(axis=1)
    inside = (adata.obs["cell_type"] == "rare 1").to_numpy()
    assert ratio[inside].mean() / ratio[~inside].mean() == pytest.approx(6, rel=0.05)


def test_the_seed_decides_and_rare_types_are_optional():
    first, again, other = (scp.datasets.rare_types(50, 80, rare_sizes=(), rng=rng) for rng in (1, 1, 2))
    assert not first.obs["is_rare"].any()
    assert (first.X != again.X).nnz == 0 < (first.X != other.X).nnz


@pytest.mark.parametrize(
    "options", [{"n_cells": 20}, {"n_genes": 30}, {"rare_sizes": [0.01]}, {"fold_change": 0.5}, {"depth": 0}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        scp.datasets.rare_types(**options)
