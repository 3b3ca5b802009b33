"""Input as users have it gives the clean result, or an error that names the cause."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import scplug as scp
from tests.contract.tools import (
    DEFAULTS,
    EXPRESSION_TOOLS,
    IN_PLACE_TOOLS,
    READERS,
    assert_same,
    contents,
    counts,
    each_tool,
    expected,
    logged,
    plain,
    read,
    with_embedding,
)


@each_tool()
@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_values_that_are_not_finite_are_refused(tool, value, form):
    adata = logged()
    adata.X[-1, -1] = value
    adata.X = form(adata.X)
    with pytest.raises(ValueError, match="NaN or infinite"):
        tool(adata)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        *((name, "batch_key") for name in ("sort_genes", "rare_cells", "cmot")),
        *(("grn", option) for option in ("time_key", "knockout_key")),
    ],
)
def test_an_unknown_key_lists_the_near_ones(name, option):
    with pytest.raises(KeyError, match="Did you mean 'time'"):
        DEFAULTS[name](logged(), **{option: "Times"})


@each_tool(*EXPRESSION_TOOLS, defaults_only=True)
def test_duplicate_gene_names_are_refused(tool):
    adata = logged()
    adata.var.index = ["gene1", *adata.var_names[1:]]
    with pytest.raises(ValueError, match="var_names_make_unique"):
        tool(adata)


@each_tool(*IN_PLACE_TOOLS, defaults_only=True)
def test_a_key_that_could_not_be_saved_is_refused(tool):
    with pytest.raises(ValueError, match="key_added"):
        tool(logged(), key_added="a/b")


@pytest.mark.parametrize("reader", [reader for readers in READERS.values() for reader in readers])
def test_readers_name_the_tool_to_run_first(reader):
    with pytest.raises(KeyError, match=r"Run `scplug\.(tl|pp)\."):
        read(with_embedding(logged()), reader)


RELABELLINGS = {
    "strings": lambda groups: groups.astype(str),
    "integers": lambda groups: groups.cat.codes,
    "integer categories": lambda groups: groups.cat.rename_categories([1, 2, 10, 20]),
    "unused category": lambda groups: groups.cat.set_categories(["unused", *"abcd"]),
    "slashes": lambda groups: groups.cat.rename_categories("{}/x".format),
}


@pytest.mark.parametrize("relabel", RELABELLINGS.values(), ids=RELABELLINGS)
def test_the_type_of_label_changes_nothing(relabel, tmp_path):
    adata = logged()
    adata.obs["group"] = relabel(adata.obs["group"])
    augmented = DEFAULTS["cmot"](adata)
    assert augmented.obs["group"].value_counts().loc[lambda sizes: sizes > 0].tolist() == [200] * 4
    assert_same(plain(DEFAULTS["sort_genes"](adata).varm), expected(DEFAULTS["sort_genes"])["varm"])
    for result in (adata, augmented):
        result.write_h5ad(tmp_path / "saved.h5ad")


@each_tool("sort_genes", "cmot")
def test_cells_without_a_label_are_left_out_and_counted(tool, log):
    adata = logged()
    adata.obs["group"] = pd.Categorical([None] * 7 + ["alone"] + list(adata.obs["group"][8:]))
    with_gaps, without = tool(adata), tool(adata[7:].copy())
    assert "7 cells have no label" in log()
    assert_same((plain(with_gaps.varm), with_gaps.X[7:]), (plain(without.varm), without.X))


@each_tool(*EXPRESSION_TOOLS)
@pytest.mark.parametrize("zero_center", [True, False])
def test_scaled_data_is_never_misread(tool, zero_center, log):
    adata = logged()
    adata.raw = adata.copy()
    adata = adata[:, 30:].copy()
    sc.pp.scale(adata, zero_center=zero_center, max_value=10)
    options = {"regulators": adata.raw.var_names, "targets": adata.raw.var_names} if tool.name == "grn" else {}
    tool(adata, **options)
    assert "all 80 genes" in log()
    reader = {"sort_genes": "get.markers", "rare_cells": "get.rare_populations", "grn": "get.edges"}[tool.name]
    assert_same(plain(read(adata, reader)), plain(read(tool(logged()), reader)))
    del adata.raw
    if tool.name != "grn":
        with pytest.raises(ValueError, match="scaled"):
            tool(adata)


@each_tool(*EXPRESSION_TOOLS)
def test_synthetic_cells_are_left_out(tool):
    adata = tool(scp.pp.cmot(logged(), "group"))
    reader = {"sort_genes": "get.markers", "rare_cells": "get.rare_populations", "grn": "get.edges"}[tool.name]
    assert_same(plain(read(adata, reader)), plain(read(tool(logged()), reader)))


def changed(**slots):
    adata = counts()
    for slot, change in slots.items():
        setattr(adata, slot, change(getattr(adata, slot)))
    return adata


def with_empty_lines(values):
    values[:30], values[:, :9] = 0, 0
    return values


# Odd, but with an answer.
ODD = {
    "empty cells and genes": lambda: changed(X=with_empty_lines),
    "huge counts": lambda: changed(X=lambda values: values.astype(np.int64) * 10**9),
    "boolean": lambda: changed(X=lambda values: values > 2),
    "duplicate cell names": lambda: changed(obs=lambda obs: obs.set_axis(["x", "y"] * 200)),
    "duplicate rows": lambda: changed(X=lambda values: np.tile(values[:40], (10, 1))),
    "boolean labels": lambda: changed(obs=lambda obs: obs.assign(group=obs["group"] == "b")),
}
# A tool may have nothing to work with.
DEGENERATE = {
    "no cells": lambda: counts()[:0].copy(),
    "two cells": lambda: counts()[:2].copy(),
    "one gene": lambda: counts()[:, :1].copy(),
    "one group": lambda: changed(obs=lambda obs: obs.assign(group="a")),
    "all zero": lambda: changed(X=np.zeros_like),
    "all equal": lambda: changed(X=np.ones_like),
}


@each_tool()
@pytest.mark.parametrize("case", ODD | DEGENERATE)
@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_edge_input_gives_finite_results_or_our_own_error(tool, case, tmp_path):
    adata = with_embedding((ODD | DEGENERATE)[case]())
    before = contents(adata)
    try:
        result = tool(adata)
    except ValueError as error:
        refusal = pytest.ExceptionInfo.from_exception(error)
    else:
        written = [result.X, result.obs.select_dtypes("number").drop(columns="time"), *result.varm.values()]
        written += [result.uns["grn"]["edges"]["importance"]] if tool.name == "grn" else []
        assert all(np.isfinite(np.asarray(values, float)).all() for values in written)
        result.write_h5ad(tmp_path / "saved.h5ad")
        for reader in READERS[tool.name]:
            if reader.startswith("get"):
                read(ad.read_h5ad(tmp_path / "saved.h5ad"), reader)
        return
    assert case in DEGENERATE, refusal.value
    assert "raise " in str(refusal.traceback[-1].statement)
    assert "scplug" in refusal.traceback[-1].path.parts
    assert_same(contents(adata), before)
