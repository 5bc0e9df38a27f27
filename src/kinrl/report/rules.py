"""A policy over labels as nodes and rules, in the user's own labels."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import Literal

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.logs.codebook import Codebook, Column
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.mixtures import core_of
from kinrl.policies.protocol import FittedPolicy
from kinrl.report.patterns import Pattern, patterns_of
from kinrl.report.runs import START, Runs, distinct_rows
from kinrl.text.numbers import percent

Kind = Literal["graph", "stochastic", "beliefs"]
_Columns = list[tuple[Column, bool]]
"""Each, and whether to give its name."""

_SURE, _FAINT = 0.995, 0.05
_RIVAL = 0.4
"""A target is listed if it is at least this likely, beside the likeliest."""
_OPENINGS, _OPENING_STEPS = 6, 3
_MOST_COLUMNS, _MOST_SYMBOLS, _WORKED_STEPS = 8, 64, 10


@dataclass(frozen=True)
class Condition:
    words: str
    certainty: float
    """How often it leads where its link says."""


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    share: float
    """Of all decisions."""
    conditions: tuple[Condition, ...]
    """Any one of these leads to the target. The commonest come first."""


@dataclass(frozen=True)
class Node:
    number: int
    share: float
    action: int
    """Its likeliest."""
    does: str
    links: tuple[Link, ...]


@dataclass(frozen=True)
class Opening:
    share: float
    steps: tuple[tuple[str, str], ...]
    """What was seen, and what was done."""


@dataclass(frozen=True)
class Step:
    seen: str
    node: int
    does: str | None
    """None where there was no choice."""


@dataclass(frozen=True)
class Rules:
    kind: Kind
    """A graph's rules are exact. The others' say what usually happens."""
    nodes: tuple[Node, ...]
    """In the order in which they are reached from the start."""
    starts: tuple[Link, ...]
    direct: tuple[Link, ...]
    """From the latest observation alone, where memory never changed a choice; otherwise empty."""
    openings: tuple[Opening, ...]

    @property
    def numbered(self) -> bool:
        """Whether a node means more than its action."""
        return self.kind != "beliefs" and not self.direct

    @property
    def links(self) -> tuple[Link, ...]:
        return self.direct or (*self.starts, *(link for node in self.nodes for link in node.links))

    def does(self, number: int) -> str:
        return next(node.does for node in self.nodes if node.number == number)


def rules_of(policy: FittedPolicy, runs: Runs, codebook: Codebook) -> Rules:
    core, total = core_of(policy), len(runs.nodes)
    read = _columns_read(core, runs)
    seen = runs.observations[:, read]
    columns = [(codebook.columns[place], len(codebook.columns) > 1) for place in read]
    used = np.column_stack([runs.sources, runs.moves, seen, runs.nodes])
    steps = np.vstack([used, _unused_steps(core, runs, read)]) if isinstance(core, DeterministicController) else used

    def links(source: int, among: Ints) -> tuple[Link, ...]:
        here = among[among[:, 0] == source]
        return _links(source, here[:, 1:-1], here[:, -1], total, columns, codebook) if len(here) else ()

    starts, nodes = links(START, steps), {}
    # From the start on, so that the reader meets each node soon after a rule that leads to it.
    waiting, rest = deque(link.target for link in starts), deque(np.unique(runs.nodes).tolist())
    while waiting or rest:
        if (number := (waiting or rest).popleft()) not in nodes:
            here, own = runs.nodes == number, links(number, steps)
            chances = runs.chances[here].mean(axis=0) if here.any() else policy.probabilities(np.array([number]))[0]
            nodes[number] = Node(number, float(here.mean()), int(chances.argmax()), doing(chances, codebook), own)
            waiting.extend(link.target for link in own)

    kind: Kind = "graph" if core.is_graph else "stochastic" if core.nodes else "beliefs"
    unmoved = np.column_stack([np.full((total, 2), START), seen, runs.nodes])
    pairs = distinct_rows(unmoved)[0]
    memoryless = len(pairs) == len(distinct_rows(pairs[:, :-1])[0]) and (core.nodes == 1 or kind != "stochastic")
    direct = links(START, unmoved) if memoryless else ()
    openings = () if kind == "graph" or direct else _openings(runs, codebook)
    return Rules(kind, tuple(nodes.values()), starts, direct, openings)


def worked_example(runs: Runs, codebook: Codebook) -> tuple[Step, ...]:
    """The start of the run that visits most nodes. Its actions are the policy's own, so it keeps to the rules."""
    early = np.flatnonzero(runs.steps < _WORKED_STEPS)
    visits = distinct_rows(np.column_stack([runs.runs[early], runs.nodes[early]]))[0]
    places = early[runs.runs[early] == np.bincount(visits[:, 0]).argmax()]
    return tuple(
        Step(
            codebook.words(runs.observations[place]),
            int(runs.nodes[place]),
            doing(runs.chances[place], codebook) if runs.free[place] else None,
        )
        for place in places
    )


def doing(chances: Floats, codebook: Codebook) -> str:
    """An action, or the likelier ones with their chances."""
    if chances.max() >= _SURE:
        return codebook.actions[chances.argmax()]
    likely = [action for action in np.argsort(-chances, kind="stable")[:4] if chances[action] >= _FAINT * chances.max()]
    return ", ".join(f"{codebook.actions[action]} ({percent(chances[action])})" for action in likely)


def _columns_read(core: FittedPolicy, runs: Runs) -> list[int]:
    """Of very many, those that say most about the next node."""
    read = np.arange(runs.observations.shape[1])
    if isinstance(core, FiniteStateController):
        read = np.flatnonzero(core.alphabet.codes.any(axis=0))
    if len(read) <= _MOST_COLUMNS:
        return read.tolist()

    def purity(place: int) -> float:
        counts = np.zeros((runs.observations[:, place].max() + 1, runs.nodes.max() + 1))
        np.add.at(counts, (runs.observations[:, place], runs.nodes), 1)
        return float(((counts**2).sum(axis=1) / counts.sum(axis=1).clip(min=1)).sum())

    return sorted(sorted(read.tolist(), key=purity)[-_MOST_COLUMNS:])


def _unused_steps(controller: DeterministicController, runs: Runs, read: list[int]) -> Ints:
    """A small controller's other links, read from its tables, so that no observation lacks a rule.

    Each row is a source, a move, the codes seen and a target. After the start, only what was ever seen there counts.
    """
    codes, found = controller.alphabet.codes[:, read], []
    if 1 < len(codes) <= _MOST_SYMBOLS and len(read) == len(np.flatnonzero(controller.alphabet.codes.any(axis=0))):
        later = np.unique(controller.alphabet.symbols(runs.observations[runs.steps > 0])).tolist()
        found = [(START, START, *codes[symbol], controller.start[symbol]) for symbol in range(1, len(codes))]
        waiting = sorted({*controller.start[1:].tolist(), *runs.nodes.tolist()})
        for node in waiting:
            move = controller.emission[node].argmax()
            targets = controller.successor[move, later, node].tolist()
            found += [(node, move, *codes[symbol], target) for symbol, target in zip(later, targets, strict=True)]
            waiting += sorted(set(targets) - set(waiting))
    return np.array(found, int).reshape(-1, len(read) + 3)


def _links(
    source: int, cases: Ints, targets: Ints, total: int, columns: _Columns, codebook: Codebook
) -> tuple[Link, ...]:
    """`cases` is `[decisions, 1 + columns]`: the move, then the observation."""
    conditions: dict[int, Counter[Condition]] = defaultdict(Counter)
    for pattern, found in patterns_of(cases, targets):
        for target, count in found.items():
            if count >= _RIVAL * max(found.values()):
                conditions[target][Condition(_words(pattern, columns, codebook), count / found.total())] += count
    return tuple(
        Link(source, target, found.total() / total, tuple(condition for condition, _ in found.most_common()))
        for target, found in sorted(conditions.items(), key=lambda item: -item[1].total())
    )


def _words(pattern: Pattern, columns: _Columns, codebook: Codebook) -> str:
    move, codes = pattern.get(0, START), ((columns[field - 1], code) for field, code in pattern.items() if field)
    seen = ", ".join(column.words(code, named=named) for (column, named), code in codes)
    if move == START:
        return seen or "anything"
    after = "after no choice" if move == len(codebook.actions) else f"after choosing {codebook.actions[move]}"
    return f"{seen}, {after}" if seen else after


def _openings(runs: Runs, codebook: Codebook) -> tuple[Opening, ...]:
    """The commonest first few steps."""
    early = np.flatnonzero(runs.steps < _OPENING_STEPS)
    histories: dict[int, list[int]] = defaultdict(list)
    for place, number in zip(early.tolist(), runs.runs[early].tolist(), strict=True):
        histories[number].append(place)
    alike: dict[bytes, list[list[int]]] = defaultdict(list)
    for places in histories.values():
        alike[runs.observations[places].tobytes() + runs.moves[places].tobytes()].append(places)

    def step(place: int) -> tuple[str, str]:
        return codebook.words(runs.observations[place]), doing(runs.chances[place], codebook)

    commonest = sorted(alike.values(), key=len, reverse=True)[:_OPENINGS]
    return tuple(Opening(len(same) / len(histories), tuple(map(step, same[0]))) for same in commonest)
