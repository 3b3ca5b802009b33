"""The dot plot of marker genes, which `rare_cells` shares."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from scplug.pl._style import SEQUENTIAL, Canvas, panels, plain

PITCH = 0.19  # inches from one label to the next
LETTER = 0.07  # inches, at the labels' size
LABEL_SIZE = 8
LONGEST_SIDE = 60  # inches; beyond it, labels shrink


def grid_size(columns: Sequence[str], rows: Sequence[str], legend: float) -> tuple[float, float]:
    """Size a figure, in inches, for a grid with these labels and a `legend` so wide beside it."""
    longest_column, longest_row = (LETTER * max(map(len, labels)) for labels in (columns, rows))
    width, height = (min(PITCH * len(labels), LONGEST_SIDE) for labels in (columns, rows))
    return width + longest_row + legend + 0.3, height + longest_column + 0.3


def label_size(n_labels: int) -> float:
    """Choose the size at which so many labels fit along a figure of `grid_size`."""
    return LABEL_SIZE * min(1, LONGEST_SIDE / (PITCH * n_labels))


def draw_dots(
    ax: Canvas, fractions: np.ndarray, means: np.ndarray, groups: Sequence[str], genes: Sequence[str]
) -> list[Axes]:
    """Draw groups × genes: area shows the fraction of cells, and colour the mean relative to the gene's highest."""
    width, height = grid_size(genes, groups, legend=1.5)
    (panel,) = panels(ax, size=(width, height + max(0, 1.1 - PITCH * len(groups))))
    box = panel.get_position().transformed(panel.figure.transSubfigure).size / panel.figure.dpi
    room = box if ax is not None else (LONGEST_SIDE, LONGEST_SIDE)
    full = (0.9 * 72 * min(PITCH, room[0] / len(genes), room[1] / len(groups))) ** 2
    rows, columns = np.nonzero(fractions)
    highest = means.max(axis=0)
    shades = (means / np.where(highest > 0, highest, 1))[rows, columns]
    style = {"cmap": f"{SEQUENTIAL}_r", "vmin": 0, "vmax": 1, "linewidths": 0, "rasterized": len(rows) > 5000}
    dots = panel.scatter(columns, rows, s=full * fractions[rows, columns], c=shades, **style)
    panel.set(xlim=(-0.7, len(genes) - 0.3), ylim=(len(groups) - 0.3, -0.7))
    panel.set_xticks(range(len(genes)), map(plain, genes), rotation=90, size=label_size(len(genes)), style="italic")
    panel.set_yticks(range(len(groups)), map(plain, groups), size=label_size(len(groups)))
    _legends(panel, dots, full)
    return [panel]


def _legends(panel: Axes, dots: PathCollection, full: float) -> None:
    """Put both keys at the top right, at a size in inches that does not depend on the grid's."""
    shares = (0.25, 0.5, 0.75, 1)
    keys = [Line2D([], [], ls="", marker="o", ms=np.sqrt(full * share), color="0.4", mew=0) for share in shares]
    text = {"fontsize": LABEL_SIZE, "title_fontsize": LABEL_SIZE, "frameon": False, "handletextpad": 0.3}
    labels = [f"{share:.0%}" for share in shares]
    panel.legend(keys, labels, title="Detected in", loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, **text)
    inches = panel.figure.dpi_scale_trans + ScaledTranslation(1, 1, panel.transAxes)
    bar = panel.figure.colorbar(dots, panel.inset_axes((0.9, -0.95, 0.1, 0.9), transform=inches), ticks=[0, 1])
    bar.set_label("Relative mean", size=LABEL_SIZE)
    bar.ax.tick_params(labelsize=LABEL_SIZE)
