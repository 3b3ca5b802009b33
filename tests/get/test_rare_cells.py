import numpy as np
import pytest

import scplug as scp


@pytest.fixture(scope="module")
def adata():
    adata = scp.datasets.rare_types(600, 300, rare_sizes=[12])
    adata.var["symbol"] = adata.var_names.str.upper()
    adata.obs["sample"] = np.where(adata.obs["is_rare"].cumsum() <= 4, "a", "b")
    adata.obs["doublet_score"] = np.where(adata.obs["is_rare"], 0.75, 0.25)
    scp.tl.rare_cells(adata, batch_key="sample", gene_symbols="symbol")
    return adata


def test_the_table_describes_the_population(adata):
    (row,) = scp.get.rare_populations(adata).to_dict("records")
    assert row.pop("score") >= 1
    markers = row.pop("markers").lower().split(", ")
    assert adata.var.loc[markers, "marker_of"].tolist() == ["rare 1"] * 5
    quality = {"doublet_score": 0.75, "doublet_score_rest": 0.25}
    assert row == {"size": 12, "fraction": 0.02, "n_samples": 2, "samples": "b (8), a (4)", **quality}


def test_markers_are_those_of_sort_genes(adata):
    logged = adata.copy()
    depths = np.asarray(adata.X.sum(axis=1))
    logged.X = np.log1p(adata.X.toarray() * (np.median(depths) / depths))
    scp.tl.sort_genes(logged, "rare_cells")
    expected = scp.get.markers(logged, True, n_genes=3, gene_symbols="symbol")["gene"]
    assert scp.get.rare_populations(adata, n_genes=3)["markers"].item() == ", ".join(expected)


def test_no_population_gives_an_empty_table_with_the_same_columns(adata):
    table = scp.get.rare_populations(scp.tl.rare_cells(adata, batch_key="sample", strictness=99, copy=True))
    assert table.empty
    assert table.columns.equals(scp.get.rare_populations(adata).columns)


def test_losing_common_cells_is_fine_and_losing_rare_ones_is_stale(adata):
    assert scp.get.rare_populations(adata[adata.obs["rare_cells"]])["size"].tolist() == [12]
    with pytest.raises(ValueError, match="stale"):
        scp.get.rare_populations(adata[adata.obs["sample"] == "a"])


def test_obs_keys_must_hold_numbers(adata):
    with pytest.raises(ValueError, match="does not hold numbers"):
        scp.get.rare_populations(adata, obs_keys="sample")
