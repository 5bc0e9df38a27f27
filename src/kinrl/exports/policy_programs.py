"""Each kind of policy as a program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kinrl.exports import program
from kinrl.exports.essentials import trees_of
from kinrl.exports.program import Memory, Vector, clip, each, given, join, row, single, times, total, where
from kinrl.features.history import MISSING, NO_ACTION, NUMBER, History, HistoryFeature
from kinrl.logs.codebook import Codebook
from kinrl.logs.conditions import Comparison
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.export import short_numbers
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, Swapped, Thinned
from kinrl.policies.protocol import FittedPolicy
from kinrl.policies.random_effects import CONSTANT, FURTHEST, Terms
from kinrl.policies.recurrent import Recurrence
from kinrl.policies.scoring import UNSUPPORTED, AtStep, Scorer, ScoringPolicy
from kinrl.policies.smooth import Basis, Smooth

STEP, MOVE = given("step"), given("move")
"""The move is the last action, or the number of actions if the default was forced."""
STARTING = each("equal", STEP, 0)


class Decision(NamedTuple):
    chances: Vector
    preferences: Vector
    """They say what replaces a closed action."""


@dataclass(frozen=True, eq=False)
class Compiler:
    codebook: Codebook
    memory: Memory
    traits: Vector | None = None
    """None where each policy holds its own."""

    @property
    def codes(self) -> Vector:
        return given("codes", len(self.codebook.columns))

    @property
    def readings(self) -> Vector:
        return given("readings", len(self.codebook.columns))

    def permitted(self) -> Vector:
        """By the limits. A missing value counts as crossing one."""
        left: list[Any] = [np.ones(len(self.codebook.actions))]
        for limit in self.codebook.limits:
            tests = (self._may_hold(comparison) for comparison in limit if comparison.lever is None)
            left.append(1 - each("multiply", self.codebook.limited_actions(limit), *tests))
        return each("multiply", *left)

    def _may_hold(self, comparison: Comparison) -> Vector:
        column, reading = (
            self.codebook.table_columns[comparison.name],
            self.readings[self.codebook.places[comparison.name]],
        )
        value = column.encode(comparison.value) if isinstance(comparison.value, str) else comparison.value
        known = each("filled", reading, 0)
        over, same, under = each("greater", known, value), each("equal", known, value), each("greater", value, known)
        fails = {"<": 1 - under, "<=": over, "=": 1 - same, "!=": same, ">=": under, ">": 1 - over}[comparison.operator]
        missing = each("equal", reading, column.nothing_seen) if column.edges is None else each("missing", reading)
        return 1 - fails * (1 - missing)

    def chances(self, policy: FittedPolicy, allowed: Vector | None) -> Vector:
        """As `FittedPolicy.chances`, but all zero if no action is open."""
        chances, preferences = self.decision(policy.policy if isinstance(policy, Thinned) else policy)
        if allowed is not None:
            ranks = where(allowed, preferences, program.LOWEST)
            best = each("equal", ranks, program.greatest(ranks)) * allowed
            chances = chances * allowed + best * (total(chances * (1 - allowed)) / each("maximum", total(best), 1))
        if not isinstance(policy, Thinned):
            return chances
        usable = program.vector(policy.free) if allowed is None else allowed * policy.free
        instead = np.arange(chances.size) == policy.instead
        best = where(usable[policy.instead], instead, program.sure(where(usable, preferences, program.LOWEST)))
        passed = chances * (1 - policy.kept) * each("greater", total(usable), 0)
        return chances - passed + best * total(passed)

    def decision(self, policy: FittedPolicy) -> Decision:
        match policy:
            case Swapped():
                chances, preferences = self.decision(policy.policy)
                return Decision(times(policy.swaps.T, chances), preferences)
            case DeterministicController():
                return self._graph(policy)
            case Controller():
                scores, greedy = self._node_mixture(policy), policy.greedy
            case Ensemble():
                scores, greedy = program.mean([self.decision(own).chances for own in policy.members]), policy.greedy
            case BeliefPolicy():
                scores, greedy = self._planned(policy), True
            case ScoringPolicy():
                scores = self._scored(policy)
                return Decision(program.sure(scores), scores)
        scores = single(scores)
        return Decision(program.sure(scores) if greedy else scores, scores)

    def _symbol(self, alphabet: Alphabet) -> Vector:
        return Vector("symbol", 1, (self.codes,), [alphabet.codes.tolist(), bool(alphabet.nearest)])

    def _graph(self, policy: DeterministicController) -> Decision:
        before, symbol, actions = self.memory.slot(1), self._symbol(policy.alphabet), policy.emission.shape[1]
        link = (MOVE * len(policy.alphabet) + symbol) * policy.nodes + before
        node = self.memory.decided[before] = where(STARTING, row(policy.start, symbol), row(policy.successor, link))
        ranking = policy.preferences(np.arange(policy.nodes))
        return Decision(row(policy.emission, node, actions), row(ranking, node, actions))

    def _node_mixture(self, policy: Controller) -> Vector:
        nodes, symbol = policy.nodes, self._symbol(policy.alphabet)
        before = self.memory.slot(nodes)
        into = row(policy.transition.swapaxes(2, 3), MOVE * len(policy.alphabet) + symbol, nodes**2)
        moved = program.normalized(times(into, before * row(policy.evidence, MOVE, nodes)))
        belief = self.memory.decided[before] = single(where(STARTING, row(policy.start, symbol, nodes), moved))
        return times(policy.emission.T, belief)

    def _planned(self, policy: BeliefPolicy) -> Vector:
        values, favourites = [], []
        for model, plans in zip(policy.models, policy.plans, strict=True):
            before = self.memory.slot(model.states)
            moved = times(row(model.onward.swapaxes(1, 2), MOVE, model.states**2), before)
            codes, factors = self.codes * each("greater", model.code_counts, self.codes), []
            for place, (first, count) in enumerate(zip(model.column_starts, model.code_counts, strict=True)):
                # Scaled so that a product over many columns does not vanish.
                own = model.observation[first : first + count]
                factors.append(row(own / own.max(axis=1, keepdims=True).clip(min=1e-30), codes[place], model.states))
            weights = each("multiply", where(STARTING, model.start, moved), *factors)
            belief = self.memory.decided[before] = single(program.normalized(weights))
            by_action = (short_numbers(np.unique(own, axis=0)) for own in plans.swapaxes(0, 1))
            values.append(join(*(Vector("best_plan", 1, (belief,), own) for own in by_action)))
            favourites.append(times(model.favourite, belief))
        return program.mean(values) + each("log", program.mean(favourites) + program.TINY) * policy.blend

    def _scored(self, policy: ScoringPolicy) -> Vector:
        features = self.features(policy)
        scores = pooled_scores(policy, features)
        if random_effects := policy.random_effects:
            terms = random_effects.terms
            effects = (features[random_effects.inputs] - random_effects.usual) / random_effects.unit
            by_action = np.arange(policy.action_count)[:, None] == terms.actions[: terms.effects]
            scores += times(by_action, effects * moderators(terms, features)[: terms.effects])
        if policy.behaviour_policy:
            scores -= each("equal", _scores(policy.behaviour_policy, features), 0) * UNSUPPORTED
        return scores if policy.prices is None else scores - policy.prices

    def features(self, policy: ScoringPolicy) -> Vector:
        """And then the state of any recurrence."""
        action = where(
            STARTING, NO_ACTION, where(each("equal", MOVE, policy.action_count), policy.default_action, MOVE)
        )
        inputs = join(self.readings, action, STEP, policy.traits[-1] if self.traits is None else self.traits)
        features = self._summaries(policy.history, inputs)
        return join(features, self._recurrent(policy.recurrence, features)) if policy.recurrence else features

    def _summaries(self, history: History, inputs: Vector) -> Vector:
        """As `History.advance`, for all the features of one summary at a time."""
        parts, order = [], list[int]()
        kinds = [(feature.summary, bool(feature.less)) for feature in history.features]
        for summary, gaps in dict.fromkeys(kinds):
            places = [place for place, kind in enumerate(kinds) if kind == (summary, gaps)]
            own, slot = [history.features[place] for place in places], self.memory.slot(len(places))
            signals, before = signals_of(own, inputs), where(STARTING, [feature.fill for feature in own], slot)
            value, seen = each("filled", signals, before), 1 - each("missing", signals)
            if gaps:
                others = signals_of([feature.less for feature in own if feature.less], inputs)
                seen *= 1 - each("missing", others)
                value = where(seen, each("filled", signals, 0) - each("filled", others, 0), before)
            if summary == "earlier":
                bits, top = where(STARTING, 0, slot), [2 ** (feature.lag - 1) for feature in own]
                shown = 1 - each("greater", top, bits)
                value = (bits - shown * top) * 2 + each("equal", signals, 1)
            elif summary == "since":
                value = where(each("equal", signals, 1), 1, before + 1)
            elif summary == "total":
                value = before + each("equal", signals, 1)
            elif summary != "latest":
                counts, restarts = self.memory.slot(len(own)), [feature.restart for feature in own]
                earlier = where(STARTING + each("equal", inputs[history.columns], restarts), 0, counts)
                self.memory.decided[counts] = earlier + seen
            if summary == "mean":
                share = each("divide", 1, each("maximum", earlier + seen, 1))
                value = before + each("maximum", [feature.rate for feature in own], share) * (value - before)
            self.memory.decided[slot] = value
            parts.append(
                where(earlier, value - before, 0) if summary == "change" else shown if summary == "earlier" else value
            )
            order += places
        return join(*parts)[np.argsort(order)]

    def _recurrent(self, recurrence: Recurrence, features: Vector) -> Vector:
        slot, count = self.memory.slot(len(recurrence)), len(recurrence.loop)
        state, standard = where(STARTING, 0, slot), _standard(recurrence.inputs, features)
        units, drive = state[:count], times(recurrence.entry.T, join(1, standard))
        fed = times(recurrence.loop.T, units)
        gates = (each("tanh", (drive + fed)[: 2 * count] / 2) + 1) / 2
        proposed = each("tanh", drive[2 * count :] + gates[count:] * fed[2 * count :])
        linear = times(np.vstack([recurrence.decay, recurrence.feed]).T, join(state[count:], standard))
        self.memory.decided[slot] = single(join(units + gates[:count] * (proposed - units), linear))
        return self.memory.decided[slot]


def signals_of(features: Sequence[HistoryFeature], inputs: Vector) -> Vector:
    spelled = {feature.input: feature.numbers for feature in features if feature.numbers}
    read = join(inputs, *(Vector("spelled", 1, (inputs[place],), own) for place, own in spelled.items()))
    read = read[[inputs.size + [*spelled].index(own.input) if own.numbers else own.input for own in features]]
    codes = np.array([feature.code for feature in features])
    numbers, gaps, labels = map(np.flatnonzero, (codes == NUMBER, codes == MISSING, codes >= 0))
    signals = join(read[numbers], each("missing", read[gaps]), each("equal", read[labels], codes[labels]))
    return signals[np.argsort(np.concatenate([numbers, gaps, labels]))]


def pooled_scores(policy: ScoringPolicy, features: Vector) -> Vector:
    return program.mean([_scores(scorer, features) for scorer in policy.scorers])


def moderators(terms: Terms, features: Vector) -> Vector:
    constant = terms.features == CONSTANT
    standard = (features[np.where(constant, 0, terms.features)] - terms.centres) / np.where(constant, 1, terms.scales)
    return where(constant, 1, clip(standard, -FURTHEST, FURTHEST))


def _scores(scorer: Scorer, features: Vector) -> Vector:
    match scorer:
        case AtStep():
            stages = [_scores(stage, features) for stage in scorer.stages]
            return row(join(*stages), each("minimum", features[scorer.clock], len(stages) - 1), stages[0].size)
        case Forest() if len(scorer.roots) == 1:
            leaf = Vector("leaf", 1, (features,), _nested(scorer, range(len(scorer.values))))
            return row(scorer.values, leaf, scorer.values.shape[1])
        case Forest():
            return Vector("forest", scorer.values.shape[1], (features,), [scorer.values.shape[1], _parts(scorer)])
    assert isinstance(scorer, Smooth)
    basis = scorer.basis
    linear = join(1, _standard(basis, features))
    sigmoids = each("tanh", times(np.column_stack([basis.offsets, basis.directions.T]), linear))
    return single(times(scorer.weights.T, join(linear, sigmoids)))


def _standard(basis: Basis, features: Vector) -> Vector:
    return (clip(features[basis.features], basis.lows, basis.highs) - basis.centres) / basis.scales


def _nested(tree: Forest, leaves: Sequence[Any]) -> Any:
    """One of the leaves, or `[feature, threshold, tree for at most that, tree for more]`."""
    # Leaf `k` is node `~k`, and children come after their parents.
    nodes: list[Any] = [*[None] * len(tree.splits), *leaves[::-1]]
    for split in reversed(range(len(tree.splits))):
        under, over = tree.children[split]
        nodes[split] = [int(tree.splits[split]), float(tree.thresholds[split]), nodes[under], nodes[over]]
    return nodes[tree.roots[0]]


def _parts(forest: Forest) -> list[tuple[list[int], Any]]:
    """Trees with one number a leaf, each with the actions that it adds to."""
    parts = []
    for tree in trees_of(forest):
        columns, owners = np.unique(tree.values.astype(float), axis=1, return_inverse=True)
        parts += [
            (np.flatnonzero(owners.ravel() == place).tolist(), _nested(tree, leaves.tolist()))
            for place, leaves in enumerate(columns.T)
            if leaves.any()
        ]
    return parts
