import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from sklearn.naive_bayes import GaussianNB

import scplug as scp
from tests.contract.tools import counts


def test_bars_and_points_show_real_and_synthetic_cells():
    adata = counts()
    adata.uns["group_colors"] = ["#111111", "#222222", "#333333", "#444444"]
    bars, cloud = scp.pl.cmot(scp.pp.cmot(adata, "group", n_obs=150), show=False)
    assert [bar.get_width() for bar in bars.patches] == [200, 120, 70, 10, 0, 30, 80, 140]
    assert [to_hex(bar.get_facecolor()) for bar in bars.patches[:4]] == adata.uns["group_colors"]
    assert [len(points.get_offsets()) for points in cloud.collections] == [250, 400]


@pytest.mark.parametrize("subset", [np.s_[:, :1], np.s_[:2], np.s_[400:]])
def test_hardly_any_data_still_plots(subset):
    adata = scp.pp.cmot(counts(), "group")[subset]
    _, cloud = scp.pl.cmot(adata, ax=plt.subplot(), show=False)
    assert sum(len(points.get_offsets()) for points in cloud.collections) == adata.n_obs


def test_an_embedding_that_was_asked_for_must_exist():
    with pytest.raises(KeyError, match="umap"):
        scp.pl.cmot(scp.pp.cmot(counts(), "group"), basis="umap")


def test_silhouettes_show_the_choice_under_current_names():
    adata = scp.pp.cmot(counts(), "group", method="centers")
    adata.obs["group"] = adata.obs["group"].cat.rename_categories(["w", "$x$", "_y", "z"])
    left, right = scp.pl.cmot_silhouette(adata[::-1], show=False)
    assert [text.get_text() for text in right.get_legend().texts] == [r"\$x\$", "_y", "z", "chosen"]
    used = adata.obs.groupby("group", observed=True)["cmot_cluster"].nunique()
    assert left.collections[0].get_offsets()[:, 0].tolist() == used.tolist()[1:]
    with pytest.raises(ValueError, match="stale"):
        scp.pl.cmot_silhouette(adata[100:])
    with pytest.raises(ValueError, match="method='centers'"):
        scp.pl.cmot_silhouette(scp.pp.cmot(counts(), "group"))


def test_the_comparison_shows_the_tables_means():
    scores = scp.metrics.compare_oversampling(counts(), "series", classifier=GaussianNB(), n_splits=2)
    axes = scp.pl.cmot_comparison(scores, average="weighted", show=False)
    assert [label.get_text() for label in axes[0].get_yticklabels()] == ["none", "cmot", "centers"]
    expected = scores.xs(("weighted", "f1"), level=("average", "metric"))["mean"]
    np.testing.assert_allclose(axes[2].collections[1].get_offsets()[:, 0], expected)
    with pytest.raises(ValueError, match="compare_oversampling"):
        scp.pl.cmot_comparison(counts())
