"""The `.pg` policy graphs of pomdp-solve: a line a node, with its action and a successor per observation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinrl.arrays import Floats, Ints, one_hot
from kinrl.errors import InputError
from kinrl.files import PathLike
from kinrl.logs.codebook import Codebook
from kinrl.logs.labels import counted, listing, quoted
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.dot import symbol_names
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.unrolled import unroll

MAX_NODES = 32_767
MAX_FILE_BYTES = 64 << 20

_NO_SUCCESSOR = ("x", "-")
# Labels that are whole numbers below this are taken to be a model's own numbers.
_MAX_NUMBERED = 1000


@dataclass(frozen=True)
class PolicyGraphFile:
    text: str
    notes: tuple[str, ...]
    """What the format cannot hold: names, the start node, and how the graph differs from the controller."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SolverGraph(DeterministicController):
    """A graph from pomdp-solve, whose successors are the nodes of the epoch before.

    Those are its own nodes only if the solver converged. The file does not say, so a world checks before running it.
    """

    source: str
    vectors: Floats | None
    """`[nodes, states]`, from the `.alpha` file beside it."""


def to_pg(controller: FiniteStateController, codebook: Codebook, model: Codebook | None = None) -> PolicyGraphFile:
    """Number actions and observations as `model`, a world's codebook, does; or else by their own labels."""
    action_names = model.actions if model else _in_order(codebook.actions)
    numbering = Codebook(action_names, ())
    numbers = [numbering.find_action(label) for label in codebook.actions]
    if None in numbers:
        missing = codebook.actions[numbers.index(None)]
        raise InputError(f"The model has no action {quoted(missing)}, only {listing(action_names)}.")
    names, codes = _observations(controller, codebook, model)
    graph = unroll(controller, np.vstack([codebook.encode_step(None), codes]), codes)
    lines = [
        f"{node} {numbers[action]}  {' '.join(map(str, successors))}\n"
        for node, (action, successors) in enumerate(zip(graph.actions, graph.successors, strict=True))
    ]
    notes = [f"Actions: {_numbered(action_names)}", f"Observations: {_numbered(names)}", "Start in node 0."]
    if graph.starts.any():
        starts = " ".join(map(str, graph.starts[1:]))
        notes.append(f"If an episode opens with an observation, start in its node: {starts}.")
    if not controller.greedy and (controller.emission.max(axis=1).min() < 1 - 1e-6 or _mixes_nodes(controller)):
        notes.append("The controller draws its actions at random; this graph always takes the likeliest.")
    if graph.agreement is not None:
        notes.append(
            f"The graph is approximate: on random observations, it takes the controller's likeliest action "
            f"{graph.agreement:.1%} of the time. The json format is exact."
        )
    return PolicyGraphFile("".join(lines), tuple(notes))


def read_pg(path: PathLike, model: Codebook, *, start: int = 0, stationary: bool = False) -> DeterministicController:
    """Read a graph whose numbers are those of `model`, a world's codebook, and which begins in node `start`.

    Where the file gives no successor, the graph stays in its node. `stationary` vouches that a file from
    pomdp-solve is not one epoch of a finite-horizon solution.
    """
    actions, observations = len(model.actions), len(_labels(model))
    lines = _read_text(Path(path)).split("\n")
    rows = _read_rows(lines, Path(path), observations)
    places = {node: place for place, node in enumerate(rows)}
    if start not in places:
        raise InputError(f"{path} has no node {start} to start in.")
    # The two extra symbols, no news and nothing seen, leave the node as it is.
    successor = np.tile(np.arange(len(rows), dtype=np.int16), (observations + 2, 1))
    for place, (line, action, targets) in enumerate(rows.values()):
        if action >= actions:
            raise InputError(f"{path}, line {line}: the model has actions 0 to {actions - 1}, not {action}.")
        if unknown := set(targets) - places.keys():
            raise InputError(
                f"{path}, line {line}: there is no line for node {min(unknown)}. If this is a finite-horizon "
                "solution from pomdp-solve, it cannot be run as a graph: solve without -horizon."
            )
        successor[1:-1, place] = [places[target] for target in targets]
    taken = [action for _, action, _ in rows.values()]
    tables = (
        Alphabet.of_column(observations + 2),
        np.full(observations + 2, places[start], np.int16),
        one_hot(np.array(taken), actions),
        np.broadcast_to(successor, (actions + 1, *successor.shape)),
    )
    if stationary:
        return DeterministicController(*tables)
    vectors = _vectors_beside(Path(path), taken)
    # pomdp-solve writes a space after every successor, the last included.
    if vectors is not None or all(line.endswith(" ") for line in lines if line):
        return SolverGraph(*tables, source=str(path), vectors=vectors)
    return DeterministicController(*tables)


def _vectors_beside(path: Path, actions: list[int]) -> Floats | None:
    """Those of `NAME.alpha` for `NAME.pg`, or of `NAME.alpha7` for `NAME.pg7`, if they are these nodes' vectors."""
    beside = path.with_suffix(path.suffix.lower().replace(".pg", ".alpha"))
    if not (beside.suffix.startswith(".alpha") and beside.is_file()) or beside.stat().st_size > MAX_FILE_BYTES:
        return None
    try:
        table = np.array(_read_text(beside).split(), float).reshape(len(actions), -1)
    except ValueError:
        return None
    return table[:, 1:] if table.shape[1] > 1 and table[:, 0].tolist() == actions else None


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a policy graph.")
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _read_rows(lines: list[str], path: Path, observations: int) -> dict[int, tuple[int, int, list[int]]]:
    """For each node: its line, its action and its successors."""
    rows: dict[int, tuple[int, int, list[int]]] = {}
    for line, text in enumerate(lines, 1):
        words, place = text.partition("#")[0].split(), f"{path}, line {line}"
        if not words:
            continue
        words[2:] = [words[0] if word.lower() in _NO_SUCCESSOR else word for word in words[2:]]
        for word in words:
            if not (word.isascii() and word.isdigit() and len(word) < 10):
                raise InputError(f"{place}: expected a whole number, found {quoted(word)}.")
        if len(words) != 2 + observations:
            raise InputError(
                f"{place}: expected a node, an action and {counted(observations, 'successor')}, one for each "
                f"of the model's observations, but found {counted(len(words), 'number')}."
            )
        node, action, *targets = map(int, words)
        if node in rows:
            raise InputError(f"{place}: node {node} is on line {rows[node][0]} already.")
        if len(rows) == MAX_NODES:
            raise InputError(f"{place}: a policy graph may have {MAX_NODES:,} nodes.")
        rows[node] = line, action, targets
    return rows


def _observations(
    controller: FiniteStateController, codebook: Codebook, model: Codebook | None
) -> tuple[tuple[str, ...], Ints]:
    """The name of each of the file's observations, and its codes as `[observations, columns]`."""
    plain = len(codebook.columns) == len(codebook.table_columns) <= 1
    if model and not plain:
        observed = listing(column.name for column in codebook.columns)
        raise InputError(f"The policy observes {observed}, but a model gives one observation. Drop --model.")
    if model:
        names = _labels(model)
    elif plain and codebook.columns and codebook.columns[0].edges is None and _labels(codebook):
        names = _in_order(_labels(codebook))
    else:
        first = min(1, len(controller.alphabet) - 1)
        return tuple(symbol_names(controller.alphabet, codebook)[first:]), controller.alphabet.codes[first:]
    return names, np.vstack([codebook.encode_step(name) for name in names])


def _labels(codebook: Codebook) -> tuple[str, ...]:
    return tuple(label for label in codebook.columns[0].labels if label is not None)


def _in_order(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Whole numbers keep their own places, even where the log never showed some smaller one."""
    numbers = {str(number): number for number in range(_MAX_NUMBERED)}
    if not all(label in numbers for label in labels):
        return labels
    return tuple(numbers)[: max(numbers[label] for label in labels) + 1]


def _mixes_nodes(controller: FiniteStateController) -> bool:
    if controller.is_graph:
        return False
    return min(controller.start.max(axis=-1).min(), controller.links.max(axis=-1).min()) < 1 - 1e-6


def _numbered(names: tuple[str, ...]) -> str:
    return "; ".join(f"{number} = {name}" for number, name in enumerate(names))
