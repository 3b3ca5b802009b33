import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from sklearn.metrics import adjusted_rand_score, average_precision_score, f1_score

import scplug as scp
from scplug._methods.rare import sketch


def simulated(n_cells=1000, n_genes=300, **options):
    return scp.datasets.rare_types(n_cells, n_genes, **{"rare_sizes": (30, 10)} | options)


def called(adata, **options):
    return scp.tl.rare_cells(adata, copy=True, **options).obs["rare_cells"].to_numpy()


def test_each_rare_type_becomes_a_population():
    adata = simulated()
    scp.tl.rare_cells(adata)
    obs = adata.obs
    truth = obs["cell_type"].cat.codes.where(obs["is_rare"], -1)
    assert adjusted_rand_score(truth, obs["rare_cells_population"].cat.codes) == 1
    assert obs["rare_cells"].equals(obs["rare_cells_population"].notna())
    assert average_precision_score(obs["is_rare"], obs["rare_cells_score"]) > 0.99


@pytest.mark.parametrize("log", [True, False])
def test_normalised_data_gives_the_result_of_its_counts(log):
    adata = simulated(depth=5000)
    expected = called(adata)
    sc.pp.normalize_total(adata)
    if log:
        sc.pp.log1p(adata)
    np.testing.assert_array_equal(called(adata), expected)


def test_max_fraction_and_strictness_narrow_the_answer():
    adata = simulated()
    np.testing.assert_array_equal(called(adata, max_fraction=0.02), adata.obs["cell_type"] == "rare 2")
    best, second = scp.get.rare_populations(scp.tl.rare_cells(adata, copy=True))["score"]
    assert called(adata, strictness=(best + second) / 2).sum() in (10, 30)
    assert not called(adata, strictness=best + 0.01).any()


@pytest.mark.parametrize(("n_cells", "n_genes"), [(200, 3000), (1500, 200)])
def test_noise_with_uneven_depth_has_no_population(n_cells, n_genes):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.outer(rng.lognormal(0, 1, n_cells), rng.lognormal(-1.5, 1.5, n_genes)))
    assert not called(ad.AnnData(counts)).any()


@pytest.mark.parametrize("copies", [np.r_[:300].repeat(6), np.r_[:600, np.r_[:5].repeat(12)]])
def test_duplicated_cells_make_no_population(copies):
    assert not called(ad.AnnData(simulated(rare_sizes=()).X[copies])).any()


def test_cells_that_only_lack_genes_make_no_population():
    adata = simulated(rare_sizes=(), depth=20_000)
    sc.pp.normalize_total(adata)
    values = np.log1p(adata.X.toarray())
    values[:20, :100] = 0
    assert not called(ad.AnnData(values)).any()


def test_a_population_that_a_random_sample_misses_is_found(monkeypatch):
    monkeypatch.setattr(sketch, "RANDOM_CELLS", 600)
    monkeypatch.setattr(sketch, "UNUSUAL_CELLS", 200)
    adata = simulated(12_000, rare_sizes=(12, 300))
    scp.tl.rare_cells(adata)
    assert sorted(scp.get.rare_populations(adata)["size"]) == pytest.approx([12, 300], rel=0.02)
    assert f1_score(adata.obs["is_rare"], adata.obs["rare_cells"]) > 0.98


def test_one_patients_population_is_kept_and_an_odd_sample_is_not():
    adata = simulated()
    types = adata.obs["cell_type"]
    adata.obs["sample"] = np.select([types == "rare 1", types == "common 1"], ["odd", "control"], "patient")
    np.testing.assert_array_equal(called(adata, batch_key="sample"), types == "rare 2")


def test_the_partition_method_flags_outliers_with_outlying_neighbours():
    adata = simulated(rare_sizes=[15], n_markers=40, n_common=1, depth=5000)
    scp.tl.rare_cells(adata, method="partition")
    flagged = adata.obs["rare_cells_score"] >= adata.uns["rare_cells"]["cutoff"]
    assert flagged[adata.obs["rare_cells"]].all()
    assert f1_score(adata.obs["is_rare"], adata.obs["rare_cells"]) > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fire"}, "method"),
        ({"max_fraction": 5}, "max_fraction"),
        ({"max_fraction": 0.001}, "Raise `max_fraction`"),
        ({"strictness": 0}, "strictness"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        scp.tl.rare_cells(simulated(200), **options)


@pytest.mark.parametrize(("method", "least"), [("populations", 0.9), ("partition", 0.8)])
def test_jurkat_cells_are_found_among_293t_cells(data, method, least):
    adata = ad.read_h5ad(data / "cells/jurkat.h5ad")
    assert f1_score(adata.obs["cell_type"] == "Jurkat", called(adata, method=method)) > least
