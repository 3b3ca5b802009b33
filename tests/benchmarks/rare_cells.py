"""Rare cells in labelled data: `python -m tests.benchmarks rare_cells.accuracy --data DIR`.

natural: the data as published; types up to 3% are rare, and types of 3-5% are not scored.
spiked:  types under 5% are removed, and one type is thinned to a given percentage.
none:    types under 5% are removed, so every call is false.
"""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score
from sklearn.neighbors import LocalOutlierFactor

import scplug as scp
from tests.benchmarks.common import peak_megabytes, preprocess, resampled_counts, seconds

UNLABELLED = ["Unknown", "unassigned"]
NEVER_BACKGROUND = ["CD14+ Monocyte", "CD34+"]
STRICTNESSES = [0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.2]
RECORDED = {"f1_fire": "FiRE", "f1_sccad": "scCAD"}


def make_task(full, kind, cell_type=None, percent=0, seed=0):
    """The task's cells, with `rare` and `scored` in obs."""
    labels = full.obs["cell_type"].astype(str)
    share = labels.map(labels.value_counts(normalize=True))
    rare, scored = labels == cell_type, pd.Series(True, labels.index)
    cells = np.flatnonzero((share >= 0.05) & ~labels.isin(UNLABELLED + NEVER_BACKGROUND) & ~rare)
    if kind == "natural":
        cells, rare = np.arange(full.n_obs), share <= 0.03
        scored = (rare | (share >= 0.05)) & ~labels.isin(UNLABELLED)
    elif kind == "spiked":
        n_rare = min(round(len(cells) * percent / (100 - percent)), rare.sum())
        cells = np.sort(np.r_[cells, np.random.default_rng(int(seed)).choice(np.flatnonzero(rare), n_rare, False)])
    return preprocess(ad.AnnData(full.X, pd.DataFrame({"rare": rare, "scored": scored}), full.var[[]])[cells])


def figure(task, called):
    """F1, or the percentage called if nothing is rare."""
    scored = task.obs["scored"].to_numpy()
    return f1_score(task.obs["rare"][scored], called[scored]) if task.obs["rare"].any() else 100 * called.mean()


def calls(task, **options):
    scp.tl.rare_cells(task, **options)
    return task.obs["rare_cells"].to_numpy()


def principal_components(adata, n_genes, n_comps):
    adata = preprocess(adata, n_genes)
    sc.pp.pca(adata, n_comps=n_comps, svd_solver="covariance_eigh")
    return adata


def compare(task):
    points = principal_components(task, 1000, 20).obsm["X_pca"]
    return {
        "default": figure(task, calls(task)),
        "partition": figure(task, calls(task, method="partition")),
        "LOF": figure(task, LocalOutlierFactor().fit_predict(points) < 0),
        "isolation forest": figure(task, IsolationForest(random_state=0).fit_predict(points) < 0),
    }


def by_strictness(task):
    calls(task, strictness=STRICTNESSES[0])
    scores = np.r_[task.uns["rare_cells"]["scores"], 0][task.obs["rare_cells_population"].cat.codes]
    return {strictness: figure(task, scores >= strictness) for strictness in STRICTNESSES}


def held_out(results):
    """Each task's figure at the strictness that is best on the other data sets."""
    best = {
        name: results.query("dataset != @name and kind != 'none'")[STRICTNESSES].mean().idxmax()
        for name in results["dataset"].unique()
    }
    return results.apply(lambda row: row[best[row["dataset"]]], axis=1)


def accuracy(data):
    rows = []
    for name, tasks in pd.read_csv(data / "cells/rare_tasks.csv").rename(columns=RECORDED).groupby("dataset"):
        full = ad.read_h5ad(data / f"cells/{name}.h5ad")
        for row in tasks.to_dict("records"):
            task = make_task(full, row["kind"], row["cell_type"], row["percent"], row["seed"])
            rows.append(row | compare(task) | by_strictness(task))
    results = pd.DataFrame(rows)
    results["default, held out"] = held_out(results)
    methods = ["default", "default, held out", "partition", "LOF", "isolation forest", *RECORDED.values()]
    scored, none = results[results["kind"] != "none"], results[results["kind"] == "none"]
    summary = {
        "mean F1": scored[methods].mean(),
        "mean F1, natural": scored[scored["kind"] == "natural"][methods].mean(),
        "mean F1, scCAD's tasks": scored.dropna(subset="scCAD")[methods].mean(),
        "% called where none": none[methods].mean(),
    }
    yield (
        "Summary",
        pd.DataFrame(summary).T.assign(scCAD=lambda table: table["scCAD"].where(table.index.str.contains("scCAD"))),
    )
    yield "Mean F1 by data set", scored.groupby("dataset")[methods[:-1]].mean()
    yield "F1 by strictness", pd.DataFrame({"F1": scored[STRICTNESSES].mean(), "% none": none[STRICTNESSES].mean()}).T

    jurkat = ad.read_h5ad(data / "cells/jurkat.h5ad")
    curve = {
        percent: pd.DataFrame(compare(make_task(jurkat, "spiked", "Jurkat", percent, seed)) for seed in range(3)).mean()
        for percent in (0.5, 1, 1.5, 2, 2.5)
    }
    yield "F1 by percentage of Jurkat cells among 293T cells", pd.DataFrame(curve).T.rename_axis("%")


def leiden_route(adata):
    adata = preprocess(adata, 2000)
    sc.pp.pca(adata)
    sc.pp.neighbors(adata)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)


def isolation_forest(adata):
    points = principal_components(adata, 1000, 20).obsm["X_pca"]
    IsolationForest(random_state=0).fit(points).score_samples(points)


def speed(data):
    adata = preprocess(resampled_counts(data / "cells/pbmc3k.h5ad", 50_000))
    del adata.layers["counts"]
    routes = {
        "default": lambda cells: calls(cells, n_jobs=1),
        "variable genes, PCA, neighbours, Leiden": leiden_route,
        "partition": lambda cells: calls(cells, method="partition", n_jobs=1),
        "variable genes, PCA, isolation forest": isolation_forest,
    }
    for route in routes.values():
        route(adata[:9000].copy())
    times = {name: seconds(lambda route=route: route(adata)) for name, route in routes.items()}
    yield "50,000 cells", pd.DataFrame({"CPU seconds": times})


def twenty(data):
    """Twenty cells of one type among ever more of the other types."""
    pool, rows = preprocess(resampled_counts(data / "cells/pbmc3k.h5ad", 240_000)), {}
    del pool.layers["counts"]
    calls(pool[:9000].copy())
    for n_cells in (20_000, 200_000):
        row = rows[f"{n_cells:,}"] = {}
        for cell_type in ("Platelet", "B", "DC", "FCGR3A+ Mono"):
            rare = pool.obs["cell_type"] == cell_type
            adata = pool[np.r_[np.flatnonzero(rare)[:20], np.flatnonzero(~rare)[: n_cells - 20]]].copy()
            time = seconds(partial(calls, adata, n_jobs=1))
            populations = adata.obs["rare_cells_population"].cat.codes.to_numpy()
            truth = np.arange(n_cells) < 20
            row[cell_type] = max(
                (f1_score(truth, populations == code) for code in range(populations.max() + 1)), default=0
            )
        matrix_megabytes = (adata.X.data.nbytes + adata.X.indices.nbytes) / 1e6
        row |= {"CPU seconds": time, "peak over matrix": peak_megabytes(partial(calls, adata)) / matrix_megabytes}
    yield "F1 of the population that best matches 20 cells of one type", pd.DataFrame(rows).T.rename_axis("cells")
