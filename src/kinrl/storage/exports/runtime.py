"""A policy exported by kinrl. It needs Python 3.9 or later, and nothing installed.

    agent = Agent("a task")
    action = agent.act({"a column": "its value"})

Run this file to check it against the test vectors that kinrl wrote into it. The fit is the data at the end.
"""

# ruff: noqa: B905
from __future__ import annotations

import copy
import difflib
import json
import math
import re
import secrets
import sys
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from hashlib import sha256
from itertools import accumulate
from numbers import Rational, Real
from operator import mul
from types import SimpleNamespace
from typing import Any, NamedTuple

__all__ = ["Agent", "self_check"]

Vector = Sequence[float]

# Labels

_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "NaN", "nan", "NaT", "\\N"}
_TRUE = {"true", "t", "yes", "y", "on", "wahr", "vrai", "verdadero", "ja", "oui"}
_FALSE = {"false", "f", "no", "n", "off", "falsch", "faux", "falso", "nein", "non"}
_BIT = re.compile(r"[01]([.,]0+)?(e[+-]?0+)?")
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_LARGEST_READING = 1e100


def _text_of(value: Any) -> str | None:
    if value is None:
        return None
    if type(value).__name__ in ("bool", "bool_"):
        return "true" if value else "false"
    if isinstance(value, Real) and not isinstance(value, Rational):
        number = float(str(value))
        whole = number.is_integer() and abs(number) < 1e16
        return None if math.isnan(number) else str(int(number)) if whole else repr(number)
    text = str(value).strip()
    return None if text in _MISSING else text


def _truth_of(text: str) -> bool | None:
    word = text.casefold()
    if _BIT.fullmatch(word):
        return word[0] == "1"
    return True if word in _TRUE else False if word in _FALSE else None


def _number_of(text: str | None, below: float = math.inf) -> float | None:
    number = float(text.replace(",", ".")) if text and _NUMBER.fullmatch(text) else math.inf
    return number if abs(number) < below else None


def _float_of(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _printed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def _unambiguous(pairs: Iterable[tuple[Any, int]]) -> dict[Any, int | None]:
    places: dict[Any, int | None] = {}
    for key, place in pairs:
        places[key] = None if key in places or key is None else place
    return places


class _Matcher:
    """Finds a value among labels: by its text, or else as the one label with the same number or truth."""

    def __init__(self, labels: Sequence[str | None]) -> None:
        named = [(label, place) for place, label in enumerate(labels) if label is not None]
        truths = [(_truth_of(label), place) for label, place in named]
        self.by_text = {label: place for place, label in enumerate(labels)}
        self.by_print = {_printed(label): place for label, place in named}
        self.by_number = _unambiguous((_number_of(label, 2**53), place) for label, place in named)
        self.by_truth = _unambiguous(truths) if all(truth is not None for truth, _ in truths) else {}

    def find(self, value: Any) -> int | None:
        text = value if isinstance(value, str) and value in self.by_text else _text_of(value)
        if text is None or text in self.by_text:
            return self.by_text.get(text)
        if _printed(text) in self.by_print:
            return self.by_print[_printed(text)]
        number = _number_of(text, 2**53)
        # As text, 1.10 may be a version, so only whole numbers are respelled.
        if isinstance(value, str) and number is not None and not number.is_integer():
            return None
        place = self.by_number.get(number)
        return self.by_truth.get(_truth_of(text)) if place is None else place


class _Column:
    """Code `k` is label `k - 1`, and code 0 is a value that the fit never saw."""

    def __init__(self, data: Any) -> None:
        self.data, self.name, self.matcher = data, data.name, _Matcher(data.labels)

    def code(self, value: Any) -> int:
        if not self.data.labels:
            return 0
        if isinstance(value, Mapping) or _is_list(value):
            raise ValueError(f"The observation {self.name!r} must be one label or number.")
        number = None if self.data.edges is None else self.number(value)
        if number is not None and not math.isnan(number):
            return bisect_right(self.data.edges, number) + 1
        place = self.matcher.find(value if number is None else None)
        if place is None and self.data.nearest and (number := self.number(value)) is not None and number == number:
            owns = map(_number_of, self.data.labels)
            distances = [math.inf if own is None else abs(own - number) for own in owns]
            place = distances.index(min(distances))
        return 0 if place is None else place + 1

    def number(self, value: Any) -> float | None:
        if (number := _float_of(value)) is None and _text_of(value) not in (None, "na", "null", "None", "."):
            raise ValueError(f"The observation {self.name!r} must be one number, such as 25.5, or None, not {value!r}.")
        return number

    def reading(self, value: Any, code: int) -> float | None:
        """A number as it is, or a label's code."""
        if self.data.edges is None:
            return code
        number = _float_of(value)
        return None if number is None or math.isnan(number) else _clip(number, _LARGEST_READING)


def _by_name(observation: Any, known: Mapping[str, Any]) -> Mapping[str, Any]:
    first = next(iter(known), "")
    if _is_list(observation) and first.endswith("_0"):
        observation = {first[:-2]: observation}
    if not isinstance(observation, Mapping):
        if len(known) > 1 and _text_of(observation) is not None:
            raise ValueError(f"This policy observes {[*known]}. Pass a dict with those keys.")
        return {first: observation}
    named = dict(_spread(observation.items(), known))
    lacking = [name.casefold() for name in known if name not in named]
    # Other keys are ignored, unless one looks like a misspelling or none of the columns is there.
    for name in named.keys() - known.keys() if lacking else ():
        if len(lacking) == len(known) or difflib.get_close_matches(str(name).casefold(), lacking, cutoff=0.75):
            raise ValueError(f"There is no observation column {name!r}. This policy observes {[*known]}.")
    return named


def _spread(items: Iterable[tuple[str, Any]], known: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A record's fields are the columns `name.field`, and a list's items are `name_0` and so on."""
    for name, value in items:
        if isinstance(value, Mapping) and any(each.startswith(f"{name}.") for each in known):
            parts = [(f"{name}.{key}", part) for key, part in value.items()]
        elif _is_list(value) and any(each.startswith(f"{name}_0") for each in known):
            parts = [(f"{name}_{place}", part) for place, part in enumerate(value)]
        else:
            yield name, value
            continue
        yield from (part for part in _spread(parts, known) if part[0] in known)


# Arithmetic. Where kinrl holds float32, results are rounded to it, so that the same values tie and the same vanish.


def _single(values: Iterable[float]) -> list[float]:
    return array("f", values).tolist()


def _singles(table: Any) -> Any:
    return [*map(_singles, table)] if table and isinstance(table[0], list) else _single(table)


def _dot(first: Iterable[float], second: Iterable[float]) -> float:
    return sum(map(mul, first, second))


def _times(matrix: Iterable[Vector], vector: Vector) -> list[float]:
    return _single([_dot(row, vector) for row in matrix])


def _normalized(weights: Vector) -> list[float]:
    (total,) = _single([sum(weights)])
    return _single([weight / total if total else 1 / len(weights) for weight in weights])


def _mean(vectors: Sequence[Vector]) -> list[float]:
    total = vectors[0]
    for vector in vectors[1:]:
        total = _single([one + other for one, other in zip(total, vector)])
    return _single([value / len(vectors) for value in total])


def _mixed(shares: Vector, vectors: Sequence[Vector]) -> list[float]:
    return [_dot(shares, column) for column in zip(*vectors)]


def _softmax(scores: Vector) -> list[float]:
    top = max(scores)
    weights = [math.exp(score - top) for score in scores]
    total = sum(weights)
    return [weight / total for weight in weights]


def _sure(scores: Vector) -> list[float]:
    """All on the first of the best."""
    best = scores.index(max(scores))
    return [float(place == best) for place in range(len(scores))]


def _clip(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)


def _solved(matrix: Sequence[Vector], targets: Sequence[Vector]) -> list[Vector]:
    """Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting."""
    rows = [[*row, *ends] for row, ends in zip(matrix, zip(*targets))]
    for place in range(len(rows)):
        pivot = [value / rows[place][place] for value in rows[place]]
        rows = [[value - row[place] * part for value, part in zip(row, pivot)] for row in rows]
        rows[place] = pivot
    return [*zip(*rows)][len(rows) :]


# Policies. `advance` takes an observation into a memory, which is None at the start of an episode and never changed
# in place. `decide` gives each action's probability, and the preferences that say what replaces a closed action.


class _Seen(NamedTuple):
    codes: list[int]
    readings: list[float | None]
    move: int
    """The last action, or the number of actions if the default was forced."""
    step: int
    traits: Vector | None


class _Symbolic:
    def __init__(self, data: Any) -> None:
        self.data, self.symbols = data, {tuple(codes): symbol for symbol, codes in enumerate(data.symbols)}

    def symbol(self, codes: list[int]) -> int:
        if tuple(codes) in self.symbols or not self.data.nearest:
            return self.symbols.get(tuple(codes), 0)
        shared = [sum(own == code != 0 for own, code in zip(listed, codes)) for listed in self.data.symbols]
        return shared.index(max(shared))


class _Graph(_Symbolic):
    """A deterministic controller. Its memory is its node."""

    def advance(self, memory: Any, seen: _Seen) -> Any:
        symbol = self.symbol(seen.codes)
        return self.data.start[symbol] if memory is None else self.data.next[seen.move][symbol][memory]

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        return self.data.emission[memory], self.data.ranking[memory]


class _Stochastic(_Symbolic):
    """A stochastic controller. Its memory is a probability for each node."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.start, self.into, self.by_action = map(_singles, (data.start, data.into, data.by_action))

    def advance(self, memory: Any, seen: _Seen) -> Any:
        if memory is None:
            return self.start[self.symbol(seen.codes)]
        if seen.move < len(self.by_action):
            memory = _single(map(mul, memory, self.by_action[seen.move]))
        return _normalized(_times(self.into[seen.move][self.symbol(seen.codes)], memory))

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        chances = _times(self.by_action, memory)
        return _sure(chances) if self.data.greedy else chances, chances


class _Ensemble:
    def __init__(self, data: Any) -> None:
        self.members, self.greedy = [*map(_policy_of, data.members)], data.greedy

    def advance(self, memory: Any, seen: _Seen) -> Any:
        return [member.advance(memory and memory[place], seen) for place, member in enumerate(self.members)]

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        chances = _mean([member.decide(own)[0] for member, own in zip(self.members, memory)])
        return _sure(chances) if self.greedy else chances, chances


class _Beliefs:
    """Its memory is a belief over the hidden states of each of its models."""

    def __init__(self, data: Any) -> None:
        self.models = [
            SimpleNamespace(**{name: _singles(table) for name, table in vars(model).items()}) for model in data.models
        ]
        (self.blend,) = _single([data.blend])

    def advance(self, memory: Any, seen: _Seen) -> Any:
        beliefs = []
        for place, model in enumerate(self.models):
            belief = model.start if memory is None else _times(model.into[seen.move], memory[place])
            for likelihoods, code in zip(model.observation, seen.codes):
                belief = _normalized(_single(map(mul, belief, likelihoods[code if code < len(likelihoods) else 0])))
            beliefs.append(belief if model.observation else _normalized(belief))
        return beliefs

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        pairs = [*zip(self.models, memory)]
        scores = _mean([[max(_times(plans, belief)) for plans in model.plans] for model, belief in pairs])
        if self.blend:
            favourites = _mean([_times(model.favourite, belief) for model, belief in pairs])
            logs = _single([math.log(chance) if chance else -math.inf for chance in favourites])
            charges = _single([self.blend * log for log in logs])
            scores = _single([score + charge for score, charge in zip(scores, charges)])
        return _sure(scores), scores


class _Swapped:
    """A policy whose choice is sometimes swapped for another, to explore or to keep to a rate."""

    def __init__(self, data: Any) -> None:
        self.policy, self.swaps = _policy_of(data.policy), data.swaps

    def advance(self, memory: Any, seen: _Seen) -> Any:
        return self.policy.advance(memory, seen)

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        chances, preferences = self.policy.decide(memory)
        return _mixed(chances, self.swaps), preferences


class _Thinned(NamedTuple):
    """A policy that keeps to caps, by passing up some of its choices after closed actions have been replaced."""

    data: Any
    policy: Any

    def advance(self, memory: Any, seen: _Seen) -> Any:
        return self.policy.advance(memory, seen)

    def chances(self, memory: Any, allowed: list[bool] | None) -> Vector:
        chances, preferences = _chances(self.policy, memory, allowed), self.policy.decide(memory)[1]
        usable = [action for action, free in enumerate(self.data.free) if free and (not allowed or allowed[action])]
        if not usable:
            return chances
        kept = [*map(mul, chances, self.data.kept)]
        best = self.data.instead if self.data.instead in usable else max(usable, key=preferences.__getitem__)
        kept[best] += sum(chances) - sum(kept)
        return kept


class _Scoring:
    """Scores each action from features of the history. Its memory is their values, and a signal or count for each."""

    NUMBER, MISSING, NO_ACTION, UNTRIED, FURTHEST = -1, -2, -9, 1e6, 4.0

    def __init__(self, data: Any) -> None:
        self.data, self.scorers = data, [_scorer_of(FIT.scorers[place]) for place in data.scorers]
        self.tried = data.tried and _scorer_of(data.tried)
        self.recurrence = data.recurrence and _Recurrence(data.recurrence)

    def advance(self, memory: Any, seen: _Seen) -> Any:
        action = self.NO_ACTION if memory is None else _action_of(seen.move)
        inputs = [*seen.readings, action, seen.step, *(self.data.traits if seen.traits is None else seen.traits)]
        values, helds = [], []
        for place, feature in enumerate(self.data.features):
            value = feature.fill if memory is None else memory[0][place]
            held: Any = (None if feature.summary == "change" else 0) if memory is None else memory[1][place]
            signal = _read(feature, inputs)
            if feature.code != self.NUMBER:
                signal = float(signal is None if feature.code == self.MISSING else signal == feature.code)
            if feature.summary == "since":
                value = 1 if signal == 1 else value + 1
            elif feature.summary == "change":
                value, held = 0 if signal is None or held is None else signal - held, held if signal is None else signal
            elif feature.summary == "mean":
                held = (0 if action == feature.restart else held) + (signal is not None)
                value += 0 if signal is None else max(feature.rate, 1 / held) * (signal - value)
            elif signal is not None:
                value = signal
            values.append(value)
            helds.append(held)
        if self.recurrence:
            values += self.recurrence.advance(memory and memory[0][len(values) :], values)
        return [values, helds]

    def pooled_scores(self, features: Vector) -> list[float]:
        return [sum(own) / len(own) for own in zip(*(scorer.scores(features) for scorer in self.scorers))]

    def moderators(self, features: Vector) -> list[float]:
        return [
            1.0 if feature < 0 else _clip((features[feature] - centre) / scale, self.FURTHEST)
            for _, feature, centre, scale in self.data.departures.terms
        ]

    def decide(self, memory: Any) -> tuple[Vector, Vector]:
        features, departures, penalties = memory[0], self.data.departures, self.data.prices
        effects = [0.0] * len(penalties)
        if departures:
            terms = zip(departures.inputs, departures.usual, departures.terms, self.moderators(features))
            for place, usual, term, moderator in terms:
                effects[term[0]] += (features[place] - usual) / departures.unit * moderator
        if self.tried:
            penalties = [price + self.UNTRIED * (not own) for price, own in zip(penalties, self.tried.scores(features))]
        scores = [score + own - price for score, own, price in zip(self.pooled_scores(features), effects, penalties)]
        return _sure(scores), scores


def _read(feature: Any, inputs: Sequence[Any]) -> Any:
    """A feature's input. Labels that spell numbers are read as those."""
    value = inputs[feature.input]
    if not feature.numbers:
        return value
    return feature.numbers[value] if 0 <= value < len(feature.numbers) else None


def _standard(inputs: Any, features: Vector) -> list[float]:
    return _single(
        (min(max(features[place], low), high) - centre) / scale for place, low, high, centre, scale in inputs
    )


class _Recurrence:
    """A gated recurrent unit and a linear memory. Their state follows the features, and starts at zero."""

    def __init__(self, data: Any) -> None:
        self.inputs, self.entry, self.loop, self.linear = (
            data.inputs,
            *map(_singles, (data.entry, data.loop, data.linear)),
        )

    def advance(self, state: Vector | None, features: Vector) -> list[float]:
        count, standard = len(self.loop) // 3, _standard(self.inputs, features)
        state = state or [0.0] * (count + len(self.linear))
        drive, fed = _times(self.entry, [1.0, *standard]), _times(self.loop, state[:count])
        gates = [(1 + math.tanh((one + other) / 2)) / 2 for one, other in zip(drive[: 2 * count], fed)]
        parts = zip(state, gates, gates[count:], drive[2 * count :], fed[2 * count :])
        units = [unit + update * (math.tanh(own + reset * old) - unit) for unit, update, reset, own, old in parts]
        return _single([*units, *_times(self.linear, [*state[count:], *standard])])


class _Forest:
    """A tree is a number, or `[feature, threshold, tree for at most that, tree for more]`."""

    def __init__(self, data: Any) -> None:
        self.trees = data.trees

    def scores(self, features: Vector) -> Vector:
        totals = [0.0] * len(FIT.actions)
        for actions, node in self.trees:
            while type(node) is list:
                node = node[3] if features[node[0]] > node[1] else node[2]
            for action in actions:
                totals[action] += node
        return totals


class _Smooth:
    """A weighted sum of a constant, features in standard units, and sigmoids of those."""

    def __init__(self, data: Any) -> None:
        self.inputs, self.places = data.inputs, data.places
        self.directions, self.offsets, self.weights = map(_singles, (data.directions, data.offsets, data.weights))

    def scores(self, features: Vector) -> Vector:
        standard = _standard(self.inputs, features)
        sums = _single([_dot(map(standard.__getitem__, own), by) for own, by in zip(self.places, self.directions)])
        sigmoids = _single(map(math.tanh, _single([total + offset for total, offset in zip(sums, self.offsets)])))
        return _times(self.weights, [1.0, *standard, *sigmoids])


class _Staged:
    def __init__(self, data: Any) -> None:
        self.clock, self.stages = data.clock, [*map(_scorer_of, data.stages)]

    def scores(self, features: Vector) -> Vector:
        return self.stages[min(int(features[self.clock]), len(self.stages) - 1)].scores(features)


def _scorer_of(data: Any) -> Any:
    return {"forest": _Forest, "smooth": _Smooth, "staged": _Staged}[data.kind](data)


def _policy_of(data: Any) -> Any:
    if data.kind == "thinned":
        return _Thinned(data, _policy_of(data.policy))
    kinds = {"graph": _Graph, "stochastic": _Stochastic, "ensemble": _Ensemble, "beliefs": _Beliefs}
    return {**kinds, "swapped": _Swapped, "scoring": _Scoring}[data.kind](data)


@cache
def _policy(place: int) -> Any:
    return _policy_of(FIT.policies[place])


def _action_of(move: int) -> int:
    return move if move < len(FIT.actions) else FIT.default_action


def _chances(policy: Any, memory: Any, allowed: list[bool] | None) -> Vector:
    """The probability of each closed action goes to the best open one, or evenly to several that tie."""
    if isinstance(policy, _Thinned):
        return policy.chances(memory, allowed)
    chances, preferences = policy.decide(memory)
    if allowed is None:
        return chances
    ranks = [preference if is_open else -math.inf for preference, is_open in zip(preferences, allowed)]
    top, closed = max(ranks), sum(chance for chance, is_open in zip(chances, allowed) if not is_open)
    share = closed / ranks.count(top)
    return [chance * is_open + share * (rank == top) for chance, is_open, rank in zip(chances, allowed, ranks)]


# Tasks. Each of these classes runs the `policies` for one kind of task, and keeps what it has learnt in `state`.

_MOST_SURPRISE = 8.0  # One wild reward should not settle a task's group.


class _Known:
    def __init__(self, policy: int, traits: Vector | None = None) -> None:
        self.policies, self.own_traits = [_policy(policy)], traits
        self.state: dict[str, Any] = {}

    def describe(self, facts: Mapping[str, Any]) -> None:
        """Take in task features."""

    def traits(self, facts: Mapping[str, Any]) -> Vector | None:
        return self.own_traits

    def chances(self, step: _Step) -> Vector:
        return _chances(self.policies[0], step.memories[0], step.allowed)

    def see(self, step: _Step, move: int) -> None:
        """Take in a decision."""

    def earn(self, reward: float) -> None:
        """Take in its reward, net of costs."""

    def reset(self) -> None:
        """Start an episode."""


class _Placement(_Known):
    """A new task, which mixes the groups' policies by how likely each group still is."""

    def __init__(self) -> None:
        self.data = data = FIT.placement
        self.policies, self.own_traits = [*map(_policy, data.policies)], None
        self.columns = [_Column(feature.column) for feature in data.features]
        # By group: the log likelihood, and the sums of precision and weighted residual that the baseline needs.
        self.state = {"sums": [[0.0] * 3 for _ in data.policies], "features": [0] * len(self.columns)}

    def describe(self, facts: Mapping[str, Any]) -> None:
        self.state["features"] = self.features(facts)

    def features(self, facts: Mapping[str, Any]) -> list[int]:
        known = zip(self.columns, self.state["features"])
        return [column.code(facts[column.name]) if column.name in facts else code for column, code in known]

    def chances(self, step: _Step) -> Vector:
        scores, variance, codes = [], self.data.baseline_variance, self.features(step.facts)
        for group, news in enumerate(self.news(step.seen.codes)):
            likelihood, precision, residual = self.state["sums"][group]
            score = self.data.log_shares[group] + likelihood + news
            score += residual**2 / (precision + 1 / variance) / 2 if variance else 0
            scores.append(score + sum(each.log_chances[code][group] for each, code in zip(self.data.features, codes)))
        by_group = [_chances(policy, memory, step.allowed) for policy, memory in zip(self.policies, step.memories)]
        return _mixed(_softmax(scores), by_group)

    def news(self, codes: list[int]) -> Vector:
        first, recent = self.state["first"] or codes, [*self.state["recent"], codes]
        found = (self.look_up(table, first, recent) for table in self.data.observations)
        return [*map(sum, zip([0.0] * len(self.policies), *filter(None, found)))]

    def look_up(self, table: Any, first: list[int], recent: list[list[int]]) -> Any:
        """A view lists columns (-1 for the move), each with how far back to look (-1 for the first step)."""
        key = 0
        for column, lag in table.view:
            code = first[column] if lag < 0 else recent[-1 - lag][column] if lag < len(recent) else -1
            key = (key * 32771 + code + 1) % (2**45 - 55)
        place = bisect_left(table.keys, key)
        return table.values[place] if table.keys[place : place + 1] == [key] else None

    def see(self, step: _Step, move: int) -> None:
        state, codes = self.state, step.seen.codes
        self.describe(step.facts)
        for sums, news in zip(state["sums"], self.news(codes)):
            sums[0] += news
        state["first"] = state["first"] or codes
        state["recent"] = [*state["recent"][-self.data.longest_lag :], [*codes, move]]

    def earn(self, reward: float) -> None:
        for table in self.data.rewards:
            means, precisions = self.look_up(table, self.state["first"], self.state["recent"]) or ([], [])
            lowest, highest = min(means, default=0), max(means, default=0)
            for sums, mean, precision in zip(self.state["sums"], means, precisions):
                reach = _MOST_SURPRISE * math.sqrt(1 / precision + self.data.baseline_variance)
                residual = min(max(reward, lowest - reach), highest + reach) - mean
                sums[:] = sums[0] - precision * residual**2 / 2, sums[1] + precision, sums[2] + precision * residual

    def reset(self) -> None:
        self.state.update(first=[], recent=[])


class _Adaptation(_Known):
    """A new task, which learns its own means, and from a model's residuals the group whose effects it shares."""

    def __init__(self) -> None:
        self.data, self.mixture = FIT.adaptation, FIT.adaptation.mixture
        self.policies = [_policy(FIT.pool), *([_policy_of(self.mixture.teacher)] if self.mixture else [])]
        terms = range(len(self.mixture.precision) if self.mixture else 0)
        self.state = {
            "prior": self.data.prior,
            "totals": [[0.0, 0] for _ in self.data.traits],
            "gram": [[0.0 for _ in terms] for _ in terms],
            "moment": [0.0 for _ in terms],
        }

    def describe(self, facts: Mapping[str, Any]) -> None:
        prior = self.state["prior"] = [*self.state["prior"]]
        for place, trait in enumerate(self.data.traits):
            if trait.column is not None and (text := _text_of(facts.get(trait.column))) is not None:
                given = _number_of(text) if trait.label is None else float(text == trait.label)
                prior[place] = prior[place] if given is None else given

    def traits(self, facts: Mapping[str, Any]) -> Vector:
        self.describe(facts)
        return [
            prior + (total - count * prior) / max(trait.strength + count, 1e-300)
            for trait, prior, (total, count) in zip(self.data.traits, self.state["prior"], self.state["totals"])
        ]

    def chances(self, step: _Step) -> Vector:
        if not (mixture := self.mixture):
            return super().chances(step)
        gram, moment = self.arrived(step)
        precision = [
            [one + other / mixture.noise for one, other in zip(*rows)] for rows in zip(mixture.precision, gram)
        ]
        pulls = [_mixed(mean, mixture.precision) for mean in mixture.means]
        linear = [[one + other / mixture.noise for one, other in zip(pull, moment)] for pull in pulls]
        groups = zip(mixture.log_shares, _solved(precision, linear), linear, pulls, mixture.means)
        scores = [share + (_dot(solved, own) - _dot(pull, mean)) / 2 for share, solved, own, pull, mean in groups]
        by_group = []
        for effects in mixture.effects:
            traits = [own if effect is None else effect for own, effect in zip(step.seen.traits or (), effects)]
            memory = self.policies[0].advance(step.earlier[0], step.seen._replace(traits=traits))
            by_group.append(_chances(self.policies[0], memory, step.allowed))
        return _mixed(_softmax(scores), by_group)

    def arrived(self, step: _Step) -> tuple[Any, Any]:
        """The sums once the last decision's residual has the value of where it led."""
        if not (self.state["rewarded"] and self.state["design"]):
            return self.state["gram"], self.state["moment"]
        scores = self.policies[1].pooled_scores(step.memories[1][0])
        best = max(score for action, score in enumerate(scores) if step.allowed is None or step.allowed[action])
        return self.settled(self.mixture.discount * best)

    def settled(self, addition: float) -> tuple[Any, Any]:
        state, design = self.state, self.state["design"]
        residual = _clip(state["residual"] + addition, _MOST_SURPRISE * max(math.sqrt(self.mixture.noise), 1))
        gram = [[total + one * other for total, other in zip(row, design)] for row, one in zip(state["gram"], design)]
        return gram, [total + one * residual for total, one in zip(state["moment"], design)]

    def see(self, step: _Step, move: int) -> None:
        for trait, totals in zip(self.data.traits, self.state["totals"]):
            if trait.signal and (value := _read(trait.signal, step.seen.readings)) is not None:
                totals[:] = totals[0] + value, totals[1] + 1
        self.state["gram"], self.state["moment"] = self.arrived(step)
        self.reset()
        if self.mixture and move < len(FIT.actions):
            teacher, features, departures = self.policies[1], step.memories[1][0], self.mixture.teacher.departures
            self.state["residual"] = -teacher.pooled_scores(features)[move]
            self.state["design"] = [
                moderator * (1 if action < 0 else (action == move) - departures.shares[action])
                for (action, *_), moderator in zip(departures.terms, teacher.moderators(features))
            ]

    def earn(self, reward: float) -> None:
        for trait, totals in zip(self.data.traits, self.state["totals"]):
            if trait.kind == "mean" and not trait.signal:
                totals[:] = totals[0] + reward, totals[1] + 1
        if self.state["design"]:
            self.state["residual"] += (reward - self.mixture.centre) / self.mixture.unit
            self.state["rewarded"] = 1
            if not self.mixture.discount:
                self.state["gram"], self.state["moment"] = self.settled(0)
                self.reset()

    def reset(self) -> None:
        self.state.update(design=[], residual=0.0, rewarded=0)


# The agent


class _Step(NamedTuple):
    """One decision, before it is taken."""

    facts: Mapping[str, Any]
    seen: _Seen
    earlier: list[Any]
    memories: list[Any]
    available: bool
    allowed: list[bool] | None


@cache
def _names() -> SimpleNamespace:
    columns = [*map(_Column, FIT.columns)]
    return SimpleNamespace(
        columns=columns,
        given=dict.fromkeys(column.name for column in FIT.columns if column.source == "table"),
        tasks={name: place for place, name in enumerate(FIT.tasks)},
        actions=_Matcher(FIT.actions),
        values=FIT.actions if FIT.action_edges is None else [*map(float, FIT.actions)],
    )


def _find(labels: _Matcher, edges: Vector | None, label: Any) -> int | None:
    number = None if edges is None else _number_of(_text_of(label))
    return labels.find(label) if number is None or edges is None else bisect_right(edges, number)


def _find_action(label: Any) -> int | None:
    if not (FIT.levers and isinstance(label, Mapping)):
        return _find(_names().actions, FIT.action_edges, label)
    codes = [_find(_Matcher(labels), edges, label.get(name)) for name, labels, edges in FIT.levers]
    settings = [None if code is None else lever[1][code] for lever, code in zip(FIT.levers, codes)]
    return FIT.combinations.index(settings) if settings in FIT.combinations else None


def _listed_actions(item: Any) -> list[int]:
    """Those that an item of a list of open actions stands for: a label, a lever's value, or amounts `0 to 40`."""
    if FIT.action_edges is None:
        code = _find_action(item)
        return dict(FIT.lever_values).get(str(item).strip(), []) if code is None else [code]
    ends = [_number_of(_text_of(end)) for end in (item.split(" to ") if isinstance(item, str) else [item])]
    amounts = [] if None in ends else enumerate(_names().values)
    return [code for code, amount in amounts if ends[0] <= amount <= ends[-1]]


def _action_value(action: int) -> Any:
    if not FIT.levers:
        return _names().values[action]
    settings = zip(FIT.levers, FIT.combinations[action])
    return {name: label if edges is None else float(label) for (name, _, edges), label in settings}


def _within_limits(opened: list[bool], readings: list[float | None]) -> list[bool]:
    """A missing value counts as crossing a limit."""
    signs = {"<": [-1], "<=": [-1, 0], "=": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1]}

    def may_hold(place: int, operator: str, value: float, missing: int | None) -> bool:
        own = readings[place]
        return own is None or own == missing or (own > value) - (own < value) in signs[operator]

    for limit in FIT.limits:
        if all(may_hold(*test) for test in limit.tests):
            opened = [is_open and not limited for is_open, limited in zip(opened, limit.actions)]
    if not any(opened):
        raise ValueError("No action is left by the limits. A missing value counts as crossing one.")
    return opened


def _task_place(name: str | None) -> int:
    """The file holds only each name's salted hash, which serves as the name too."""
    tasks, pseudonym = _names().tasks, sha256(f"{FIT.salt}{name}".encode(errors="replace")).hexdigest()[:24]
    return -1 if name is None else tasks.get(pseudonym, tasks.get(name, -1))


def _fits(value: Any, like: Any) -> bool:
    """Whether a stored value has the shape of another. An empty list may have grown, and None become a number."""
    if isinstance(like, dict):
        return isinstance(value, dict) and all(name in value and _fits(value[name], like[name]) for name in like)
    if isinstance(like, list):
        return isinstance(value, list) and (not like or (len(value) == len(like) and all(map(_fits, value, like))))
    return (value is None and like is None) or (isinstance(value, (int, float)) and math.isfinite(value))


class Agent:
    """The agent of one task. Any task that the fit did not see, or none, is new, and is placed as it goes.

    `features` gives a new task's values of the task feature columns. Without a `seed`, draws are fresh.
    """

    def __init__(self, task: Any = None, seed: int | None = None, *, features: Mapping[str, Any] | None = None) -> None:
        place = _task_place(_text_of(task))
        if place >= 0:
            self._task = _Known(FIT.task_policies[place], FIT.task_traits and FIT.task_traits[place])
        else:
            self._task = _Placement() if FIT.placement else _Adaptation() if FIT.adaptation else _Known(FIT.pool)
            if (FIT.placement or FIT.adaptation) and (unknown := {*(features or ())} - {*FIT.task_features}):
                raise ValueError(f"The fit had no task feature {sorted(unknown)}.")
            self._task.describe(features or {})
        self._mark = f"{FIT.digest}-{place if len(FIT.tasks) > 1 or FIT.adaptation else 0}"
        self._seed, self._draws = secrets.randbits(64) if seed is None else int(seed) % 2**64, 0
        self.reset()

    def reset(self) -> None:
        """Start an episode. What has been learnt of the task is kept."""
        self._episode: dict[str, Any] = {"memories": [], "move": 0, "step": 0, "reward": None, "propensity": None}
        self._task.reset()

    @property
    def propensity(self) -> float | None:
        """The probability that the agent gave to the last action, or None before the first."""
        return self._episode["propensity"]

    def probabilities(self, observation: Any = None, available: Any = True, *, allowed: Any = None) -> dict[Any, float]:
        """What `act` would do. Nothing advances."""
        return dict(zip(_names().values, self._consider(observation, available, allowed)[1]))

    def act(self, observation: Any = None, available: Any = True, *, allowed: Any = None) -> Any:
        """The action's label, or its number where actions are amounts. `allowed` lists the actions that are open."""
        step, chances = self._consider(observation, available, allowed)
        action = chances.index(1.0) if 1.0 in chances else self._draw(chances)
        self._advance(step, action, chances)
        return _action_value(action)

    def record(self, observation: Any, action: Any, available: Any = True, *, allowed: Any = None) -> None:
        """Advance with an action that was chosen elsewhere."""
        if (code := _find_action(action)) is None:
            raise ValueError(f"There is no action {action!r}. The actions are {FIT.actions}.")
        step, chances = self._consider(observation, available, allowed)
        self._advance(step, code, chances)

    def reward(self, reward: Any) -> None:
        """Report the reward of the last action."""
        if isinstance(reward, str) or (number := _float_of(reward)) is None or not math.isfinite(number):
            raise ValueError(f"A reward must be a finite number, not {reward!r}.")
        if not self._episode["step"] or self._episode["reward"] is not None:
            raise ValueError("Report one reward for each action, after act or record and before reset.")
        self._episode["reward"] = number
        self._task.earn(FIT.reward_sign * number - FIT.costs[_action_of(self._episode["move"])])

    @property
    def state(self) -> dict[str, Any]:
        """All that the agent remembers, as plain JSON values. Set it on another agent of the same export and task."""
        held = {"episode": self._episode, "task": self._task.state}
        return {"export": self._mark, "seed": str(self._seed), "draws": self._draws, **copy.deepcopy(held)}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping) or state.get("export") != self._mark:
            raise ValueError("This state belongs to another export or task. Replay the episode with record instead.")
        trial = copy.copy(self)
        trial._task = copy.copy(self._task)
        trial._task.state = dict(self._task.state)
        trial.reset()
        try:
            like, stored = trial.state, copy.deepcopy(dict(state))
            if stored["episode"]["step"]:
                like["episode"]["memories"] = trial._consider(None, True, None)[0].memories
            if not _fits(stored, {name: like[name] for name in ("episode", "task", "draws")}):
                raise ValueError(state)
            trial._episode, trial._task.state = stored["episode"], stored["task"]
            trial._seed, trial._draws = int(stored["seed"]), int(stored["draws"])
            trial.probabilities()
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            raise ValueError("This agent's state is damaged.") from error
        vars(self).update(vars(trial))

    def _consider(self, observation: Any, available: Any, allowed: Any) -> tuple[_Step, list[float]]:
        names, episode, task = _names(), self._episode, self._task
        if (free := _truth_of(_text_of(available) or "")) is None:
            raise ValueError(f"available must be true or false, not {available!r}.")
        observation = observation.to_dict() if hasattr(observation, "to_dict") else observation
        facts = observation if isinstance(observation, Mapping) else {}
        if facts:
            extra = {*FIT.task_features, "elapsed"} - names.given.keys()
            observation = {name: value for name, value in facts.items() if name not in extra}
        named, derived = _by_name(observation, names.given), {"reward": episode["reward"], "time": episode["step"]}
        derived["elapsed"] = facts.get("elapsed")
        values = [derived.get(column.source, named.get(column.name)) for column in FIT.columns]
        codes = [*map(_Column.code, names.columns, values)]
        readings = [*map(_Column.reading, names.columns, values, codes)]
        seen = _Seen(codes, readings, episode["move"], episode["step"], task.traits(facts))
        earlier = episode["memories"] if episode["step"] else [None] * len(task.policies)
        memories = [policy.advance(memory, seen) for policy, memory in zip(task.policies, earlier)]
        opened = self._open(allowed) if free else [action == FIT.default_action for action in range(len(FIT.actions))]
        if FIT.limits:
            opened = _within_limits(opened or [True] * len(FIT.actions), readings)
        step = _Step(facts, seen, earlier, memories, free, opened if free else None)
        chances: Any = task.chances(step) if free else opened
        total = sum(chances)
        return step, [chance / total for chance in chances]

    def _open(self, allowed: Any) -> list[bool] | None:
        if isinstance(allowed, str):
            allowed = [allowed] if _listed_actions(allowed) else allowed.split("|")
        if allowed is not None:
            items = allowed if isinstance(allowed, Iterable) and not isinstance(allowed, Mapping) else [allowed]
            codes = [code for item in items for code in _listed_actions(item)]
        elif FIT.stage_actions:
            codes = FIT.stage_actions[min(self._episode["step"], len(FIT.stage_actions) - 1)]
        else:
            return None
        if not any(opened := [action in codes for action in range(len(FIT.actions))]):
            raise ValueError(f"allowed must name one or more of the actions {FIT.actions}.")
        return opened

    def _advance(self, step: _Step, action: int, chances: Vector) -> None:
        move = action if step.available else len(FIT.actions)
        self._task.see(step, move)
        self._episode.update(
            memories=step.memories, move=move, step=step.seen.step + 1, reward=None, propensity=chances[action]
        )

    def _draw(self, chances: Vector) -> int:
        """Each draw is a hash of the seed and a count (SplitMix64)."""
        self._draws += 1
        bits = (self._seed * 0xD1342543DE82EF95 + self._draws * 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> shift) * factor % 2**64
        totals = [*accumulate(chances)]
        return bisect_right(totals, ((bits ^ bits >> 31) >> 11) / 2**53 * totals[-1])


def self_check(vectors: Any = None) -> int:
    """Act through the test vectors, and return how many decisions they hold. Raises where one is not kinrl's."""
    count = 0
    for run in json.loads(VECTORS) if vectors is None else vectors:
        agent = Agent(run["task"], run["seed"], features=run["features"])
        for step in run["steps"]:
            if step["reset"]:
                agent.reset()
            given = {name: step[name] for name in ("observation", "available", "allowed")}
            chances, action = [*agent.probabilities(**given).values()], agent.act(**given)
            close = all(abs(one - other) < 1e-4 for one, other in zip(chances, step["probabilities"]))
            if action != step["action"] or not close:
                raise AssertionError(f"Task {run['task']!r} took {action!r} with {chances}, where kinrl had {step}.")
            if step["reward"] is not None:
                agent.reward(step["reward"])
            count += 1
    return count


# Data

FIT = json.loads(r"""{"kinrl": "fit"}""", object_hook=lambda fields: SimpleNamespace(**fields))
VECTORS = r"""{"kinrl": "vectors"}"""

if __name__ == "__main__":
    sys.stdout.write(f"All {self_check()} test decisions match kinrl's.\n")
