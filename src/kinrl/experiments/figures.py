"""The two kinds of figure in the papers: curves, and Hinton diagrams."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kinrl.arrays import Floats
from kinrl.experiments.design import Line
from kinrl.experiments.results import Results
from kinrl.intervals import Interval
from kinrl.report.hinton import draw_squares

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PURPLE, GREY, BLACK = ("#0072b2 #e69f00 #009e73 #d55e00 #cc79a7 #999999 #000000").split()  # noqa: SIM905

_BANDS = "Means over seeds, with 95% intervals"


def curves(results: Results, panels: Mapping[str, str], across: str) -> Figure:
    """One panel for each measure, under its title, against size."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure((4 * columns + 3, 3.2 * rows + 0.4), layout="constrained")
    for number, (measure, title) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number, xlabel=across, title=title, xscale="log")
        if measure == "seconds":
            axes.set_yscale("log")
        for method, line in results.experiment.methods.items():
            if samples := results.by_size(measure, method):
                _band(axes, [*samples], [*samples.values()], line, marker="o")
    return _with_legend(figure)


def over_time(results: Results, measure: str, title: str) -> Figure:
    """A measure that has a value at each step, from each method's longest runs."""
    figure = Figure((9, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Step", title=title)
    for method, line in results.experiment.methods.items():
        if samples := results.by_size(measure, method):
            _band(axes, range(1, max(samples) + 1), [*samples[max(samples)].T], line, marker="")
    return _with_legend(figure)


def hinton(results: Results, shown: Sequence[int]) -> Figure:
    """How often two tasks shared a group: a row for each method, a column for each size `shown`, or else for all."""
    lines = results.experiment.methods
    rows = {method: samples for method in lines if (samples := results.by_size("similarity", method))}
    sizes = sorted({size for samples in rows.values() for size in samples})
    sizes = sorted(shown) if set(shown) <= set(sizes) else sizes
    figure = Figure((max(2 * len(sizes), 5), 2 * len(rows) + 0.5), layout="constrained")
    figure.suptitle("Area: how often two tasks shared a group" if rows else "No method that groups tasks has been run")
    for row, (method, samples) in enumerate(rows.items()):
        for column, size in enumerate(sizes):
            axes = figure.add_subplot(len(rows), len(sizes), row * len(sizes) + column + 1, xticks=[], yticks=[])
            axes.set_title(f"{size} episodes, {len(samples.get(size, ()))} seeds", fontsize="small")
            axes.set_ylabel("" if column else lines[method].label, fontsize="small")
            if size in samples:
                _squares(axes, samples[size].mean(axis=0), lines[method].colour)
    return figure


def _squares(axes: Axes, shares: Floats, colour: str) -> None:
    draw_squares(axes, shares, colour)
    places, tasks = range(len(shares)), [str(task + 1) for task in range(len(shares))]
    axes.set(xticks=places, xticklabels=tasks, yticks=places, yticklabels=tasks, aspect=1)
    axes.tick_params(length=0, labelsize="x-small")


def _band(axes: Axes, places: Sequence[int], samples: Sequence[Floats], line: Line, marker: str) -> None:
    intervals = [Interval.of_mean(values) for values in samples]
    means, margins = np.array([(interval.estimate, interval.margin) for interval in intervals]).T
    axes.plot(places, means, color=line.colour, linestyle=line.dashes, label=line.label, marker=marker, markersize=3)
    axes.fill_between(places, means - margins, means + margins, color=line.colour, alpha=0.12, linewidth=0)


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside right center", title=_BANDS, fontsize="small", title_fontsize="small",
        frameon=False, handlelength=3,
    )  # fmt: skip
    return figure
