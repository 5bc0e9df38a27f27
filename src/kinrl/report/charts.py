"""Figures of values, effects, groups and learning."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kinrl.arrays import Floats, Ints
from kinrl.effects.results import Breakdown, Effects, Level, Line
from kinrl.evaluation.value import Value
from kinrl.intervals import Interval
from kinrl.pipeline.results import GuardTest, Result, Targeting
from kinrl.policies.tasks import Choice, Score
from kinrl.report.hinton import draw_squares
from kinrl.report.style import ACCENT, FAINT, INK, MUTED, PALETTE, TINTS, WIDTH, styled, width_of, wrapped
from kinrl.text.effects import commonest
from kinrl.text.numbers import number, with_limits
from kinrl.text.vocabulary import Vocabulary, sentence

MAX_ROWS = 25
_HINTON_TASKS = 40
_MOST_SCORES, _MOST_POINTS = 8, 200
_CANDIDATES = {
    "pool": "the policy for all tasks",
    "anchored": "fitted Q, held near current practice",
    "cloned": "current practice's favourites",
    "logger": "a copy of current practice",
    "model": "planning in the model",
    "table": "a table by observation",
    "rule": "additive effects",
    "mv": "maximum-value EM",
    "vb": "variational Bayes",
    "tempered": "tempered EM",
}


@styled
def values(value: Value, terms: Vocabulary) -> Figure:
    """On one scale, from zero."""
    figure = Figure((WIDTH, 1.7))
    axes = figure.subplots()
    _forest(axes, ["Policy", "Current practice"], [value.policy, value.logger], [ACCENT, MUTED])
    axes.barh([0, 1], [value.policy.estimate, value.logger.estimate], 0.6, color=[TINTS[0], TINTS[-1]], zorder=0)
    axes.set_title(f"{terms.gain.capitalize()}: {with_limits(value.gain)}")
    axes.set_xlabel(wrapped(sentence(f"{terms.reward} {terms.per(value.horizon)}")[:-1], 42, 3))
    return figure


@styled
def differences(labels: Sequence[str], intervals: Sequence[Interval], title: str) -> Figure:
    figure = Figure((WIDTH, 0.85 + 0.34 * len(labels)))
    axes = figure.subplots()
    _forest(axes, labels, intervals, [ACCENT] * len(labels))
    axes.axvline(0, color=MUTED, linewidth=0.8)
    figure.supxlabel(wrapped(title, 60), fontsize=9, color=MUTED)
    return figure


def effects(found: Effects) -> Figure:
    actions = commonest(found, MAX_ROWS)
    return differences(
        actions, [found.actions[action].effect for action in actions], f"Effect against {found.reference}"
    )


def group_effects(levels: Sequence[Level], action: str) -> Figure:
    labels = [f"Group {level.label}" for level in levels]
    return differences(labels, [level.effect for level in levels], f"Effect of {action}")


@styled
def breakdown(found: Breakdown, name: str, action: str, *, whole: bool = False) -> Figure:
    """Along an axis for numbers, which may be `whole`, and as a list for labels."""
    levels = found.levels
    if any(level.position is None for level in levels):
        labels = [level.label for level in levels]
        return differences(labels, [level.effect for level in levels], f"Effect of {action}, by {name}")
    axes = _panel(f"Effect of {action}", name, whole=whole)
    axes.axhline(0, color=MUTED, linewidth=0.8)
    if found.line:
        _band(axes, found.line)
    places, intervals = np.array([level.position for level in levels]), [level.effect for level in levels]
    axes.vlines(places, *_limits(intervals), color=INK, linewidth=1.2)
    axes.plot(places, [interval.estimate for interval in intervals], "o", color=INK, markersize=4)
    return _fitted(axes)


@styled
def targeting(points: Sequence[Targeting], terms: Vocabulary) -> Figure:
    """The Qini curve, beside the straight line of treating at random."""
    axes = _panel(f"{terms.gain.capitalize()} per decision over treating nobody", "Share of cases treated")
    shares, gains = [0, *(point.share for point in points)], [Interval(0), *(point.gain for point in points)]
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.fill_between(shares, *_limits(gains), color=ACCENT, alpha=0.14, linewidth=0)
    axes.plot([0, shares[-1]], [0, gains[-1].estimate], "--", color=MUTED, linewidth=1)
    axes.plot(shares, [gain.estimate for gain in gains], "o-", color=ACCENT, markersize=3)
    axes.xaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    return _fitted(axes)


@styled
def frontier(test: GuardTest, terms: Vocabulary) -> Figure:
    """What the reward gains as a guard is loosened."""
    axes = _panel(
        f"{terms.gain.capitalize()} per decision over current practice", f"Mean of {terms.quote(test.column)}"
    )
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.axvline(test.limit, color=INK, linewidth=1, linestyle="--")
    axes.plot(*zip(*test.frontier, strict=True), "o-", color=ACCENT, markersize=3)
    return _fitted(axes)


@styled
def paths(lines: Sequence[tuple[str, Floats, str, str]], title: str, width: float = 1.6) -> Figure:
    """Each line is a name, a value for each decision, a colour and a style."""
    axes, drawn = _panel(title, "Decision", whole=True), {}
    for name, values, colour, style in lines:
        (drawn[name],) = axes.plot(np.arange(len(values)) + 1, values, style, color=colour, linewidth=width)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.2 * (high - low))
    axes.legend(
        drawn.values(),
        drawn,
        loc="upper center",
        ncols=3,
        frameon=False,
        handlelength=1.2,
        borderaxespad=0,
        columnspacing=1,
        fontsize=9,
    )
    return _fitted(axes)


@styled
def caterpillar(result: Result, place: int, name: str) -> Figure:
    """One of the tasks' own numbers, in order, with its intervals and in the colours of the groups."""
    trained, traits = result.trained, result.trained.traits
    assert traits
    values, errors = traits.values[trained.tasks, place], traits.errors[trained.tasks, place]
    ranks = spread(len(values), _MOST_POINTS // 2)
    shown = np.argsort(values, kind="stable")[ranks]
    colours = [PALETTE[group % len(PALETTE)] for group in trained.partition.labels[shown]]
    axes = _panel(sentence(name)[:-1], "From lowest to highest", whole=True)
    if traits.traits[place].kind == "effect":
        axes.axhline(0, color=MUTED, linewidth=0.8)
    margins = 1.96 * errors[shown]
    axes.vlines(ranks + 1, values[shown] - margins, values[shown] + margins, colors=colours, linewidth=1)
    axes.scatter(ranks + 1, values[shown], 9, colours, linewidths=0, zorder=3)
    return _fitted(axes)


def spread(count: int, most: int) -> Ints:
    """Up to `most` evenly spaced places among `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def carry_over(levels: Sequence[Level], action: str) -> Figure:
    return breakdown(Breakdown(tuple(levels)), "Decisions later", action, whole=True)


def hinton_tasks(result: Result, most: int = _HINTON_TASKS) -> Ints:
    """Places in the partition, by group: all of them, or an even spread from each of the largest groups."""
    labels = result.trained.partition.labels
    order = np.argsort(labels, kind="stable")
    most = most if labels.any() else most // 4
    if len(labels) <= most:
        return order
    sizes = np.bincount(labels)
    groups = np.sort(np.argsort(-sizes, kind="stable")[: most // 2])
    spare = most - len(groups)
    counts = np.minimum(sizes[groups], 1 + spare * sizes[groups] // sizes[groups].sum())
    firsts = sizes.cumsum() - sizes
    return np.concatenate(
        [order[firsts[group] + np.arange(n) * sizes[group] // n] for group, n in zip(groups, counts, strict=True)]
    )


@styled
def hinton(result: Result, most: int = _HINTON_TASKS) -> Figure:
    """Each square's area is the posterior probability that two tasks share a group."""
    places, trained = hinton_tasks(result, most), result.trained
    similarity, groups = trained.partition.similarity(places), trained.partition.labels[places]
    names = [wrapped(result.task_names[task], 12, 1) for task in trained.tasks[places]]
    grid = min(0.28 * len(places), 3.6)
    size = min(9, 64 * grid / len(places))
    side = grid + 0.1 + max(width_of(name, size) for name in names) * 1.15 / 72
    figure = Figure((side, side))
    figure.set_layout_engine("none")
    axes = figure.add_axes((1 - grid / side, 0, grid / side, grid / side))
    colours = np.where(groups[:, None] == groups, groups % len(PALETTE), len(PALETTE))
    for shade, colour in enumerate((*PALETTE, MUTED)):
        draw_squares(axes, similarity * (colours == shade), colour)
    # Plain texts, since a tick costs several times as much to lay out.
    for place, name in enumerate(names):
        axes.text(-0.7, place, name, size=size, ha="right", va="center")
        axes.text(place, -0.7, name, size=size, ha="left", va="center", rotation=90, rotation_mode="anchor")
    axes.set_axis_off()
    return figure


@styled
def learning(choice: Choice, candidates: Sequence[tuple[str, float, bool]]) -> Figure | None:
    """Side by side, whichever there are: the candidates as `ranked`, the model's size and the progress of EM."""
    panels = [len(candidates) > 1, len(choice.search.likelihoods) > 1, len(choice.search.objectives) > 1]
    if not any(panels):
        return None
    widths = [width for width, shown in zip((WIDTH, 2.9, 2.9), panels, strict=True) if shown]
    figure = Figure((max(sum(widths), WIDTH), 2.3))
    free = iter(figure.subplots(1, len(widths), squeeze=False, width_ratios=[min(width, 3.2) for width in widths])[0])
    if panels[0]:
        _ranks(next(free), candidates)
    if panels[1]:
        states, likelihoods = zip(*sorted(choice.search.likelihoods), strict=True)
        axes = next(free)
        axes.plot(range(len(states)), likelihoods, "o-", color=ACCENT, markersize=4)
        axes.set_xticks(range(len(states)), map(str, states))
        axes.locator_params("y", nbins=4)
        axes.set(title="Held-out log likelihood a row", xlabel="Hidden states")
    if panels[2]:
        steps = spread(len(choice.search.objectives), _MOST_POINTS)
        axes = next(free)
        axes.plot(steps + 1, np.array(choice.search.objectives)[steps], color=ACCENT)
        axes.locator_params("x", nbins=4, integer=True)
        axes.locator_params("y", nbins=4)
        axes.set(title="The learner's own objective", xlabel="EM iteration")
    return figure


def ranked(choice: Choice, actions: Sequence[str]) -> list[tuple[str, float, bool]]:
    """Those that a group saved as its leading candidates: each one's name, its lead, and whether it was taken."""
    chosen = ("pool", 0) if choice.pooled else (choice.method, choice.setting)
    scores = sorted(choice.search.scores, key=lambda score: -score.lead)
    found = [(_candidate(each, actions), each.lead, (each.method, each.setting) == chosen) for each in scores]
    return [each for rank, each in enumerate(found) if rank < _MOST_SCORES or each[2]]


def _ranks(axes: Axes, candidates: Sequence[tuple[str, float, bool]]) -> None:
    names, leads, taken = zip(*candidates, strict=True)
    axes.barh(range(len(names)), leads, 0.65, color=[ACCENT if each else FAINT for each in taken])
    _label_rows(axes, [wrapped(name, 30, 1) for name in names])
    axes.set(title="Candidates, ranked", xlabel="Lead over the worst", xticks=[])


def _candidate(score: Score, actions: Sequence[str]) -> str:
    if score.method == "constant":
        return f"always {actions[int(score.setting)]}"
    setting = f", {'caution' if score.method == 'model' else 'power'} {score.setting:g}" if score.setting else ""
    return _CANDIDATES.get(score.method, score.method) + setting


def _panel(title: str, across: str, *, whole: bool = False) -> Axes:
    figure = Figure((WIDTH, 2.5))
    figure.set_layout_engine("none")
    axes = figure.add_subplot()
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_tick)
    figure.text(0.01, 0.98, wrapped(title, 56), va="top")
    axes.xaxis.set_label_coords(0.5, -0.17)
    axes.set_xlabel(wrapped(across, 48, 1))
    axes.set_title("", y=1)
    return axes


def _fitted(axes: Axes) -> Figure:
    """With room for the labels. Matplotlib's own layout would draw everything twice to find it."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    ticks = axes.yaxis.get_major_locator().tick_values(*axes.get_ylim())
    left = (max(width_of(_tick(tick), 9) for tick in ticks) + 12) / 72 / WIDTH
    lines = figure.texts[0].get_text().count("\n") + 1
    axes.set_position((left, 0.2, 0.95 - left, 0.75 - 0.065 * lines))
    return figure


def _tick(value: float, _: float = 0) -> str:
    return number(value, 6)


def _forest(axes: Axes, labels: Sequence[str], intervals: Sequence[Interval], colours: Sequence[str]) -> None:
    rows = np.arange(len(labels))
    axes.hlines(rows, *_limits(intervals), colors=colours, linewidth=2.2)
    axes.scatter([interval.estimate for interval in intervals], rows, 34, colours, zorder=3)
    _label_rows(axes, [*map(wrapped, labels)])
    axes.locator_params("x", nbins=4)
    axes.xaxis.set_major_formatter(_tick)
    axes.margins(x=0.08)


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)


def _limits(intervals: Sequence[Interval]) -> tuple[Floats, Floats]:
    lows, highs = (
        np.array([(each.estimate,) * 2 if each.low is None else (each.low, each.high) for each in intervals])
        .reshape(-1, 2)
        .T
    )
    return lows, highs


def _band(axes: Axes, line: Line) -> None:
    share, span = np.linspace(0, 1, 25), line.last - line.first
    places, middle = line.first + share * span, (1 - share) * line.start.estimate + share * line.end.estimate
    axes.plot(places, middle, color=ACCENT)
    if line.slope.low is not None:
        # The variance along a line is a parabola, fixed by its ends and the variance of the slope.
        ends = (1 - share) * line.start.margin**2 + share * line.end.margin**2
        margin = np.sqrt((ends - share * (1 - share) * (line.slope.margin * span) ** 2).clip(min=0))
        axes.fill_between(places, middle - margin, middle + margin, color=ACCENT, alpha=0.14, linewidth=0)
