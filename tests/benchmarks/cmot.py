"""pp.cmot beside imbalanced-learn. Only training cells are over-sampled, and only real cells are scored."""

from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE, BorderlineSMOTE, RandomOverSampler
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

import scplug as scp
from tests.benchmarks.common import peak_megabytes, preprocess, resampled_counts, seconds

IMBALANCED = "baron", "bladder", "ifnb", "pbmc3k", "zeisel"
N_TRAINING_CELLS, FEWEST_TRAINING_CELLS, N_TEST_CELLS = 700, 5, 2000


def accuracy(data):
    yield "TCGA immune subtypes, random forest: percent, mean ± s.d. of five folds", paper_table(data)
    scores, realism = [], {}
    for name in IMBALANCED:
        adata = preprocess(ad.read_h5ad(data / f"cells/{name}.h5ad"), 1000)
        sizes = adata.obs["cell_type"].value_counts().loc[lambda sizes: sizes >= 2 * FEWEST_TRAINING_CELLS]
        adata = adata[adata.obs["cell_type"].isin(sizes.index)].copy()
        scores += [{"data": name, **row} for seed in range(2) for row in macro_f1(*split(adata, seed), seed)]
        realism[name] = likeness(adata, sizes.index[len(sizes) // 2])
    for by in ("classifier", "data"):
        table = pd.DataFrame(scores).pivot_table("f1", "sampler", by, sort=False)
        yield f"Cell types: macro F1 in percent, by {by}", table.assign(mean=table.mean(axis=1))
    yield "Synthetic over real cells, in the class of median size", pd.DataFrame(realism)


def paper_table(data):
    adata = ad.read_h5ad(data / "bulk/tcga_immune_subtypes.h5ad")
    samplers = {"random": RandomOverSampler(), "SMOTE": SMOTE(), "Borderline-SMOTE": BorderlineSMOTE()}
    forest = RandomForestClassifier(50)
    scores = 100 * scp.metrics.compare_oversampling(adata, "immune_subtype", classifier=forest, samplers=samplers)
    cells = scores["mean"].map("{:.1f}".format) + scores["std"].map(" ± {:.1f}".format)
    table = cells.unstack("sampler", sort=False)[["none", *samplers, "centers", "cmot"]]
    return table.set_axis(table.index.map(" ".join))


def split(adata, seed):
    """A small training set with the data's own imbalance, and other cells to test on."""
    types = adata.obs["cell_type"].astype(str).sample(frac=1, random_state=seed)
    by_type = types.groupby(types)
    wanted = np.maximum(by_type.transform("size") * N_TRAINING_CELLS / adata.n_obs, FEWEST_TRAINING_CELLS)
    training = by_type.cumcount() < wanted
    return adata[types.index[training]].copy(), adata[types.index[~training][:N_TEST_CELLS]]


def arrays(adata):
    return adata.X.toarray(), adata.obs["cell_type"].to_numpy(str)


def oversamplers(adata, seed):
    return {
        "random": lambda: RandomOverSampler(random_state=seed).fit_resample(*arrays(adata)),
        "SMOTE": lambda: SMOTE(k_neighbors=4, random_state=seed).fit_resample(*arrays(adata)),
        "centers": lambda: scp.pp.CMOT(method="centers", rng=seed).fit_resample(*arrays(adata)),
        "cmot without counts": lambda: scp.pp.CMOT(rng=seed).fit_resample(*arrays(adata)),
        "cmot": lambda: arrays(scp.pp.cmot(adata, "cell_type", rng=seed)),
    }


def macro_f1(train, test, seed):
    features, truth = arrays(test)
    classifiers = {
        "random forest": RandomForestClassifier(50, random_state=seed),
        "logistic regression": LogisticRegression(tol=1e-3),
        "15 nearest neighbours": KNeighborsClassifier(15),
    }
    for sampler, resample in ({"none": partial(arrays, train)} | oversamplers(train, seed)).items():
        training = resample()
        for name, classifier in classifiers.items():
            f1 = f1_score(truth, classifier.fit(*training).predict(features), average="macro")
            yield {"sampler": sampler, "classifier": name, "f1": 100 * f1}


def likeness(adata, cell_type):
    found = {}
    for sampler in ("SMOTE", "centers", "cmot without counts", "cmot"):
        features, types = oversamplers(adata, 0)[sampler]()
        is_new = np.arange(len(types)) >= adata.n_obs
        new, real = features[(types == cell_type) & is_new], features[(types == cell_type) & ~is_new]
        found[f"{sampler}: variance"] = new.var(axis=0).sum() / real.var(axis=0).sum()
        found[f"{sampler}: non-zeros"] = np.mean(new > 0) / np.mean(real > 0)
    return found


def speed(data):
    adata = preprocess(resampled_counts(data / "cells/pbmc3k.h5ad", 30_000), 2000)
    calls = {
        "SMOTE, X": partial(SMOTE(random_state=0).fit_resample, adata.X, adata.obs["cell_type"].to_numpy(str)),
        "cmot, X": partial(scp.pp.CMOT(n_jobs=1).fit_resample, adata.X, adata.obs["cell_type"]),
        "cmot, X and counts": partial(scp.pp.cmot, adata, "cell_type", n_jobs=1),
    }
    rows = {name: {"CPU seconds": seconds(call, 2), "peak MB": peak_megabytes(call)} for name, call in calls.items()}
    yield "Balancing 30,000 cells × 2,000 genes", pd.DataFrame(rows).T
