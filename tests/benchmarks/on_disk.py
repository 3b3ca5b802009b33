"""The tools on backed files. Writes up to 18 GB to the temporary folder, and reads peak memory as Linux reports it."""

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scanpy as sc
from sklearn.decomposition import PCA

import scplug as scp
from scplug._core.sources import Source
from tests.benchmarks.common import resampled_counts, seconds

PART = 100_000
TOOLS = {
    "tl.sort_genes": lambda adata: scp.tl.sort_genes(adata, "cell_type"),
    "tl.rare_cells": scp.tl.rare_cells,
    "tl.dpmm": scp.tl.dpmm,
    "tl.grn": lambda adata: scp.tl.grn(adata, adata.var_names[::45], targets=adata.var_names[::27]),
    "pp.cmot": lambda adata: scp.pp.cmot(adata, "cell_type", n_obs=adata.n_obs // 50),
}


def part(data, seed):
    adata = resampled_counts(data / "cells/ifnb.h5ad", PART, seed)
    sc.pp.normalize_total(adata, target_sum=2000)
    sc.pp.log1p(adata)
    adata.X.indptr = adata.X.indptr.astype(np.int64)
    return adata


def write(path, parts):
    """Append `parts` to one file, with a PCA that is fitted on the first."""
    labels, embeddings = [], []
    with h5py.File(path, "w") as file:
        for adata in parts:
            if not labels:
                genes = sc.pp.highly_variable_genes(adata, n_top_genes=1000, inplace=False)["highly_variable"]
                pca = PCA(20, svd_solver="covariance_eigh").fit(adata[:, genes].X)
                ad.io.write_elem(file, "X", adata.X)
            else:
                ad.io.sparse_dataset(file["X"]).append(adata.X)
            labels.append(adata.obs)
            embeddings.append(pca.transform(adata[:, genes].X))
        ad.io.write_elem(file, "obs", pd.concat(labels, ignore_index=True).rename(index=str))
        ad.io.write_elem(file, "var", adata.var)
        ad.io.write_elem(file, "obsm", {"X_pca": np.vstack(embeddings)})
        return len(file["X/data"])


def _measure(path, name, n_jobs):
    sc.settings.n_jobs = n_jobs
    adata = ad.read_h5ad(path, backed="r")
    passes, tally = [], Source.tally
    Source.tally = lambda *arguments: passes.append(1) or tally(*arguments)
    elapsed = seconds(lambda: TOOLS[name](adata), clock=time.perf_counter)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    return {"seconds": elapsed, "peak GB": peak, "passes": len(passes)}


def measure(path, name, n_jobs):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, path, name, n_jobs).result()


def tools(data):
    rows = {name: {} for name in TOOLS}
    for n_parts in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "cells.h5ad")
            write(path, (part(data, seed) for seed in range(n_parts)))
            for name, row in rows.items():
                figures = measure(path, name, n_jobs=2)
                row |= {f"{key}, {n_parts * PART:,} cells": figures[key] for key in ("seconds", "peak GB")}
    yield "Wall time on two threads and peak memory of the whole process", pd.DataFrame(rows).T


def huge(data):
    def read_through():
        matrix = ad.read_h5ad(path, backed="r").X
        for first, stop in Source(matrix).row_spans:
            matrix[first:stop]

    cells = part(data, 0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        n_stored = write(path, [cells] * (2**31 // cells.X.nnz + 1))
        reading = seconds(read_through, 2, time.perf_counter)
        table = pd.DataFrame({n_jobs: measure(path, "tl.sort_genes", n_jobs) for n_jobs in (1, 2)}).T
    table["seconds to read once"] = reading
    table["time over reading"] = table["seconds"] / (reading * table["passes"])
    yield f"sort_genes on {n_stored:,} non-zeros", table.rename_axis("threads")
