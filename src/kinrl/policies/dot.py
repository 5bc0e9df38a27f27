"""A controller in Graphviz's DOT language."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import NO_NEWS
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.finite_state import FiniteStateController

# A drawing is for reading: choices less likely than this are left out, and long lists are cut.
_FAINT = 0.1
_MAX_LINES = 12
_MAX_CHARACTERS = 200

# Graphviz reads backslashes as escapes, and decodes HTML entities even in a quoted string.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def to_dot(controller: FiniteStateController, codebook: Codebook) -> str:
    """Nodes show their actions and arrows their observations, with any probability that is not 1."""
    lines = ["digraph controller {", "  rankdir=LR;", "  node [shape=box, style=rounded];", "  start [shape=point];"]
    for node, chances in enumerate(controller.emission):
        actions = [codebook.actions[action] + odds for action, odds in _likely(chances)]
        lines.append(f"  {node} [label={_label([f'node {node}', *actions])}];")
    arrows = defaultdict(list)
    for source, target, text in _arrows(controller, codebook):
        arrows[source, target].append(text)
    lines += [f"  {source} -> {target} [label={_label(texts)}];" for (source, target), texts in arrows.items()]
    return "\n".join([*lines, "}", ""])


def symbol_names(alphabet: Alphabet, codebook: Codebook) -> list[str]:
    """Each symbol in words, without the columns that make no difference."""
    read, named = _read(alphabet), len(codebook.columns) > 1
    return [
        ", ".join(codebook.columns[place].words(codes[place], named=named) for place in read) or "(always)"
        for codes in alphabet.codes
    ]


def _read(alphabet: Alphabet) -> Ints:
    return np.flatnonzero(alphabet.codes.any(axis=0) | (not alphabet.nearest))


def _arrows(controller: FiniteStateController, codebook: Codebook) -> Iterator[tuple[int | str, int, str]]:
    alphabet = controller.alphabet
    names, known = symbol_names(alphabet, codebook), alphabet.codes[:, _read(alphabet)] != NO_NEWS
    # What training never saw is drawn only when there is nothing else.
    symbols = np.flatnonzero(known.all(axis=1) if alphabet.nearest else known.any(axis=1)).tolist() or [0]

    def targets(link: np.ndarray) -> list[tuple[int, str]]:
        return [(int(link), "")] if controller.is_graph else _likely(link)

    for symbol in symbols:
        for target, odds in targets(controller.start[symbol]):
            yield "start", target, names[symbol] + odds
    for node, chances in enumerate(controller.emission):
        actions = [action for action, _ in _likely(chances)]
        for action in actions:
            after = f"{codebook.actions[action]} / " if len(actions) > 1 else ""
            for symbol in symbols:
                for target, odds in targets(controller.links[action, symbol, node]):
                    yield node, target, after + names[symbol] + odds


def _likely(chances: Floats) -> list[tuple[int, str]]:
    """The choices worth drawing, likeliest first, each with its probability as text unless it is sure."""
    shown = np.flatnonzero(chances >= min(_FAINT, float(chances.max())))
    return [
        (choice, f" ({chances[choice]:.2f})" if chances[choice] < 0.995 else "")
        for choice in shown[np.argsort(-chances[shown], kind="stable")].tolist()
    ]


def _label(lines: list[str]) -> str:
    if len(lines) > _MAX_LINES:
        lines = [*lines[: _MAX_LINES - 1], f"and {len(lines) - _MAX_LINES + 1} more"]
    text = "\n".join(line if len(line) <= _MAX_CHARACTERS else f"{line[:_MAX_CHARACTERS]}..." for line in lines)
    return '"' + _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text).translate(_ESCAPES) + '"'
