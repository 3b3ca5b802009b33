import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

import scplug as scp
from tests.contract.tools import logged


@pytest.fixture(scope="module")
def adata():
    adata = logged()
    adata.var["symbol"] = adata.var_names.str.upper()
    return scp.tl.sort_genes(adata, "group", binarize=2, copy=True)


def test_columns_follow_their_definitions(adata):
    rows, labels = scp.get.markers(adata, "c").set_index("gene"), adata.obs["group"].to_numpy()
    for gene in adata.var_names[:48:5]:
        detected = adata.X[:, adata.var_names.get_loc(gene)] >= 2
        expected = {
            "fraction_in": detected[labels == "c"].mean(),
            "fraction_out": detected[labels != "c"].mean(),
            "posterior": (labels[detected] == "c").mean(),
            "tf_idf": detected[labels == "c"].mean() * np.log(4 / len(set(labels[detected]))),
            "mutual_information": mutual_info_score(labels, detected),
        }
        assert rows.loc[gene, list(expected)].to_dict() == pytest.approx(expected)


def test_the_top_genes_are_taken_after_filtering(adata):
    rows = scp.get.markers(adata)
    threshold = float(rows.loc[rows["group"] == "a", "logfoldchange"].head(3).median()) + 1e-3
    expected = rows[(rows["pval_adj"] <= 1e-3) & (rows["logfoldchange"] >= threshold)]
    expected = expected.groupby("group", observed=True).head(3).reset_index(drop=True)
    assert len(expected)
    assert scp.get.markers(adata, n_genes=3, max_pval_adj=1e-3, min_logfoldchange=threshold).equals(expected)


def test_symbols_name_genes_in_and_out(adata):
    assert scp.get.spec_scores(adata, gene_symbols="symbol").index[1] == "GENE1"
    assert scp.get.markers(adata, gene_symbols="symbol")["gene"].str.isupper().all()
    by_symbol = scp.get.group_specificity(adata, ["GENE0", "GENE1", "GENE2"], gene_symbols="symbol")
    assert by_symbol.equals(scp.get.group_specificity(adata, adata.var_names[:3]))
    assert by_symbol.loc["a", "auc"] == pytest.approx(1 / 3, abs=0.01)


def test_an_unknown_group_lists_the_known_ones(adata):
    with pytest.raises(KeyError, match="Did you mean 'a'"):
        scp.get.markers(adata, "A")
