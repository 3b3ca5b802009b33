"""tl.grn against known networks, against rustscenic and scikit-learn, and at full size."""

import time
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.ensemble import RandomForestRegressor

import scplug as scp
from tests.benchmarks.common import peak_megabytes, preprocess, resampled_counts, seconds

SERIES = {"time_key": "time", "series_key": "series"}
EVERYTHING = SERIES | {"knockout_key": "perturbed"}
BOTH = ["timeseries", "knockout", "wildtype"]
DREAM4 = {
    "GENIE3, series as samples": (["timeseries"], {"method": "genie3"}),
    "dynGENIE3, series": (["timeseries"], {"method": "dyngenie3", **SERIES}),
    "default, series": (["timeseries"], SERIES),
    "dynGENIE3, series and knock-outs": (BOTH, {"method": "dyngenie3", **EVERYTHING}),
    "iRafNet, series and knock-outs": (BOTH, {"method": "irafnet", **EVERYTHING}),
    "default, series and knock-outs": (BOTH, EVERYTHING),
}
wall_seconds = partial(seconds, clock=time.perf_counter)


def recoveries(data, pattern, kinds=None, **options):
    rows = []
    for path in sorted(data.glob(f"networks/{pattern}.h5ad")):
        adata = ad.read_h5ad(path)
        adata = adata[adata.obs["kind"].isin(kinds)].copy() if kinds else adata
        scp.tl.grn(adata, "is_tf", n_edges_per_target=None, **options)
        found = scp.metrics.network_recovery(adata, partial=not adata.var["is_tf"].all())
        rows.append({"AUROC": found.auroc, "AUPR": found.aupr, "AUPR / chance": found.aupr / found.chance})
    return pd.DataFrame(rows).mean()


def accuracy(data):
    rows = {
        name: {
            f"{area}, {size} genes": value
            for size in (10, 100)
            for area, value in recoveries(data, f"dream4_size{size}_*", kinds, **options)[:2].items()
        }
        for name, (kinds, options) in DREAM4.items()
    }
    yield "DREAM4 time series and knock-outs", pd.DataFrame(rows).T
    runs = {
        "DREAM4 multifactorial, GENIE3": ("dream4_multifactorial_*", {"method": "genie3"}),
        "DREAM4 multifactorial, default": ("dream4_multifactorial_*", {}),
        "E. coli subset, default": ("dream5_*", {}),
        "BEELINE synthetic, default": ("beeline_synthetic_*", {}),
        "BEELINE synthetic, default with pseudotime": (
            "beeline_synthetic_*",
            {"time_key": "pseudotime", "series_key": "lineage"},
        ),
        "BEELINE mDC, default": ("beeline_mDC", {}),
        "BEELINE mDC, default with times": ("beeline_mDC", {"time_key": "time"}),
    }
    rows = {name: recoveries(data, pattern, **options) for name, (pattern, options) in runs.items()}
    yield "Steady states and single cells", pd.DataFrame(rows).T


def planted(data, n_cells, n_others=0):
    """300 real regulators, `n_others` more real genes, and 100 targets with three weak regulators each."""
    adata = preprocess(resampled_counts(data / "cells/pbmc3k.h5ad", n_cells))
    adata = adata[:, adata.X.count_nonzero(axis=0) > 0.02 * n_cells]
    rng = np.random.default_rng(0)
    values = adata.X[:, rng.choice(adata.n_vars, 300 + n_others, replace=False)].toarray()
    edges = rng.random((300, 100)).argsort(axis=0) < 3
    targets = np.log1p(rng.poisson(np.exp(values[:, :300] @ (edges * rng.choice([-0.3, 0.3], edges.shape)) - 1.5)))
    adata = ad.AnnData(sparse.csr_array(np.hstack([values, targets]), dtype=np.float32))
    sources, targets = np.nonzero(edges)
    adata.uns["reference"] = pd.DataFrame(
        {"source": adata.var_names[sources], "target": adata.var_names[targets - 100]}
    )
    return adata


def planted_aupr(adata, edges):
    edges = edges.rename(columns={"TF": "source"})
    edges = edges[edges["target"].isin(adata.var_names[-100:])].astype({"source": str, "target": str})
    return scp.metrics.network_recovery(edges, adata.uns["reference"]).aupr


def infer(adata, **options):
    scp.tl.grn(adata, adata.var_names[:300], **{"n_edges_per_target": None, "n_jobs": 1} | options)
    return adata.uns["grn"]["edges"]


def rare_regulator_found(adata):
    """The share of 20 targets that rank first the regulator which triples them in 1% of cells."""
    rng = np.random.default_rng(0)
    active = rng.random((adata.n_obs, 1)) < 0.01
    targets = np.log1p(rng.poisson(0.2 + 0.4 * active, (adata.n_obs, 20)))
    both = ad.AnnData(sparse.hstack([sparse.csr_array(active * 1.5), adata.X[:, 1:300], targets], format="csr"))
    return np.mean(infer(both, targets=both.var_names[300:], n_edges_per_target=1)["source"] == "0")


def cells(data):
    rows = {}
    for n_cells in (1000, 3000, 10_000, 30_000, 100_000):
        adata = planted(data, n_cells)
        edges = infer(adata, targets=adata.var_names[-100:], n_permutations=3)
        called = edges[edges["fdr"] <= 0.1].astype({"source": str, "target": str})
        rows[f"{n_cells:,}"] = {
            "AUPR": planted_aupr(adata, edges),
            "edges at FDR 0.1": len(called),
            "of which not planted": len(called) - len(called.merge(adata.uns["reference"])),
            "1% regulator ranked first": rare_regulator_found(adata),
        }
    yield "Planted edges against the number of cells", pd.DataFrame(rows).T

    real = preprocess(ad.read_h5ad(data / "cells/pbmc3k.h5ad"), 100).X.toarray()[:1000]
    nulls = {
        "shuffled genes of pbmc3k": lambda rng: (ad.AnnData(rng.permuted(real, axis=0)), {}),
        "independent Gaussian genes": lambda rng: (ad.AnnData(rng.normal(size=(100, 50))), {}),
        "independent autocorrelated series": lambda rng: (autocorrelated(rng), SERIES),
    }
    rows = {}
    for name, simulate in nulls.items():
        lowest = []
        for seed in range(100):
            adata, options = simulate(np.random.default_rng(seed))
            lowest.append(infer(adata, n_permutations=10, n_trees=20, rng=seed, **options)["fdr"].min())
        rows[name] = {f"FDR {level}": np.mean(np.array(lowest) <= level) for level in (0.05, 0.1, 0.2)}
    yield "Share of 100 data sets without a network in which any edge is called", pd.DataFrame(rows).T


def autocorrelated(rng, n_series=8, n_times=20, n_genes=30):
    values = rng.normal(size=(n_series, n_times, n_genes))
    for step in range(1, n_times):
        values[:, step] = 0.9 * values[:, step - 1] + 0.44 * values[:, step]
    obs = {"series": np.repeat(range(n_series), n_times), "time": np.tile(range(n_times), n_series)}
    return ad.AnnData(values.reshape(-1, n_genes), obs)


def against_rustscenic(adata):
    from rustscenic.grn import infer as rustscenic

    found, genes, dense = [], list(adata.var_names), adata.X.toarray()
    ours = seconds(lambda: found.append(infer(adata)), 2)
    theirs = seconds(lambda: found.append(rustscenic((dense, genes), genes[:300], verbose=False)))
    return {
        "scplug, s": ours,
        "rustscenic, s": theirs,
        "times faster": theirs / ours,
        "scplug, AUPR": planted_aupr(adata, found[0]),
        "rustscenic, AUPR": planted_aupr(adata, found[-1]),
    }


def against_sklearn(adata):
    inputs, targets, found = adata.X[:, :300].tocsc(), adata.var_names[300:320], []

    def fit(seed):
        forest = RandomForestRegressor(100, max_features="sqrt", random_state=seed)
        found.append(np.ravel([forest.fit(inputs, y).feature_importances_ for y in adata.X[:, 300:320].toarray().T]))

    theirs = np.mean([seconds(partial(fit, seed)) for seed in (0, 1)])
    ours = seconds(lambda: infer(adata, targets=targets, method="genie3", n_trees=100), 2)
    matrix = adata.uns["grn"]["edges"].pivot(index="target", columns="source", values="importance")
    matrix = matrix.reindex(index=targets, columns=adata.var_names[:300]).fillna(0)
    return {
        "scplug, s": ours,
        "scikit-learn, s": theirs,
        "times faster": theirs / ours,
        "Spearman with scikit-learn": stats.spearmanr(found[0], matrix.to_numpy().ravel())[0],
        "between two of its seeds": stats.spearmanr(*found)[0],
    }


def in_parallel(adata, **options):
    from distributed import Client, LocalCluster

    run = partial(infer, adata, n_edges_per_target=100, **options)
    row = {f"{n} thread(s), s": wall_seconds(partial(run, n_jobs=n), 2) for n in (1, 2)}
    for n in (1, 2):
        cluster = LocalCluster(n_workers=n, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        with cluster, Client(cluster) as client:
            row[f"{n} worker(s), s"] = wall_seconds(partial(run, client=client), 2)
    return row | {f"second {kind}": row[f"1 {kind}(s), s"] / row[f"2 {kind}(s), s"] for kind in ("thread", "worker")}


def speed(data):
    small = planted(data, 3000, 200)
    rows = {"3,000 × 600": against_rustscenic(small), "20,000 × 400": against_rustscenic(planted(data, 20_000))}
    yield "The default with 300 regulators, by cells × targets", pd.DataFrame(rows).T
    yield "GENIE3: 3,000 cells, 300 regulators, 20 targets, 100 trees", pd.DataFrame([against_sklearn(small)])
    large = preprocess(resampled_counts(data / "cells/pbmc3k.h5ad", 20_000))
    detected = np.argsort(-large.X.count_nonzero(axis=0), kind="stable")[:8000]
    large = large[:, np.random.default_rng(0).permutation(detected)].copy()
    rows = {
        "default, 20,000 cells × 8,000 targets": in_parallel(large),
        "GENIE3, 3,000 cells × 600 targets, 60 trees": in_parallel(small, method="genie3", n_trees=60),
    }
    yield "Wall time on threads and on Dask worker processes, 300 regulators", pd.DataFrame(rows).T


def full_size(data, n_cells=100_000, n_regulators=1500, n_targets=15_000):
    """Genes are drawn again, from other cells, until there are enough. Regulators are detected in over 2% of cells."""
    path = data / "cells/pbmc3k.h5ad"
    first, second = (preprocess(resampled_counts(path, n_cells, seed)).X for seed in (0, 1))
    adata = ad.AnnData(sparse.hstack([first, second[:, : max(n_targets - first.shape[1], 0)]], format="csr"))
    del first, second
    detected = adata.var_names[adata.X.count_nonzero(axis=0) > 0.02 * n_cells]
    regulators = np.random.default_rng(0).choice(detected, n_regulators, replace=False)
    scp.tl.grn(adata[:500, :50].copy())
    run = partial(scp.tl.grn, adata, regulators, targets=adata.var_names[:n_targets], n_jobs=2)
    row = {}
    row["wall seconds"] = wall_seconds(lambda: row.update({"peak MB beyond the input": peak_megabytes(run)}))
    row |= {"million stored values": adata.X.nnz / 1e6, "edges": len(adata.uns["grn"]["edges"])}
    yield f"{n_cells:,} cells, {n_regulators:,} regulators, {n_targets:,} targets, two threads", pd.DataFrame([row])
