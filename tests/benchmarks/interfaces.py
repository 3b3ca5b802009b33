"""Every public function on dense, CSR and CSC input of three sizes, and the cost of first use."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import scanpy as sc
from sklearn.linear_model import RidgeClassifier

import scplug as scp
from tests.benchmarks.common import peak_megabytes, preprocess, resampled_counts, seconds

SIZES = (1_000, 20_000, 200_000)
FORMS = {"CSR": lambda matrix: matrix, "CSC": lambda matrix: matrix.tocsc(), "dense": lambda matrix: matrix.toarray()}
TOOLS = {
    "tl.sort_genes": "scp.tl.sort_genes(adata, 'cell_type')",
    "tl.rare_cells": "scp.tl.rare_cells(adata)",
    "tl.dpmm": "scp.tl.dpmm(adata)",
    "tl.grn": "scp.tl.grn(adata, adata.var_names[:100], targets=adata.var_names[:20])",
    "pp.cmot": "scp.pp.cmot(adata, 'cell_type')",
}


def cells(data, n_cells):
    adata = preprocess(resampled_counts(data / "cells/bladder.h5ad", n_cells, seed=1), 2000)
    del adata.layers["counts"]
    sc.pp.pca(adata, n_comps=20, svd_solver="covariance_eigh")
    return adata


def draw(plot, *arguments, **options):
    plot(*arguments, return_fig=True, **options).canvas.draw()
    plt.close("all")


def calls(adata):
    """Each call's name and function, after the calls whose results it reads."""
    genes, tenth = adata.var_names, adata.n_obs // 10
    yield "tl.sort_genes", partial(scp.tl.sort_genes, adata, "cell_type")
    yield "tl.select_markers", partial(scp.tl.select_markers, adata)
    yield "tl.rare_cells", partial(scp.tl.rare_cells, adata)
    yield "tl.rare_cells, partition", partial(scp.tl.rare_cells, adata, method="partition", key_added="partition")
    yield "tl.dpmm", partial(scp.tl.dpmm, adata)
    yield "tl.grn", partial(scp.tl.grn, adata, genes[:100], targets=genes[:200])
    yield "pp.cmot", partial(scp.pp.cmot, adata, "cell_type", n_obs=tenth)
    for name in scp.get.__all__:
        yield f"get.{name}", partial(getattr(scp.get, name), adata)
    for name in scp.pl.__all__:
        if not name.startswith(("cmot", "grn_curves")):
            yield f"pl.{name}", partial(draw, getattr(scp.pl, name), adata)
    yield "pl.cmot", partial(draw, scp.pl.cmot, scp.pp.cmot(adata, "cell_type", n_obs=tenth))
    few_genes = adata[:, :50].copy()
    yield "pp.CMOT", partial(scp.pp.CMOT().fit_resample, few_genes.X, few_genes.obs["cell_type"])
    ridge = {"classifier": RidgeClassifier(), "n_splits": 2}
    compare = partial(scp.metrics.compare_oversampling, few_genes, "cell_type", **ridge)
    yield "metrics.compare_oversampling", compare
    reference = scp.get.edges(adata, n_edges=100)
    yield "metrics.network_recovery", partial(scp.metrics.network_recovery, adata, reference)
    yield "pl.grn_curves", partial(draw, scp.pl.grn_curves, adata, reference)
    centers = partial(scp.pp.cmot, few_genes, "cell_type", method="centers", n_obs=tenth)
    yield "pp.cmot, centers", centers
    yield "pl.cmot_silhouette", partial(draw, scp.pl.cmot_silhouette, centers())
    scores = scp.metrics.compare_oversampling(few_genes[:1000], "cell_type", **ridge)
    yield "pl.cmot_comparison", partial(draw, scp.pl.cmot_comparison, scores)
    yield "datasets.rare_types", partial(scp.datasets.rare_types, adata.n_obs, 200)
    yield "datasets.five_components", partial(scp.datasets.five_components, adata.n_obs)
    yield "datasets.regulatory_network", partial(scp.datasets.regulatory_network, 10, n_steady=adata.n_obs)


def speed(data):
    plt.switch_backend("agg")
    sc.settings.n_jobs, sc.settings.verbosity = 1, "error"
    times, memory = {}, {}
    for n_cells in SIZES:
        adata = cells(data, n_cells)
        matrix = adata.X
        for form, convert in FORMS.items():
            adata.X = convert(matrix)
            for name, call in calls(adata):
                times.setdefault(name, {})[f"{form} {n_cells:,}"] = seconds(call, 2 if n_cells == SIZES[0] else 1)
                if n_cells == SIZES[-1]:
                    memory.setdefault(name, {})[f"{form} MB"] = round(peak_megabytes(call))
    columns = [f"{form} {n_cells:,}" for form in FORMS for n_cells in SIZES]
    table = pd.DataFrame(times).T[columns].join(pd.DataFrame(memory).T)
    yield "CPU seconds by storage form and cells; peak memory beyond the input at the largest size", table


def first_use(data):
    def in_new_process(setup, statement):
        script = f"{setup}\nimport time\nbegan = time.perf_counter()\n{statement}\nprint(time.perf_counter() - began)"
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return float(subprocess.check_output([sys.executable, "-c", script], env=environment))

    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        cells(data, SIZES[0]).write_h5ad(path)
        setup = f"import scanpy as sc, scplug as scp; adata = sc.read_h5ad({str(path)!r})"
        for name, statement in TOOLS.items():
            cache = str(Path(folder, name))
            rows[name] = {run: in_new_process(setup, statement) for run in ("compiling", "cached")}
            rows[name]["warm"] = in_new_process(f"{setup}; {statement}", statement)
        rows["import, after scanpy"] = {"cached": in_new_process("import scanpy", "import scplug")}
    yield "Seconds for a call on 1,000 cells in a new process", pd.DataFrame(rows).T
