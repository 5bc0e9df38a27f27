"""A small controller as a graph, or else its rules as text. All lengths are in points."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from kinrl.report.rules import Link, Node, Rules
from kinrl.report.runs import START
from kinrl.report.style import MUTED, PALETTE, TINTS, styled, width_of, wrapped

MAX_NODES, MAX_LINKS = 4, 12
_FONT, _GAP, _WIDEST = 9.0, 22, 520
_LINE, _MOST_CONDITIONS, _MOST_LINES = 18, 3, 120


@styled
def graph(rules: Rules) -> Figure | None:
    """None unless every node, link and label can be drawn whole, with none hiding another."""
    import networkx

    links = sorted(rules.links, key=lambda link: -link.share)
    # A link's label takes part in the layout as a node, so that it too gets room.
    texts: dict[int | Link, str] = {node.number: _node_text(node, rules) for node in rules.nodes}
    texts[START] = "start"
    texts |= {link: "\nor ".join(wrapped(each.words, _LINE, 2) for each in link.conditions) for link in links}
    crowded = len(rules.nodes) > MAX_NODES or len(links) > MAX_LINKS or "…" in "".join(texts.values())
    if crowded or any(len(link.conditions) > _MOST_CONDITIONS for link in links):
        return None
    joined = networkx.Graph((link, end) for link in links for end in (link.source, link.target))
    # Labels between the same two nodes would otherwise want the same place.
    joined.add_edges_from(
        pair for pair in combinations(links, 2) if pair[0].source == pair[1].target and pair[0].target == pair[1].source
    )
    places = networkx.kamada_kawai_layout(joined, pos=networkx.spring_layout(joined, seed=0))
    centres = np.array([*places.values()])
    centres = centres @ np.linalg.svd(centres, full_matrices=False)[2].T[:, ::-1]  # Upright, to suit a phone.
    centres *= np.copysign(1, centres[[*places].index(START), 1])
    halves = np.array([(width_of(texts[key], _FONT), 1.2 * _FONT * (texts[key].count("\n") + 1)) for key in places]) / 2
    centres *= max(
        np.min((halves[one] + halves[other] + _GAP) / (np.abs(centres[one] - centres[other]) + 1e-9))
        for one, other in combinations(range(len(places)), 2)
    )
    low, high = (centres - halves).min(axis=0) - _GAP / 2, (centres + halves).max(axis=0) + _GAP / 2
    if high[0] - low[0] > _WIDEST:
        return None

    figure, boxes = Figure((high - low) / 72), dict[int | Link, Text]()
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()
    shades = {node.number: node.action % len(PALETTE) for node in rules.nodes}
    colours = {START: ("white", MUTED)} | {number: (TINTS[shade], PALETTE[shade]) for number, shade in shades.items()}
    for key, (x, y) in zip(places, centres, strict=True):
        face, edge, pad = ("white", "white", 0.15) if isinstance(key, Link) else (*colours[key], 0.5)
        frame = {"boxstyle": f"round,pad={pad}", "facecolor": face, "edgecolor": edge}
        boxes[key] = axes.text(x, y, texts[key], size=_FONT, ha="center", va="center", bbox=frame)
    for link in links:
        pen = {"color": colours[link.source][1], "linewidth": 0.7 + 1.5 * np.sqrt(link.share / links[0].share)}
        pen |= {"connectionstyle": f"arc3,rad={0.4 * (link.source == link.target)}", "shrinkA": 0, "shrinkB": 0}
        for start, end, style in ((boxes[link.source], boxes[link], "-"), (boxes[link], boxes[link.target], "-|>")):
            ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch(), "arrowstyle": style}
            axes.annotate("", end.get_position(), start.get_position(), arrowprops=pen | ends)
    return figure


@styled
def listing(lines: Sequence[str]) -> Figure:
    """Rules as text, for a policy whose graph would not read."""
    shown = [*lines[:_MOST_LINES], *[f"and {len(lines) - _MOST_LINES} more lines"] * (len(lines) > _MOST_LINES)]
    shown = [" " * (len(line) - len(line.lstrip())) + wrapped(line.lstrip(), 110, 1) for line in shown]
    width = max(width_of(line, _FONT) for line in shown) + 12
    figure = Figure((width / 72, (len(shown) + 1) * 1.6 * _FONT / 72))
    for place, line in enumerate(shown):
        figure.text(6 / width, 1 - (place + 1) / (len(shown) + 1), line, size=_FONT, va="center")
    return figure


def lines_of(rules: Rules) -> list[str]:
    def told(link: Link) -> str:
        target = f"go to node {link.target}" if rules.numbered else rules.does(link.target)
        return f"On seeing {' or '.join(condition.words for condition in link.conditions)}: {target}"

    if rules.direct:
        return [*map(told, rules.direct)]
    parts = [("At the start", rules.starts)]
    parts += [(f"Node {n.number}: {n.does}" if rules.numbered else f"After {n.does}", n.links) for n in rules.nodes]
    return [line for heading, links in parts for line in (heading, *(f"    {told(link)}" for link in links))]


def _node_text(node: Node, rules: Rules) -> str:
    return f"node {node.number}\n" * rules.numbered + wrapped(node.does, 16, 3)
