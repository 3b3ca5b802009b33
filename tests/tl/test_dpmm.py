import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score as ari

import scplug as scp
from tests.benchmarks.common import preprocess

QUICK = {"n_sweeps": 10, "n_chains": 1}


def embedded(**obsm):
    return ad.AnnData(shape=(len(next(iter(obsm.values()))), 1), obsm=obsm)


def cluster(points, **options):
    return scp.tl.dpmm(embedded(latent=points), use_rep="latent", copy=True, **options).obs["dpmm"].cat.codes.to_numpy()


def blobs(sizes, d, spread=4.0):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(0, spread, (len(sizes), d))[truth] + rng.normal(size=(len(truth), d)), truth


@pytest.mark.parametrize("merge", [True, False])
def test_the_simulation_is_recovered_with_its_parameters(merge):
    adata = scp.datasets.five_components(2000)
    scp.tl.dpmm(adata, merge=merge)
    result, truth = adata.uns["dpmm"], adata.uns["truth"]
    assert ari(adata.obs["component"], adata.obs["dpmm"]) > 0.99
    nearest = np.linalg.norm(truth["means"][:, None] - result["means"], axis=2).argmin(axis=1)
    np.testing.assert_allclose(result["weights"][nearest], truth["weights"], atol=0.03)
    np.testing.assert_allclose(result["means"][nearest], truth["means"], atol=0.6)
    np.testing.assert_allclose(result["covariances"][nearest], truth["variances"][:, None] * np.eye(4), 0.25, 1)
    assert result["chain_agreement"] > 0.98
    assert {trace.shape for trace in result["traces"].values()} == {(4, 40)}


def test_clusters_are_numbered_by_size_and_hold_whole_components():
    points, _ = blobs([200, 600, 400], 3, 50)
    adata = embedded(X_pca=points + np.random.default_rng(0).gamma(1, 2, points.shape))
    scp.tl.dpmm(adata)
    table = pd.crosstab(adata.obs["dpmm_component"], adata.obs["dpmm"])
    assert list(table.columns) == ["0", "1", "2"]
    assert table.sum().is_monotonic_decreasing
    assert len(table) > 3
    assert (table.gt(0).sum(axis=1) == 1).all()
    np.testing.assert_allclose(adata.uns["dpmm"]["weights"], table.sum(axis=1) / adata.n_obs)
    assert adata.obs["dpmm_agreement"].between(0, 1).all()


def test_iris():
    points, species = load_iris(return_X_y=True)
    assert ari(species, cluster(points)) > 0.85


def test_a_dominant_cell_line_stays_whole(data):
    adata = preprocess(ad.read_h5ad(data / "cells/jurkat.h5ad"))
    scp.tl.dpmm(adata)
    assert ari(adata.obs["cell_type"], adata.obs["dpmm"]) > 0.75


@pytest.mark.parametrize("shape", [(2, 3), (30, 20), (600, 1), (600, 2), (600, 20)])
def test_one_gaussian_is_one_cluster(shape):
    assert not cluster(np.random.default_rng(0).normal(size=shape)).any()


def test_one_gaussian_is_one_component():
    assert not cluster(np.random.default_rng(0).normal(size=(2000, 20)), merge=False, n_chains=1).any()


@pytest.mark.parametrize("sizes", [[1000, 300, 8], [40] * 40], ids=["small type", "many types"])
def test_distinct_types_survive(sizes):
    points, truth = blobs(sizes, 20, 2)
    assert ari(truth, cluster(points, n_chains=2)) == 1


def test_a_type_too_rare_for_a_uniform_sample_is_found():
    points, truth = blobs([20_000, 10_000, 12], 8)
    adata = embedded(X_pca=points)
    scp.tl.dpmm(adata, max_cells=2000, n_chains=2)
    assert adata.uns["dpmm"]["n_fitted"] <= 2000
    assert ari(truth, adata.obs["dpmm"]) > 0.999
    assert (adata.obs["dpmm"] == "2").tolist() == (truth == 2).tolist()


def test_resolution_makes_clusters_coarser_or_finer():
    points = load_iris().data
    assert [cluster(points, resolution=resolution).max() + 1 for resolution in (0.3, 1)] == [2, 3]
    skewed = np.random.default_rng(0).gamma(2, size=(500, 3))
    assert cluster(skewed).max() == 0 < cluster(skewed, resolution=5).max()


SAME_GEOMETRY = {
    "shifted": lambda points: points + 1000,
    "shrunk": lambda points: points * 1e-200,
    "enlarged": lambda points: points * 7e9 - 3e10,
    "constant column": lambda points: np.c_[points, np.full(len(points), 0.1)],
    "collinear columns": lambda points: np.c_[points, 2 * points],
    "duplicate rows": lambda points: np.tile(points, (5, 1)),
}


@pytest.mark.parametrize("change", SAME_GEOMETRY.values(), ids=SAME_GEOMETRY)
def test_the_same_geometry_gives_the_same_clusters(change):
    points = load_iris().data
    found = cluster(change(points), **QUICK)
    np.testing.assert_array_equal(found, np.resize(cluster(points, **QUICK), len(found)))


def test_copies_that_a_pca_has_rounded_apart_are_still_copies():
    points, truth = blobs([100, 100, 100], 200, 1)
    copies = sc.pp.pca(np.tile(points, (20, 1)).astype(np.float32), n_comps=20)
    assert ari(np.tile(truth, 20), cluster(copies, **QUICK)) == 1


def test_a_few_much_repeated_rows_are_a_cluster_each():
    truth = np.repeat([0, 1, 2], [300, 60, 40])
    np.testing.assert_array_equal(cluster(np.eye(3)[truth], **QUICK), truth)


def test_a_wild_outlier_hides_nothing():
    points, truth = blobs([200, 200], 5)
    points[0] = 1e5
    assert ari(truth[1:], cluster(points)[1:]) == 1
    points[0] = 1e10
    with pytest.raises(ValueError, match="placeholder"):
        cluster(points)


def test_priors_and_alpha_can_be_set():
    adata = scp.datasets.five_components()
    scp.tl.dpmm(adata, alpha=2.5, mean_precision=1e9, degrees_of_freedom=12, n_sweeps=1, n_chains=1)
    result = adata.uns["dpmm"]
    assert result["traces"]["alpha"].tolist() == [[2.5]]
    assert result["params"]["degrees_of_freedom"] == 12
    assert np.ptp(result["means"], axis=0).max() < 1e-3


@pytest.mark.parametrize(
    ("keys", "recorded", "options", "expected"),
    [
        ([], None, {}, ("X", 30, False)),
        ([], None, {"n_pcs": 3}, ("X", 3, True)),
        (["X_scvi", "X_pca"], None, {}, ("X_pca", 20, False)),
        (["X_scvi", "X_pca"], "X_scvi", {}, ("X_scvi", 25, False)),
        (["X_scvi", "X_pca"], "X_scvi", {"use_rep": "X_pca", "n_pcs": 22}, ("X_pca", 22, False)),
        (["X_pca", "X_pca_harmony"], "X_pca_harmony", {}, ("X_pca_harmony", 20, False)),
        (["X_pca"], "X", {}, ("X", 30, False)),
    ],
)
def test_the_choice_of_representation(keys, recorded, options, expected):
    points, _ = blobs([30, 30], 30)
    adata = ad.AnnData(points, obsm=dict.fromkeys(keys, points[:, :25]))
    adata.uns["neighbors"] = {"params": {"use_rep": recorded} if recorded else {}}
    scp.tl.dpmm(adata, **QUICK, **options)
    assert tuple(adata.uns["dpmm"]["params"][name] for name in ("use_rep", "n_pcs", "computed_pca")) == expected
    assert adata.uns["dpmm"]["means"].shape[1] == expected[1]


def test_a_wide_embedding_is_reduced():
    points, truth = blobs([100, 100], 300)
    assert ari(truth, cluster(points, **QUICK)) == 1


def test_the_pca_of_the_call_is_scanpys():
    adata = sc.datasets.pbmc68k_reduced()
    adata = ad.AnnData(adata.X.astype(float), var=pd.DataFrame({"highly_variable": adata.var["highly_variable"]}))
    computed = scp.tl.dpmm(adata, copy=True, **QUICK)
    assert not computed.obsm
    sc.pp.pca(adata, n_comps=20)
    scp.tl.dpmm(adata, **QUICK)
    assert ari(adata.obs["dpmm"], computed.obs["dpmm"]) == 1


@pytest.mark.parametrize("form", ["frame", "sparse", "dask", "lazy", "lazy frame"])
def test_an_embedding_may_be_stored_in_any_way(form, tmp_path):
    points = load_iris().data
    adata = embedded(X_pca=points)
    adata.obsm["X_pca"] = {"sparse": sparse.csc_matrix, "dask": da.from_array}.get(form, np.array)(points)
    if "frame" in form:
        adata.obsm["X_pca"] = pd.DataFrame(points, adata.obs_names, list("abcd"))
    if "lazy" in form:
        adata.write_zarr(tmp_path / "stored.zarr")
        adata = ad.experimental.read_lazy(tmp_path / "stored.zarr")
    scp.tl.dpmm(adata, **QUICK)
    np.testing.assert_array_equal(np.asarray(adata.obs["dpmm"]).astype(int), cluster(points, **QUICK))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"use_rep": "x_pca"}, KeyError, "Did you mean 'X_pca'"),
        ({"use_rep": "X"}, ValueError, "`adata.X` is empty"),
        ({"use_rep": "gaps"}, ValueError, "NaN or infinite"),
        ({"use_rep": "flat"}, ValueError, "all are equal"),
        ({"use_rep": "words"}, ValueError, "not numbers"),
        ({"n_pcs": 5}, ValueError, "only 4 columns"),
        ({"resolution": 0}, ValueError, "`resolution` must"),
        ({"resolution": 2, "merge": False}, ValueError, "joins none"),
        ({"degrees_of_freedom": 5}, ValueError, "above 5"),
        ({"alpha": -1}, ValueError, "`alpha` must"),
        ({"n_sweeps": 0}, ValueError, "`n_sweeps` must"),
        ({"max_cells": 10}, ValueError, "`max_cells` must"),
    ],
)
def test_bad_input_is_refused(options, error, message):
    points = load_iris().data
    adata = embedded(X_pca=points, gaps=np.where(points > 7, np.nan, points), flat=0 * points)
    adata.obsm["words"] = pd.DataFrame({"a": "b"}, adata.obs_names)
    with pytest.raises(error, match=message):
        scp.tl.dpmm(adata, **options)


def test_fitting_too_many_cells_is_refused():
    with pytest.raises(ValueError, match="at most 200,000"):
        cluster(np.zeros((200_001, 1)), max_cells=10**6)
