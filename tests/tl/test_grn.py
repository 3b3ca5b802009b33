import anndata as ad
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import scplug as scp
from scplug._methods.network import inference

SERIES = {"time_key": "time", "series_key": "series"}
ALL = SERIES | {"knockout_key": "knockout"}
METHODS = [{}, ALL, {"method": "genie3"}, {"method": "dyngenie3", **ALL}, {"method": "irafnet", **ALL}]


@pytest.fixture
def adata():
    return scp.datasets.regulatory_network(15)


def infer(adata, *regulators, **options):
    scp.tl.grn(adata, *regulators, **{"n_trees": 40} | options)
    return adata.uns["grn"]["edges"]


def pairs(edges):
    return list(zip(edges["source"], edges["target"], strict=True))


@pytest.mark.parametrize("options", METHODS)
def test_each_method_recovers_edges_and_signs(adata, options):
    edges = infer(adata, **options)
    recovery = scp.metrics.network_recovery(adata)
    assert recovery.aupr > 3 * recovery.chance
    true = edges.head(20).merge(adata.uns["reference"], on=["source", "target"])
    assert (true["sign_x"] == true["sign_y"]).mean() > 0.9
    assert edges["importance"].is_monotonic_decreasing
    assert all(source != target for source, target in pairs(edges))
    if "method" in options:
        np.testing.assert_allclose(edges.groupby("target", observed=True)["importance"].sum(), 1)


@pytest.mark.parametrize("options", METHODS)
def test_gene_order_and_other_targets_change_nothing(adata, options, monkeypatch):
    whole = infer(adata, **options)
    monkeypatch.setattr(inference, "SLAB_ENTRIES", 300)
    assert_frame_equal(infer(adata[:, ::-1].copy(), **options), whole)
    assert (
        infer(adata, targets=["G7"], **options).to_numpy().tolist()
        == whole[whole["target"] == "G7"].to_numpy().tolist()
    )


def test_a_forest_cut_into_rounds_is_summed(adata, monkeypatch):
    whole = infer(adata, method="genie3", n_trees=200)
    monkeypatch.setattr(inference, "_FOREST_WORK", 1e5)
    both = infer(adata, method="genie3", n_trees=200, n_jobs=2).merge(whole, on=["source", "target"], validate="1:1")
    np.testing.assert_allclose(both["importance_x"], both["importance_y"], atol=0.08)


def test_more_evidence_helps(adata):
    scores = []
    for options in ({}, ALL, ALL | {"priors": adata.uns["reference"]}):
        infer(adata, **options)
        scores.append(scp.metrics.network_recovery(adata).aupr)
    assert scores[0] < scores[1] < scores[2]


@pytest.mark.parametrize("method", ["auto", "irafnet"])
def test_priors_as_edges_or_weights_agree(adata, method):
    known = adata.uns["reference"].rename(columns={"sign": "weight"})
    weights = known.pivot(index="source", columns="target", values="weight")
    assert_frame_equal(*(infer(adata, method=method, priors=[prior, known[:3]]) for prior in (known, weights)))


@pytest.mark.parametrize("options", METHODS)
def test_flat_genes_and_short_series_give_no_nan(adata, options):
    adata = adata[~(adata.obs["time"] > 0.5)].copy()
    adata.X[:, 3], adata.X[:, 4] = 0, 0.3
    edges = infer(adata, **options)
    assert np.isfinite(edges["importance"]).all()
    assert not {"G4", "G5"} & {*edges["source"], *edges["target"]}


def test_decay_rates_can_be_given(adata):
    adata.var["rate"] = 2.0
    by_number, by_column, by_step = (infer(adata, method="dyngenie3", decay=d, **SERIES) for d in (2, "rate", "step"))
    assert_frame_equal(by_number, by_column)
    assert pairs(by_step)[:5] == pairs(by_number)[:5]


def test_rare_and_non_monotonic_regulators_outrank_coincidences():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(3000, 60)) * (rng.random((3000, 60)) < 0.002)
    values[:, 0], values[:, 2] = rng.random(3000) < 0.01, rng.normal(size=3000)
    values[:, 1], values[:, 3] = rng.poisson(0.2 + 2 * values[:, 0]), values[:, 2] ** 2 + rng.normal(size=3000)
    edges = infer(ad.AnnData(values), ["0", "2", *map(str, range(4, 30))], n_trees=200)
    assert set(pairs(edges)[:2]) == {("0", "1"), ("2", "3")}


@pytest.mark.parametrize("correction", [1, 0.93])
def test_depth_alone_makes_no_network(correction):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(4, 0.3, (500, 1)), (500, 200))
    counts = np.hstack([counts * correction, np.zeros((500, 300))])
    assert infer(ad.AnnData(counts), list("0123456789"), n_permutations=2)["fdr"].min() > 0.05


def test_screen_with_named_controls_and_a_partial_panel(log, tmp_path):
    rng = np.random.default_rng(0)
    guides, values = rng.choice(["A", "C", "unmeasured", "NT", "safe", None], 600), rng.normal(size=(600, 4))
    values[guides == "A", 0] = -3
    values[:, 1] += 0.5 * values[:, 0]
    adata = ad.AnnData(values, {"guide": pd.Categorical(guides)}, pd.DataFrame(index=list("ABCD")))
    edges = infer(adata, knockout_key="guide", control=["NT", "safe"])
    assert pairs(edges)[0] == ("A", "B")
    assert edges["importance"][0] > 3 * edges["importance"][1]
    assert "have no label" in log()
    assert "'unmeasured'" in log()
    adata.write_h5ad(tmp_path / "screen.h5ad")
    assert list(ad.read_h5ad(tmp_path / "screen.h5ad").uns["grn"]["params"]["control"]) == ["NT", "safe"]
    with pytest.raises(ValueError, match="'NT'"):
        infer(adata, knockout_key="guide")


def test_false_discoveries_are_rare_among_noise_targets(adata):
    noise = ad.AnnData(np.random.default_rng(0).normal(size=(adata.n_obs, 60)), adata.obs[[]])
    edges = infer(ad.concat([adata, noise], axis=1), adata.var_names, n_permutations=2)
    called = edges[edges["fdr"] <= 0.1]
    assert len(called) > 20
    assert called["target"].isin(noise.var_names).mean() <= 0.15


def test_missing_regulators_are_counted(adata, log):
    edges = infer(adata, ["G1", "G2", "G2", "nope"], n_edges_per_target=1)
    assert "1 of 3 regulators" in log()
    assert list(edges["source"].cat.categories) == ["G1", "G2"]
    assert edges["target"].is_unique


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regulators": ["g1"]}, "letter case"),
        ({"regulators": ["0"]}, "transposed"),
        ({"regulators": ["ENSG01"]}, "Ensembl"),
        ({"regulators": ["sG1"]}, "gene_symbols='symbol'"),
        ({"regulators": []}, "selects no gene"),
        ({"time_key": "kind"}, "finite numbers"),
        ({"time_key": "time", "series_key": "knockout"}, "two different times"),
        ({"series_key": "series"}, "without `time_key`"),
        ({"method": "genie3", **SERIES}, "cannot use"),
        ({"method": "dyngenie3"}, "needs a time series"),
        ({"method": "irafnet"}, "needs a prior"),
        ({"priors": pd.DataFrame({"source": ["x"], "target": ["y"]})}, "no edge"),
        ({"priors": np.ones((15, 15))}, "DataFrame"),
        ({"client": "local"}, "Client"),
    ],
)
def test_bad_input_names_its_cause(adata, options, message):
    adata.var["symbol"] = "s" + adata.var_names
    with pytest.raises((ValueError, KeyError), match=message):
        infer(adata, **options)


def test_genes_that_share_a_symbol_keep_their_ids(adata):
    adata.var["symbol"] = ["twin", "twin", *("s" + adata.var_names[2:])]
    targets = infer(adata, gene_symbols="symbol")["target"].cat.categories
    assert set(targets) == {*adata.var_names[:2], *adata.var["symbol"].iloc[2:]}
    with pytest.raises(ValueError, match="Several genes are called 'twin'"):
        infer(adata, ["twin"], gene_symbols="symbol")


def test_among_few_regulators_a_slight_edge_does_not_outrank_strong_shared_ones():
    rng = np.random.default_rng(0)
    hidden, lone = rng.normal(size=(2, 10_000, 1))
    values = np.hstack([hidden, hidden, lone, hidden, 0.08 * lone]) + rng.normal(size=(10_000, 5))
    edges = infer(ad.AnnData(values), ["0", "1", "2"], targets=["3", "4"], n_trees=1000)
    assert edges["target"].tolist()[:3] == ["3", "3", "4"]


def test_too_few_rows_or_too_many_regulators(adata):
    with pytest.raises(ValueError, match="too few to split"):
        infer(adata[:2].copy())
    with pytest.raises(ValueError, match="Pass `regulators=`"):
        infer(ad.AnnData(np.ones((5, 2001))))
