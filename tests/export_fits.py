"""Fits with random parameters, one of every kind, so that no kind depends on what a learner happens to choose."""

from dataclasses import replace
from functools import cache

import numpy as np

from kinrl import InputError
from kinrl.api.fitted import Fitted
from kinrl.exports.histories import random_episodes
from kinrl.features.catalogue import history_of, with_recall
from kinrl.features.history import MISSING, NUMBER, History, HistoryFeature, inputs_of
from kinrl.logs.codebook import Codebook, Column, spelled_numbers
from kinrl.logs.roles import Roles
from kinrl.logs.timing import Timing
from kinrl.pipeline.results import Facts, Result
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.belief import BeliefPolicy
from kinrl.policies.controller import Controller
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.forests import Forest
from kinrl.policies.mixtures import Ensemble, swapped
from kinrl.policies.model import Model
from kinrl.policies.partition import Partition
from kinrl.policies.profiles import FIRST, MOVE, Feature, Lookup, Profiles, keys_of
from kinrl.policies.random_effects import BASELINE, CONSTANT, Population, RandomEffects, Terms
from kinrl.policies.scoring import AtStep, ScoringPolicy
from kinrl.policies.smooth import Basis, Smooth
from kinrl.policies.tasks import Choice, TaskPolicies
from kinrl.policies.traits import EffectsPosterior, TaskTraits, Trait
from kinrl.settings import Settings

# Each would end a string or a comment in one of the languages.
ACTIONS = ("it's; -- */", 'say """hi""" \\', "`${x}`\n</script> 東")
TASKS = ("dover", "007", "__proto__", "o'neil")
PLACE = Column('the "place"', ("home", "007", "a'b", '{"kinrl": "vectors"}', None))
STEPS = Column("constructor", ("few", "some", "many", None), (-0.5, 0.1))
VISITS = Column("visits", ("0", "1", "2", "5"), nearest=True)
MEMBER = Column("is member", ("False", "True"))
CODEBOOK = Codebook(ACTIONS, (PLACE, STEPS, VISITS, MEMBER), default_action=1)
DERIVED = (Column("reward", ("0", "1", None), source="reward"), Column("time", ("early", "late"), (3,), "time"))
CAP = np.array([[0.4, 0.6, 0], [0, 1, 0], [0, 0, 1]])
ROLES = Roles(task="site", task_feature=("size", "region"))
RESTRICTED = replace(ROLES, allowed="open", available="free")


class Maker:
    def __init__(self, codebook=CODEBOOK, *, steps=8, roles=ROLES, seed=0):
        self.codebook, self.steps, self.roles, self.rng = codebook, steps, roles, np.random.default_rng(seed)
        self.actions = len(codebook.actions)
        self.episodes = random_episodes(codebook, 400 // steps, steps, self.rng)

    def fit(self, *policies, profiles=None, traits=None, q=None, **settings):
        """With several policies, the last is for all tasks together and the others are for a group each."""
        *choices, pool = (Choice(policy, "model", q=q) for policy in policies)
        labels = np.arange(len(TASKS)) % max(len(choices), 1)
        trained = TaskPolicies(
            np.arange(len(TASKS)), Partition.certain(labels), tuple(choices or [pool]), pool, profiles, traits
        )
        facts = Facts(self.episodes.rows, len(self.episodes), (), {}, False, "log")
        result = Result(self.codebook, self.roles, TASKS, facts, Settings(**settings), trained, None, None, "fit")
        return Fitted(result, _no_log)

    def chances(self, size, *shape):
        return self.rng.dirichlet([0.5] * size, shape or None).astype(np.float32)

    def graph(self, nodes=5, symbols=30):
        alphabet = Alphabet.seen_in(self.episodes, symbols)
        return DeterministicController(
            alphabet,
            self.rng.integers(nodes, size=len(alphabet)).astype(np.int16),
            np.eye(self.actions)[np.arange(nodes) % self.actions],
            self.rng.integers(nodes, size=(self.actions + 1, len(alphabet), nodes)).astype(np.int16),
        )

    def rule(self, *, ranked=True, nearest=True):
        """A node for each symbol, as the additive rule has."""
        alphabet = replace(Alphabet.seen_in(self.episodes, 30), nearest=nearest)
        nodes, scores = np.arange(len(alphabet), dtype=np.int16), self.rng.normal(size=(len(alphabet), self.actions))
        successor = np.broadcast_to(nodes[:, None], (self.actions + 1, len(nodes), len(nodes)))
        emission = np.eye(self.actions)[scores.argmax(axis=1)]
        return DeterministicController(alphabet, nodes, emission, successor, ranking=scores if ranked else None)

    def controller(self, nodes=3, *, greedy=False):
        alphabet = Alphabet.of_rows(self.episodes.observations[:20])
        start, emission = self.chances(nodes, len(alphabet)), self.chances(self.actions, nodes)
        return Controller(
            alphabet, start, emission, self.chances(nodes, self.actions + 1, len(alphabet), nodes), greedy
        )

    def beliefs(self, states=3):
        def model():
            moves, counts = self.actions + 1, self.codebook.code_counts
            seen = [np.vstack([np.ones(states), self.chances(count - 1, states).T]) for count in counts]
            reward, ending = self.rng.uniform(0, 0.3, (2, moves, states)).astype(np.float32)
            return Model(
                self.chances(states),
                self.chances(states, moves, states),
                np.vstack(seen).astype(np.float32),
                np.array(counts),
                ending[0],
                self.chances(self.actions, states).T,
                reward,
                ending,
            )

        plans = self.rng.normal(size=(2, 4, self.actions, states)).astype(np.float32)
        return BeliefPolicy((model(), model()), tuple(plans), 0.3)

    def history(self, traits=0, *, memory=True):
        others = [HistoryFeature(f"trait {place}", place) for place in range(traits)]
        timed = replace(self.episodes, timing=Timing(np.linspace(0, 1, self.steps), drifting=True))
        found = history_of(timed, self.codebook, others, memory=memory)
        numeric = [place for place, each in enumerate(self.codebook.columns) if each in (STEPS, VISITS)]
        lacking = [
            HistoryFeature("is missing", place, MISSING, numbers=spelled_numbers(self.codebook.columns[place]))
            for place in numeric
        ]
        numbers = [replace(each, code=NUMBER) for each in lacking]
        gaps = [replace(numbers[0], name="a gap", less=other) for other in numbers[1:]]
        history = History((*lacking, *gaps, *found.features), found.columns)
        history = with_recall(history, self.episodes, self.codebook) if memory and self.steps > 1 else history
        inputs = inputs_of(self.episodes, self.rng.normal(size=(self.episodes.rows, traits)))
        self.features = history.values(self.episodes.offsets, inputs)
        return history

    def tree(self, splits=15, *, chain=False):
        """Every feature is as likely to be split on. A `chain` has a leaf on one side of each split."""
        features = np.resize(self.rng.permutation(self.features.shape[1]), splits)
        thresholds = self.features[self.rng.integers(len(self.features), size=splits), features] + 1e-3
        thresholds = np.where(thresholds > self.features[:, features].max(axis=0), thresholds - 2e-3, thresholds)
        children = np.arange(1, 2 * splits + 1).reshape(-1, 2)
        children = np.where(children < splits, children, splits - 1 - children)
        if chain:
            children = np.column_stack([np.append(np.arange(1, splits), ~splits), ~np.arange(splits)])
        return Forest(np.array([0]), features, thresholds, children, self.rng.normal(size=(splits + 1, self.actions)))

    def boosted(self, trees=20):
        baseline = self.tree(3)
        baseline = replace(baseline, values=baseline.values[:, [0] * self.actions])
        return Forest.joined([baseline, *(self.tree(3) for _ in range(trees))])

    def smooth(self, sigmoids=6):
        count, (lows, highs) = self.features.shape[1], np.quantile(self.features, [0.02, 0.98], axis=0)
        directions = (self.rng.normal(size=(count, sigmoids)) * (self.rng.random((count, sigmoids)) < 0.3)).astype("f")
        scaling = self.features.mean(axis=0), self.features.std(axis=0) + 0.3
        basis = Basis(np.arange(count), lows, highs, *scaling, directions, self.rng.normal(size=sigmoids).astype("f"))
        return Smooth(basis, self.rng.normal(size=(len(basis), self.actions)).astype(np.float32))

    def scoring(self, history, *scorers, traits=0, **others):
        return ScoringPolicy(
            history, scorers, np.zeros((1, traits)), self.actions, self.codebook.default_action, **others
        )

    def small_tree(self, *, memory=True, **options):
        return self.scoring(self.history(memory=memory), self.tree(**options), is_tree=True)

    def full(self, *, memory=True):
        """Boosted trees and a smooth model together, with untried actions and prices."""
        history, behaviour_policy = self.history(memory=memory), self.tree(3)
        behaviour_policy = replace(
            behaviour_policy,
            values=(behaviour_policy.values > behaviour_policy.values.min(axis=1, keepdims=True)) * 0.5,
        )
        prices = self.rng.random(self.actions)
        return self.scoring(history, self.boosted(), self.smooth(), behaviour_policy=behaviour_policy, prices=prices)

    def staged(self):
        history = self.history()
        return self.scoring(history, AtStep(history.names.index("the step"), (self.smooth(), self.boosted(3))))

    def profiles(self):
        def lookup(view, *shape):
            keys = np.unique(keys_of(view, self.episodes))
            return Lookup(view, keys, self.rng.uniform(0.2, 1, (len(keys), *shape, 2)).astype(np.float32))

        region = Feature(Column("region", ("north", "south")), np.log(self.chances(2, 3), dtype=float))
        observations = lookup(((0, 0), (0, 1), (MOVE, 1))), lookup(((0, FIRST), (0, 0)))
        return Profiles(np.log([0.4, 0.6]), observations, (lookup(((0, 0), (MOVE, 0)), 2),), 0.5, (region,))

    def personal(self, *, memory=True, distilled=False, discount=0.9, **settings):
        """One rule that reads each task's features, means and effects."""
        listed = (
            Trait("size", "feature", "size"),
            Trait("region is north", "feature", "region", "north"),
            Trait("mean reward", "mean", strength=3.0),
            Trait("mean steps", "mean", signal=HistoryFeature("", 1), strength=2.0),
            Trait("effect", "effect"),
            Trait("moderated effect", "effect"),
        )
        history = self.history(len(listed), memory=memory)
        places = np.array([history.names.index(name) for name in ("trait 4", "trait 5", STEPS.name)])
        moderators = np.array([CONSTANT, places[2], CONSTANT]), np.full(3, 0.1), np.full(3, 0.2)
        terms = Terms(np.array([0, 2, BASELINE]), *moderators, np.full(3, 1 / 3))
        random_effects = RandomEffects(terms, places[:2], np.array([0.2, -0.1]), 0.5)
        smooth = self.smooth()
        smooth.weights[1 + places[:2]] = smooth.basis.directions[places[:2]] = 0  # Q is pooled over effects.
        q = self.scoring(history, smooth, traits=len(listed), random_effects=random_effects, unit=2.0)
        population = Population(np.log([0.3, 0.7]), 3 * self.rng.normal(size=(2, 3)), np.eye(3) + 0.2, 20.0)
        tasks = len(TASKS)
        effects = EffectsPosterior(
            population, np.zeros((tasks, 3, 3)), np.zeros((tasks, 3)), 0.3, discount, np.zeros(2, int)
        )
        values = self.rng.normal(size=(tasks + 1, len(listed)))
        tree = self.scoring(history, self.tree(len(history)), traits=len(listed), is_tree=True)
        traits = TaskTraits(listed, values, np.ones_like(values), effects)
        return self.fit(tree if distilled else q, q=q, traits=traits, **settings)


def _no_log():
    raise InputError("The log is gone.")


_ONE_COLUMN = replace(CODEBOOK, columns=(PLACE,))
_WITH_PAST = replace(CODEBOOK, columns=(PLACE, STEPS, *DERIVED))
_DOSES = Codebook(("0", "2.5", "10"), (STEPS, VISITS), action_edges=(1.0, 5.0))
_STAGES = replace(CODEBOOK, stage_actions=((0, 1), (1, 2)))

WITH_MEMORY = {
    "graph": (Maker(), lambda m: m.fit(m.graph())),
    "graph on reward and time": (Maker(_WITH_PAST), lambda m: m.fit(m.graph(), explore=0.1)),
    "stochastic": (Maker(), lambda m: m.fit(m.controller())),
    "greedy and capped": (Maker(_ONE_COLUMN), lambda m: m.fit(swapped(m.controller(greedy=True), CAP), explore=0.2)),
    "ensemble": (Maker(), lambda m: m.fit(Ensemble((m.controller(), m.controller())))),
    "greedy ensemble": (Maker(), lambda m: m.fit(Ensemble((m.controller(), m.controller()), greedy=True))),
    "beliefs": (Maker(), lambda m: m.fit(m.beliefs())),
    "tree": (Maker(), lambda m: m.fit(m.small_tree(splits=60))),
    "tree on reward and time": (Maker(_WITH_PAST), lambda m: m.fit(m.small_tree(splits=40))),
    "boosted and smooth": (Maker(), lambda m: m.fit(swapped(m.full(), CAP), explore=0.1)),
    "stages": (Maker(_STAGES), lambda m: m.fit(m.staged())),
    "doses": (Maker(_DOSES), lambda m: m.fit(m.full())),
    "groups": (
        Maker(roles=replace(ROLES, minimize=True)),
        lambda m: m.fit(m.graph(), m.beliefs(), m.controller(), profiles=m.profiles(), cost={ACTIONS[0]: 0.5}),
    ),
    "traits": (Maker(), lambda m: m.personal()),
    "tree on traits": (Maker(), lambda m: m.personal(distilled=True, explore=0.1)),
}
MEMORYLESS = {
    "constant": (Maker(), lambda m: m.fit(DeterministicController.always(2, 3, 4))),
    "exploring constant": (Maker(), lambda m: m.fit(DeterministicController.always(2, 3, 4), explore=0.3)),
    "rule": (Maker(), lambda m: m.fit(m.rule())),
    "rule of format 1": (Maker(), lambda m: m.fit(m.rule(nearest=False))),
    "rule that ties": (Maker(roles=RESTRICTED), lambda m: m.fit(m.rule(ranked=False))),
    "rule on bins": (Maker(replace(CODEBOOK, columns=(STEPS,))), lambda m: m.fit(m.rule())),
    "groups of rules": (Maker(_ONE_COLUMN), lambda m: m.fit(m.rule(), m.rule(), m.rule(), profiles=m.profiles())),
    "mixed groups": (
        Maker(roles=RESTRICTED),
        lambda m: m.fit(m.rule(), m.full(memory=False), m.small_tree(memory=False), profiles=m.profiles(), explore=0.1),
    ),
    "one-step beliefs": (Maker(steps=1), lambda m: m.fit(m.beliefs())),
    "one-step ensemble": (Maker(steps=1), lambda m: m.fit(Ensemble((m.controller(), m.controller())))),
    "plain tree": (Maker(roles=replace(ROLES, available="free")), lambda m: m.fit(m.small_tree(memory=False))),
    "deep tree": (Maker(steps=1), lambda m: m.fit(m.small_tree(splits=199, chain=True))),
    "capped tree": (Maker(steps=1, roles=RESTRICTED), lambda m: m.fit(swapped(m.small_tree(), CAP))),
    "one-step boosted": (Maker(steps=1), lambda m: m.fit(m.scoring(m.history(), m.boosted(40)))),
    "restricted scores": (Maker(steps=1, roles=RESTRICTED), lambda m: m.fit(swapped(m.full(), CAP), explore=0.1)),
    "one-step doses": (Maker(_DOSES, steps=1, seed=1), lambda m: m.fit(m.full())),
    "one-step traits": (Maker(steps=1), lambda m: m.personal(discount=0.0)),
    "one-step tree on traits": (Maker(steps=1), lambda m: m.personal(distilled=True, discount=0.0)),
}
KINDS = WITH_MEMORY | MEMORYLESS


@cache
def fit_of(kind):
    maker, make = KINDS[kind]
    return make(maker)


def random_row(codebook, rng):
    """Every column, in the spellings and types that callers use, and sometimes missing or new."""
    row = {}
    for name, column in codebook.table_columns.items():
        if column.edges is not None:
            near = column.edges[rng.integers(len(column.edges))]
            options = [near, *(round(near + each * (abs(near) or 1), 4) for each in rng.normal(size=8).tolist())]
        elif column.nearest:
            options = [*(float(label) for label in column.labels if label), 1.5, 3.5, 40.0]
        else:
            options = [True, False] * 4 if column is MEMBER else [*column.labels, *column.labels, "elsewhere", "NA"]
        row[name] = [*options, None][rng.integers(len(options) + 1)]
    return row


def random_features(fitted, rng):
    features = {"size": [round(rng.normal(), 3), None], "region": ["north", "south", None]}
    named = fitted._result.roles.task_feature or ()
    return {name: options[rng.integers(len(options))] for name, options in features.items() if name in named}
