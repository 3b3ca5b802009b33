import numpy as np
import pytest
from matplotlib.colors import to_hex

import scplug as scp


@pytest.fixture(scope="module")
def adata():
    adata = scp.datasets.rare_types(600, 300, rare_sizes=[12])
    adata.obsm["X_umap"] = np.random.default_rng(0).normal(size=(600, 2))
    scp.tl.rare_cells(adata)
    scp.tl.rare_cells(adata, method="partition", key_added="partition")
    scp.tl.rare_cells(adata, strictness=99, key_added="none")
    adata.uns["rare_cells_population_colors"] = ["#123456"]
    return adata


def test_populations_are_drawn_in_the_objects_colours(adata):
    rare = scp.pl.rare_cells(adata, show=False)[1].collections[-1]
    np.testing.assert_array_equal(rare.get_offsets(), adata.obsm["X_umap"][adata.obs["is_rare"]])
    assert {to_hex(color) for color in rare.get_facecolors()} == {"#123456"}


def test_the_partition_method_shows_before_and_after(adata):
    _, before, after = scp.pl.rare_cells(adata, key="partition", show=False)
    flagged = adata.obs["partition_score"] >= adata.uns["partition"]["cutoff"]
    assert len(before.collections[-1].get_offsets()) == flagged.sum() > adata.obs["partition"].sum()
    assert len(after.collections[-1].get_offsets()) == adata.obs["partition"].sum()


def test_the_histogram_counts_every_cell_once(adata):
    panel = scp.pl.rare_cells_scores(adata, show=False)
    assert [patch.get_data().values.sum() for patch in panel.patches] == [588, 12]


def test_the_dot_plot_shows_the_tables_markers(adata):
    panel = scp.pl.rare_cells_dotplot(adata, show=False)
    assert (
        ", ".join(text.get_text() for text in panel.get_xticklabels())
        == scp.get.rare_populations(adata)["markers"].item()
    )
    assert [text.get_text() for text in panel.get_yticklabels()] == ["0", "common cells"]


@pytest.mark.parametrize("plot", ["rare_cells", "rare_cells_scores", "rare_cells_dotplot"])
def test_an_empty_answer_can_be_drawn(adata, plot):
    figure = getattr(scp.pl, plot)(adata, key="none", return_fig=True)
    figure.draw_without_rendering()
    assert not any("cells)" in text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text")))
