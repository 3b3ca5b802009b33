"""`tl.dpmm` on its paper's experiments, beside Leiden on labelled cells, and beside scikit-learn for speed."""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import BayesianGaussianMixture

import scplug as scp
from tests.benchmarks.common import peak_megabytes, preprocess, seconds


def cluster(points, **options):
    adata = ad.AnnData(shape=(len(points), 0), obsm={"embedding": points})
    scp.tl.dpmm(adata, use_rep="embedding", n_jobs=1, **options)
    return adata.obs["dpmm"].cat.codes.to_numpy()


def leukaemia(data):
    """Golub's arrays: clipped, filtered, logged, standardised, and reduced to 20 PCs of 1,000 genes."""
    adata = ad.read_h5ad(data / "bulk/golub.h5ad")
    table = adata.to_df().clip(100, 16_000)
    table = np.log10(table.loc[:, (table.max() > 5 * table.min()) & (table.max() - table.min() > 500)])
    table = table.sub(table.mean(axis=1), axis=0).div(table.std(axis=1, ddof=0), axis=0)
    return sc.pp.pca(table[table.var().nlargest(1000).index].to_numpy(), n_comps=20), adata.obs["subtype"]


def paper_experiments(data):
    simulations = [scp.datasets.five_components(rng=seed) for seed in range(10)]
    experiments = {
        "Five components": [(adata.X, adata.obs["component"]) for adata in simulations],
        "Iris (3 species)": [load_iris(return_X_y=True)] * 10,
        "Golub (3 subtypes)": [leukaemia(data)] * 10,
    }
    for name, runs in experiments.items():
        for method, merge in (("default", True), ("merge=False", False)):
            for seed, (points, truth) in enumerate(runs):
                found = cluster(points, merge=merge, rng=seed)
                yield {"data": name, "method": method, "clusters": found.max() + 1, "ARI": ari(truth, found)}


def beside_leiden(adata, truth, n_pcs):
    sc.pp.pca(adata, n_comps=n_pcs)
    points = adata.obsm["X_pca"]
    first, second = (cluster(points, rng=seed) for seed in (0, 1))
    row = {
        "dpmm": np.mean([ari(truth, first), ari(truth, second)]),
        "merge=False": ari(truth, cluster(points, merge=False)),
    }
    sc.pp.neighbors(adata, transformer="sklearn")
    for resolution in (1, 0.5):
        sc.tl.leiden(adata, resolution=resolution, flavor="igraph", n_iterations=2)
        row[f"Leiden {resolution}"] = ari(truth, adata.obs["leiden"])
    return row | {"between seeds": ari(first, second), "types": truth.nunique(), "clusters": first.max() + 1}


def variants(name, adata, rng):
    """Other tasks from the same cells: three fifths of the types, with 10 PCs or scaled with 30."""
    types = adata.obs["cell_type"].cat.categories
    for n_pcs in (10, 30) if len(types) > 3 else ():
        part = adata[adata.obs["cell_type"].isin(rng.permutation(types)[: len(types) * 3 // 5])].copy()
        if n_pcs == 30:
            part.X = sc.pp.scale(part.X.toarray(), max_value=10)
        yield f"{name}, {n_pcs} PCs", beside_leiden(part, part.obs["cell_type"], n_pcs)


def with_mean(rows):
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T]).round(2)


def accuracy(data):
    runs = pd.DataFrame(paper_experiments(data)).groupby(["data", "method"], sort=False)
    table = runs.agg(["median", "min", "max"]).round(2)
    table = table.set_axis([f"{figure}, {statistic}" for figure, statistic in table.columns], axis=1)
    yield "The paper's experiments, over ten seeds", table.reset_index("method")

    whole, parts, rng = {}, {}, np.random.default_rng(2)
    for path in sorted((data / "cells").glob("*.h5ad")):
        adata = preprocess(ad.read_h5ad(path), 2000)
        parts.update(variants(path.stem, adata, rng))
        whole[path.stem] = beside_leiden(adata, adata.obs["cell_type"], 20)
    yield "Adjusted Rand index with the published cell types", with_mean(whole)
    yield "The same on subsets of the types", with_mean(parts)


def skewed_types(n_cells):
    """Twelve types with skewed, correlated noise in 20 dimensions. The last holds 0.05% of the cells."""
    rng, common = np.random.default_rng(0), np.geomspace(30, 1, 11)
    sizes = rng.multinomial(n_cells, [*(0.9995 * common / common.sum()), 0.0005])
    types = [rng.normal(0, 3, 20) + (rng.gamma(4, 0.5, (n, 20)) - 2) @ rng.normal(0, 0.25, (20, 20)) for n in sizes]
    order = rng.permutation(n_cells)
    return np.concatenate(types, dtype=np.float32)[order], np.repeat(np.arange(12), sizes)[order]


def measure(method, n_cells):
    (points, truth), found = skewed_types(n_cells), []
    time = seconds(lambda: found.append(method(points)))
    table = contingency_matrix(truth, found[0])
    rarest = np.max(table[-1] / (table[-1].sum() + table.sum(axis=0) - table[-1]))
    memory = peak_megabytes(partial(method, points))
    return {"CPU seconds": time, "peak MB": memory, "ARI": ari(truth, found[0]), "Jaccard of rarest type": rarest}


def speed(data):
    cluster(skewed_types(1000)[0])
    rows = {f"dpmm, {n:,} cells": measure(cluster, n) for n in (1000, 30_000, 100_000, 1_000_000)}
    variational = BayesianGaussianMixture(n_components=30, random_state=0)
    rows["scikit-learn's variational mixture, 30,000 cells"] = measure(variational.fit_predict, 30_000)
    yield "Twelve skewed types in 20 dimensions", pd.DataFrame(rows).T
