"""Grids with a label on every row and column, and the dot plot of marker genes that `rare_cells` shares."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation, Transform

from scplug.pl._style import Canvas, longest, panels, plain

PITCH = 0.19  # inches from one label to the next
LABEL_SIZE = 8
MOST_VECTOR_DOTS = 5000
LONGEST_SIDE = 60  # inches; beyond it, labels shrink


def grid_size(columns: Sequence[str], rows: Sequence[str], legend: float, least: float) -> tuple[float, float]:
    """Size a figure, in inches, for a grid with these labels, sides of at `least` some inches, and a `legend`."""
    longest_column, longest_row = longest(columns), longest(rows)
    width, height = (min(max(PITCH * len(labels), least), LONGEST_SIDE) for labels in (columns, rows))
    return width + longest_row + legend + 0.3, height + longest_column + 0.3


def label_size(n_labels: int) -> float:
    """Choose the size at which so many labels fit along a figure of `grid_size`."""
    return LABEL_SIZE * min(1, LONGEST_SIDE / (PITCH * n_labels))


def inches_from(panel: Axes, x: float, y: float) -> Transform:
    """Make coordinates in inches from a point of the panel, for keys whose size should not depend on the grid's."""
    return panel.figure.dpi_scale_trans + ScaledTranslation(x, y, panel.transAxes)  # type: ignore[arg-type]


def side_bar(panel: Axes, colors: ScalarMappable, title: str, ticks: Sequence[int] = (0, 1), gap: float = 0.1) -> None:
    """Put a small colour bar `gap` inches to the right of the panel's top corner."""
    slot = panel.inset_axes((gap, -1.0, 0.1, 0.95), transform=inches_from(panel, 1, 1))
    panel.figure.colorbar(colors, slot, ticks=ticks).set_label(title, size=LABEL_SIZE)
    slot.tick_params(labelsize=LABEL_SIZE)


def draw_dots(
    ax: Canvas, fractions: np.ndarray, means: np.ndarray, groups: Sequence[str], genes: Sequence[str]
) -> list[Axes]:
    """Draw groups × genes: area shows the fraction of cells, and colour the mean relative to the gene's highest."""
    (panel,) = panels(ax, size=grid_size(genes, groups, legend=1.5, least=1))
    room = (LONGEST_SIDE, LONGEST_SIDE) if ax is None else np.array(panel.bbox.size) / panel.figure.dpi
    full = (0.9 * 72 * min(PITCH, room[0] / len(genes), room[1] / len(groups))) ** 2
    rows, columns = np.nonzero(fractions)
    highest = means.max(axis=0)
    shades = (means / np.where(highest > 0, highest, 1))[rows, columns]
    dots = panel.scatter(columns, rows, full * fractions[rows, columns], shades, cmap="Reds", vmin=0, vmax=1)
    dots.set(edgecolor="0.3", linewidth=0.3, rasterized=len(rows) > MOST_VECTOR_DOTS)
    panel.set(xlim=(-0.7, len(genes) - 0.3), ylim=(len(groups) - 0.3, -0.7))
    panel.set_xticks(range(len(genes)), map(plain, genes), rotation=90, size=label_size(len(genes)), style="italic")
    panel.set_yticks(range(len(groups)), map(plain, groups), size=label_size(len(groups)))
    shares = (0.25, 0.5, 0.75, 1)
    keys = [Line2D([], [], ls="", marker="o", ms=np.sqrt(full * share), color="0.4", mew=0) for share in shares]
    text = {"fontsize": LABEL_SIZE, "title_fontsize": LABEL_SIZE, "frameon": False, "handletextpad": 0.3}
    labels = [f"{share:.0%}" for share in shares]
    panel.legend(keys, labels, title="Detected in", loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, **text)
    side_bar(panel, dots, "Relative mean", gap=0.95)
    return [panel]
