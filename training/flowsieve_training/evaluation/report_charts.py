"""The report's line charts, as SVG images that need no other file."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from sklearn.metrics import precision_recall_curve, roc_curve

from flowsieve_training.core.model import History
from flowsieve_training.evaluation.scoring import Evaluation

_STYLE: Any = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "font.size": 9,
    "grid.color": "#e5e7eb",
    "svg.hashsalt": "flowsieve",
    "text.parse_math": False,  # a name may hold a dollar sign
}
_COLOURS = matplotlib.color_sequences["tab10"]
_DASHES = ("-", "--", ":", "-.")
_Lines = Mapping[str, tuple[ArrayLike, ArrayLike]]


@matplotlib.rc_context(_STYLE)
def detection_charts(evaluations: Mapping[str, Evaluation]) -> dict[str, str]:
    """Draw stage 1's curves, for the evaluations that have both benign flows and attacks."""
    roc, precision = {}, {}
    for name, each in evaluations.items():
        if each.is_attack.any() and not each.is_attack.all():
            roc[name] = roc_curve(each.is_attack, each.score)[:2]
            curve = precision_recall_curve(each.is_attack, each.score, drop_intermediate=True)
            precision[name] = curve[1], curve[0]
    if not roc:
        return {}
    left = _chart("ROC curve", "False-positive rate", "Recall", roc, "steps-post")
    # Detectors differ at low rates, which a linear axis squeezes into one corner.
    left.axes[0].set_xscale("symlog", linthresh=1e-4, linscale=0.5)
    left.axes[0].set_xticks(
        [0, 1e-4, 1e-3, 0.01, 0.1, 1], ["0", "0.01%", "0.1%", "1%", "10%", "100%"]
    )
    left.axes[0].set_xlim(-1e-5, 1)
    right = _chart("Precision-recall curve", "Recall", "Precision", precision, "steps-post")
    for axis in (left.axes[0].yaxis, right.axes[0].xaxis, right.axes[0].yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return {"ROC curve": _image(left), "Precision-recall curve": _image(right)}


@matplotlib.rc_context(_STYLE)
def training_charts(histories: Mapping[str, History]) -> dict[str, str]:
    charts = {}
    for name, history in histories.items():
        lines = {
            part: (np.arange(len(values)) + 1, values)
            for part, key in (("training", "loss"), ("validation", "val_loss"))
            if (values := history.curves.get(key))
        }
        if lines:
            title = f"Training curve: {name}" + (" (budget-limited)" * history.budget_limited)
            figure = _chart(title, "Epoch", "Loss", lines, marker=".")
            figure.axes[0].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            figure.axes[0].set_ylim(bottom=0)
            charts[title] = _image(figure)
    return charts


def _chart(
    title: str, across: str, up: str, lines: _Lines, drawstyle: str = "default", marker: str = ""
) -> Figure:
    figure = Figure(figsize=(5.2, 3.4))
    axes = figure.subplots()
    for number, (x, y) in enumerate(lines.values()):
        lap, colour = divmod(number, len(_COLOURS))
        dashes = _DASHES[lap % len(_DASHES)]
        axes.plot(x, y, dashes, color=_COLOURS[colour], drawstyle=drawstyle, marker=marker)
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.legend(axes.lines, list(lines), loc="upper left", bbox_to_anchor=(0, -0.16), frameon=False)
    return figure


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
