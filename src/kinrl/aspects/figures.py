"""Pictures of accuracy against looks and against episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kinrl.aspects.classifier import Performance
from kinrl.aspects.comparison import METHODS, Summary
from kinrl.errors import InputError
from kinrl.files import PathLike, replacing

_SUFFIXES = (".png", ".svg", ".pdf")
_STYLES = dict(zip(METHODS, ("C0o-", "C0o--", "C1s-", "C1s--", "C1s:", "C2^-", "C2^--", "C4v-", "C4v--"), strict=True))


def looks_figure(performance: Performance) -> Figure:
    figure = Figure((5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.arange(len(performance.by_looks)) + 1, performance.by_looks, "C7o-", label="a fixed number of looks")
    axes.plot(performance.looks, performance.accuracy, "C0*", markersize=14, label="deciding when to stop")
    _label(axes, "Looks", "Accuracy")
    axes.legend(frameon=False)
    return figure


def comparison_figure(summaries: Sequence[Summary]) -> Figure:
    """Accuracy and looks against episodes, with 95% intervals, and accuracy against looks at the most episodes."""
    figure = Figure((10, 3.9), layout="constrained")
    accuracy, looks, fixed = figure.subplots(1, 3)
    for method, style in _STYLES.items():
        own = [summary for summary in summaries if summary.method == method]
        episodes = [summary.episodes for summary in own]
        for axes, intervals in ((accuracy, [each.accuracy for each in own]), (looks, [each.looks for each in own])):
            means, margins = [each.estimate for each in intervals], [each.margin for each in intervals]
            axes.errorbar(episodes, means, margins, fmt=style, markersize=4, elinewidth=0.6, label=method)
        if len(curve := own[-1].by_looks):
            fixed.plot(np.arange(len(curve)) + 1, curve, style, markersize=4)
    _label(accuracy, "Episodes a task", "Accuracy")
    _label(looks, "Episodes a task", "Looks")
    _label(fixed, "Looks, fixed beforehand", f"Accuracy with {summaries[-1].episodes} episodes")
    figure.legend(*accuracy.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def save_figure(figure: Figure, path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot draw {path}. End its name with one of {', '.join(_SUFFIXES)}.")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=100)


def _label(axes: Axes, across: str, up: str) -> None:
    axes.set(xlabel=across, ylabel=up)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
