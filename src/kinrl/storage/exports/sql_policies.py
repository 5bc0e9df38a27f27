"""Each kind of policy as SQL expressions, over the layers of a query."""

from dataclasses import dataclass, field

import numpy as np

from kinrl.arrays import Floats, one_hot
from kinrl.features.history import MISSING, NUMBER, HistoryFeature
from kinrl.logs.codebook import Codebook
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.departures import CONSTANT, Departures
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, Swapped, core_of
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.scoring import AtStep, Scorer, ScoringPolicy
from kinrl.policies.smooth import Smooth
from kinrl.storage.exports.description import Distinct, Tree, nested, parts_of
from kinrl.storage.exports.essentials import Essentials
from kinrl.storage.exports.sql_text import Cell, by_code, case, clipped, has_code, joined, number, text

LAYERS = ("inputs", "features", "units", "sigmoids", "scores")
"""Each may read those before it. Only the inputs read `log`, and they are never NULL."""
_UNTRIED, _FURTHEST = 1e6, 4.0


@dataclass(eq=False)
class Query:
    """What the expressions need defined. A `plain` query has no layers, and its outcomes are the actions themselves."""

    fit: Essentials
    plain: bool
    restricted: bool = False
    """Some actions may be closed."""
    layers: dict[str, dict[str, str]] = field(default_factory=lambda: {layer: {} for layer in LAYERS})
    """The name of each expression."""
    tables: dict[str, tuple[list[str], list[list[str]]]] = field(default_factory=dict)
    """The columns and rows of each table of constants."""
    outcomes: Distinct = field(default_factory=Distinct)
    """Each action's probability, and its rank where actions may be closed."""
    task: str | None = None
    """The input to join the table of tasks on, if traits are read."""
    needs: set[str] = field(default_factory=set)
    """The columns of `log` that are read."""

    @property
    def codebook(self) -> Codebook:
        return self.fit.result.codebook

    def cell(self, name: str) -> Cell:
        self.needs.add(name)
        return Cell(name)

    def define(self, layer: str, expression: str) -> str:
        names = self.layers[layer]
        return expression if self.plain else names.setdefault(expression, f"{layer[:-1]}_{len(names)}")

    def action(self, code: int) -> str:
        value = self.codebook.actions[code] if self.codebook.levers else self.codebook.action_value(code)
        return text(value) if isinstance(value, str) else number(value)

    def outcome(self, chances: Floats, preferences: Floats) -> str:
        if self.plain:
            return self.action(int(chances.argmax()))
        ranks = np.unique(preferences, return_inverse=True)[1].tolist() if self.restricted else []
        return str(self.outcomes.place([*(chances / chances.sum(dtype=float)).tolist(), *ranks]))


def is_plain(policy: FittedPolicy) -> bool:
    """Whether one CASE over the columns gives its action."""
    core = core_of(policy)
    if isinstance(core, ScoringPolicy):
        observed = all(feature.input < core.history.columns for feature in core.history.features)
        return core is policy and _is_one_tree(core) and observed
    if isinstance(core, BeliefPolicy):
        return False
    codes = _alphabet_of(core).codes
    return codes.any(axis=0).sum() <= 1 and bool((policy.probabilities(policy.begin(codes)).max(axis=1) == 1).all())


def decision(query: Query, policy: FittedPolicy) -> tuple[str, list[str] | None]:
    """The outcome, from the last layer; and the actions' scores, unless the outcome's ranks serve."""
    core, actions = core_of(policy), len(query.codebook.actions)
    if not isinstance(core, ScoringPolicy | BeliefPolicy):
        return query.define("scores", _table(query, policy)), None
    swaps = policy.swaps if isinstance(policy, Swapped) else np.eye(actions)
    if isinstance(core, ScoringPolicy) and _is_one_tree(core):
        values = core.tree.values - (0 if core.prices is None else core.prices)
        leaves = [query.outcome(swaps[each.argmax()], each) for each in values]
        return query.define("scores", _Scoring(query, core).tree(nested(core.tree, leaves), "  " * query.plain)), None
    preferences = _Scoring(query, core).preferences() if isinstance(core, ScoringPolicy) else _planned(query, core)
    scores = [query.define("scores", score) for score in preferences]
    outcomes = [query.outcome(swaps[action], one_hot(np.array(action), actions)) for action in range(actions)]
    tests = [joined("AND", [f"{own} >= {other}" for other in scores[place + 1 :]]) for place, own in enumerate(scores)]
    return case(zip(tests[:-1], outcomes, strict=False), outcomes[-1]), scores


def _alphabet_of(policy: FittedPolicy) -> Alphabet:
    """An ensemble's members are drawn over one alphabet."""
    first = policy.members[0] if isinstance(policy, Ensemble) else policy
    assert isinstance(first, DeterministicController | Controller)
    return first.alphabet


def _planned(query: Query, policy: BeliefPolicy) -> list[str]:
    """Each action's score under the belief that one observation gives."""
    counts, actions = query.codebook.code_counts, range(len(query.codebook.actions))
    codes = [_looked_up(query, place, [*map(str, range(count))]) for place, count in enumerate(counts)]
    values, favourites = [], []
    for model, plans in zip(policy.models, policy.plans, strict=True):
        factors = [[number(chance)] for chance in model.start]
        for code, likelihoods in zip(codes, np.split(model.observation, model.column_starts[1:]), strict=False):
            # Scaled so that a product over many columns does not vanish.
            for own, by_state in zip(factors, (likelihoods / likelihoods.max(axis=1, keepdims=True)).T, strict=True):
                own.append(case(((f"{code} = {k}", number(each)) for k, each in enumerate(by_state) if k), "1"))
        weights = [query.define("features", joined("*", each)) for each in factors]
        total = query.define("units", joined("+", weights))
        states = [f"state_{state}" for state in range(model.states)]
        table = f"plans_{len(query.tables)}"
        rows = [[str(action), *map(number, plan)] for action in actions for plan in np.unique(plans[:, action], axis=0)]
        query.tables[table] = ["move", *states], rows
        dot = joined("+", [f"{state} * {weight}" for state, weight in zip(states, weights, strict=True)])
        values.append([f"(SELECT MAX({dot}) FROM {table} WHERE move = {action}) / {total}" for action in actions])
        favourites.append([f"{joined('+', _weighed(chances, weights))} / {total}" for chances in model.favourite])
    value, favourite = (
        [f"{joined('+', terms)} / {len(terms)}" for terms in zip(*each, strict=True)] for each in (values, favourites)
    )
    charges = [f" + {number(policy.blend)} * LN({each} + 1e-300)" if policy.blend else "" for each in favourite]
    return [own + charge for own, charge in zip(value, charges, strict=True)]


def _is_one_tree(policy: ScoringPolicy) -> bool:
    (first, *others), extras = policy.scorers, policy.habits or policy.departures
    return not (others or extras) and isinstance(first, Forest) and len(first.roots) == 1


def _table(query: Query, policy: FittedPolicy) -> str:
    alphabet, columns = _alphabet_of(core_of(policy)), query.codebook.columns
    memory = policy.begin(alphabet.codes)
    outcomes = [*map(query.outcome, policy.probabilities(memory), policy.preferences(memory))]
    if len({*outcomes}) == 1:
        return outcomes[0]
    read = np.flatnonzero(alphabet.codes.any(axis=0) | (not alphabet.nearest)).tolist()
    if alphabet.codes.any(axis=0).sum() == 1 and len(read) == 1:
        rows = np.zeros((query.codebook.code_counts[read[0]], len(columns)), np.int16)
        rows[:, read[0]] = np.arange(len(rows))
        return _looked_up(query, read[0], [outcomes[symbol] for symbol in alphabet.symbols(rows)], "  " * query.plain)

    # The greatest of a number that holds, in this order: the match, how early the symbol is, and its outcome.
    codes = [_looked_up(query, place, [*map(str, range(len(columns[place].labels) + 1))]) for place in read]
    names, base = [f"code_{place}" for place in read], len(query.outcomes.values)
    table = f"symbols_{len(query.tables)}"
    query.tables[table] = (
        [*names, "tail"],
        [
            [*map(str, row), str((len(alphabet) - 1 - symbol) * base + int(outcomes[symbol]))]
            for symbol, row in enumerate(alphabet.codes[:, read].tolist())
        ],
    )
    same = [f"{name} = {code}" for name, code in zip(names, codes, strict=True)]
    shared = [case([(f"{test} AND {name} > 0", "1")], "0") for test, name in zip(same, names, strict=True)]
    match = case([(joined("AND", same), str(len(read) + 1))], joined("+", shared if alphabet.nearest else []))
    return f"(SELECT MAX({match} * CAST({len(alphabet) * base} AS BIGINT) + tail) FROM {table}) % {base}"


def _looked_up(query: Query, place: int, results: list[str], indent: str = "") -> str:
    column = query.codebook.columns[place]
    if column.source != "table":  # Only in a log of single steps, where there is no earlier reward and no time.
        return results[column.encode(0 if column.source == "time" else None)]
    query.cell(column.name)
    return query.define("inputs", by_code(column, results, indent))


class _Scoring:
    def __init__(self, query: Query, policy: ScoringPolicy) -> None:
        self.query, self.policy, self.actions = query, policy, range(policy.action_count)
        self.features = [*map(self._feature, policy.history.features)]

    def preferences(self) -> list[str]:
        policy, parts = self.policy, [*map(self._scores, self.policy.scorers)]
        terms = [
            [f"{joined('+', [term for part in parts for term in part[action]])} / {number(len(parts))}"]
            for action in self.actions
        ]
        for action, term in self._departures(policy.departures) if policy.departures else ():
            terms[action].append(term)
        for action in self.actions:
            if policy.prices is not None:
                terms[action].append(number(-policy.prices[action]))
            if policy.habits:
                penalties = [number(0 if chance else -_UNTRIED) for chance in policy.habits.values[:, action]]
                terms[action].append(self.tree(nested(policy.habits, penalties)))
        return [joined("+", each) for each in terms]

    def tree(self, node: Tree, indent: str = "") -> str:
        """The larger side of a split goes on in the same CASE, since SQLite's parser nests only so far."""
        branches = []
        while isinstance(node, list):
            feature, threshold, under, over = node
            above = len(str(over)) <= len(str(under))
            side, node = (over, under) if above else (under, over)
            branches.append((self._test(feature, threshold, above=above), self.tree(side, indent and f"{indent}  ")))
        return case(branches, node if isinstance(node, str) else number(node), indent)

    def _test(self, place: int, threshold: float, *, above: bool) -> str:
        feature = self.policy.history.features[place]
        if self.query.plain and (column := self.query.codebook.columns[feature.input]).edges is None:
            return has_code(column, [(value > threshold) == above for value in self._by_code(feature)])
        return f"{self.features[place]} {'>' if above else '<='} {number(threshold)}"

    def _scores(self, scorer: Scorer) -> list[list[str]]:
        """The terms of each action's sum."""
        if isinstance(scorer, AtStep):  # Only in a log of single steps.
            return self._scores(scorer.stages[0])
        if isinstance(scorer, Forest):
            trees = [(actions, self.tree(tree)) for actions, tree in parts_of(scorer)]
            return [[tree for actions, tree in trees if action in actions] for action in self.actions]
        assert isinstance(scorer, Smooth)
        basis, define = scorer.basis, self.query.define
        scaling = zip(basis.features, basis.lows, basis.highs, basis.centres, basis.scales, strict=True)
        units = [
            define("units", f"({clipped(self.features[place], low, high)} - {number(centre)}) / {number(scale)}")
            for place, low, high, centre, scale in scaling
        ]
        sigmoids = [
            define("sigmoids", f"TANH({joined('+', _weighed(np.append(offset, direction), ['1', *units]))})")
            for direction, offset in zip(basis.directions.T, basis.offsets, strict=True)
        ]
        return [_weighed(weights, ["1", *units, *sigmoids]) for weights in scorer.weights.T]

    def _departures(self, departures: Departures) -> list[tuple[int, str]]:
        terms, found = departures.terms, []
        for place, (source, usual) in enumerate(zip(departures.inputs, departures.usual, strict=True)):
            term = f"({self.features[source]} - {number(usual)}) / {number(departures.unit)}"
            if (feature := terms.features[place]) != CONSTANT:
                unit = f"({self.features[feature]} - {number(terms.centres[place])}) / {number(terms.scales[place])}"
                term += f" * {clipped(self.query.define('units', unit), -_FURTHEST, _FURTHEST)}"
            found.append((int(terms.actions[place]), term))
        return found

    def _feature(self, feature: HistoryFeature) -> str:
        query, columns = self.query, self.policy.history.columns
        if feature.input >= columns + 2:
            return self._trait(feature.input - columns - 2)
        if feature.input >= columns:  # Only in a log of single steps, which has no last action and is at step 0.
            return "0"
        if (column := query.codebook.columns[feature.input]).edges is None:
            return _looked_up(query, feature.input, [*map(number, self._by_code(feature))])
        cell = query.cell(column.name)
        value = case([(cell.is_missing, "1")], "0") if feature.code == MISSING else cell.number(feature.fill)
        return query.define("inputs", value)

    def _by_code(self, feature: HistoryFeature) -> list[float]:
        codes = range(self.query.codebook.code_counts[feature.input])
        signals = (
            [(*feature.numbers, None)[min(code, len(feature.numbers))] for code in codes] if feature.numbers else codes
        )
        if feature.code == NUMBER:
            return [feature.fill if signal is None else signal for signal in signals]
        return [float(signal == (None if feature.code == MISSING else feature.code)) for signal in signals]

    def _trait(self, place: int) -> str:
        """A known task's own. A new task has what its row says of it, or else the prior."""
        query, fit = self.query, self.query.fit
        if not fit.traits:
            return number(self.policy.traits[-1, place])
        if not fit.result.roles.task:
            return number(fit.trait_values[0, place])
        query.task = query.define("inputs", query.cell(fit.result.roles.task).text)
        trait, prior = fit.traits[place], fit.trait_values[-1, place]
        new = number(prior)
        if trait.column is not None:
            cell = query.cell(trait.column)
            flag = case([(cell.is_missing, new), (f"{cell.text} = {text(trait.label or '')}", "1e0")], "0e0")
            new = query.define("inputs", cell.number(prior) if trait.label is None else flag)
        return query.define("features", f"COALESCE(tasks.trait_{place}, {new})")


def _weighed(weights: Floats, terms: list[str]) -> list[str]:
    return [f"{number(float(str(weight)))} * {term}" for weight, term in zip(weights, terms, strict=True) if weight]
