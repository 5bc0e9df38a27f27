"""What a policy does, in a sentence, and where it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from kinrl.arrays import Floats
from kinrl.intervals import Interval
from kinrl.logs.labels import counted, quoted
from kinrl.pipeline.results import Result
from kinrl.policies.deterministic import DeterministicController
from kinrl.policies.mixtures import core_of
from kinrl.policies.scoring import ScoringPolicy
from kinrl.policies.tasks import Choice
from kinrl.text.controllers import controller_phrase
from kinrl.text.features import FeatureWords
from kinrl.text.numbers import percent, with_limits
from kinrl.text.trees import Rule, outline
from kinrl.text.vocabulary import Quote, Vocabulary, sentence, series

LEARNERS = {
    "fitted-q": "fitted Q-iteration, averaging boosted trees and a smooth model",
    "smooth": "fitted Q-iteration with a smooth model",
    "boosted": "fitted Q-iteration with boosted trees",
    "myopic": "regression of the immediate reward, with no looking ahead",
    "delayed": "regression of the reward, with each action credited with its late effects",
    "doubly-robust": "doubly robust policy learning",
    "anchored": "fitted Q iteration, which leaves current practice only for a clear gain",
    "cloned": "behaviour cloning of current practice, without its exploring",
    "hidden-state": "planning in a hidden-state model",
    "hidden-state-leaning": "planning in a hidden-state model, with a lean towards current practice",
    "hidden-state-anchored": "planning in a hidden-state model, which leaves current practice only for a clear gain",
    "hidden-state-cloned": "a controller that copies current practice, without its exploring",
    "hidden-state-constant": "the best single action in a hidden-state model",
    "hidden-state-pooled": "planning in one hidden-state model of all tasks",
    "simulator": "practice in a simulator of the log",
    "paper": "the controller learner of Li, Liao and Carin",
}
_METHODS = LEARNERS | {
    "model": LEARNERS["hidden-state"],
    "table": "taking the best action for each observation",
    "rule": "an additive model of each action's effects",
    "logger": "copying current practice, since nothing did better",
    "tempered": "tempered EM",
    "mv": "maximum-value EM",
    "vb": "variational Bayes",
}
_RULES_IN_A_SENTENCE, _NOTICEABLE = 3, 0.005


@dataclass(frozen=True, eq=False)
class Conduct:
    """What a policy was seen to do on a sample of the log."""

    shares: Floats
    """`[actions]`, of the decisions in which there was a choice."""
    rules: Sequence[Rule] = ()
    """Of a tree, as it applies to these tasks."""


def shares_one_rule(result: Result) -> bool:
    """Whether several groups have one scoring policy, and differ only in their tasks' own numbers."""
    trained = result.trained
    scoring = all(choice.policy.reads_numbers for choice in trained.choices)
    return len(trained.choices) > 1 and trained.traits is not None and scoring


def traits_of_group(result: Result, group: int) -> Floats | None:
    """`[tasks, traits]`, where these alone set the group apart. Group -1 is all tasks together."""
    trained = result.trained
    if not (trained.traits and group >= 0 and shares_one_rule(result)):
        return None
    return trained.traits.values[trained.tasks[trained.partition.labels == group]]


def policy_phrase(
    result: Result, choice: Choice, quote: Quote = quoted, conduct: Conduct | None = None, group: int = -1
) -> str:
    """What the policy says to do. Without its `conduct`, one that has no short rule is told by what it reads."""
    terms, policy = Vocabulary.of(result, quote), choice.policy
    words, phrase = FeatureWords(result, terms), None
    if isinstance(policy, DeterministicController):
        phrase = controller_phrase(policy, result.codebook, terms)
    elif isinstance(policy, ScoringPolicy) and policy.is_tree:
        rules = conduct.rules if conduct else outline(policy, words, traits=traits_of_group(result, group))
        phrase = _tree_phrase(rules, terms)
    if phrase is None:
        sources = series([words.source_name(name) for name, _ in choice.explanation.relevance[:3]])
        unknown = "what it sees" if terms.one_step else "what it has seen and done so far"
        basis = f"mainly by {sources}" if len(choice.explanation.relevance) > 3 else f"by {sources or unknown}"
        phrase = _by_shares(conduct.shares, result, terms, basis, policy.nodes == 1) if conduct else f"choose {basis}"
    limited = result.roles.available or result.roles.allowed or result.codebook.stage_actions
    return phrase + (" where it is available" if limited and phrase.startswith("always") else "")


def origin_sentence(result: Result, choice: Choice) -> str:
    """The policy's form, and the method that gave it."""
    core, settings = core_of(choice.policy), result.settings
    if choice.method == "constant":
        form = "This is a constant rule, since nothing more personal did clearly better"
    else:
        if core.leaves:
            kind = "a decision tree"
        elif core.nodes:
            stochastic = "" if core.is_graph else "stochastic "
            kind = f"a {stochastic}controller of {counted(core.nodes, 'node')}"
        elif isinstance(core, ScoringPolicy) and core.recurrence:
            kind = "a small network that remembers the past"
        else:
            kind = "a model that scores each action" if core.reads_numbers else "a policy that weighs its whole history"
        method = _METHODS.get(choice.method, f"the learner {quoted(choice.method)}")
        near = ", staying near current practice" if choice.method == "model" and choice.setting else ""
        form = f"This is {kind}, learnt by {method}{near}"
    parts = [sentence(form)]
    if choice.pooled:
        parts.append("The group's own data did not beat the policy for all tasks, so it uses that one.")
    if settings.explore:
        parts.append(f"In {percent(settings.explore)} of decisions it acts at random instead, to keep learning.")
    if core is not choice.policy and settings.max_rate:
        parts.append("It skips a capped action at random where that is needed to keep to the cap.")
    return " ".join(parts)


def tree_loss_sentence(loss: Interval | None, result: Result, terms: Vocabulary) -> str:
    if loss is None:
        return ""
    if loss.estimate == 0 and not loss.margin:
        return f"On held-out {terms.unit}s, the tree did just as well as the full model."
    per = terms.per(result.evaluation.value.horizon) if result.evaluation else f"per {terms.unit}"
    return f"On held-out {terms.unit}s, the tree gives up {with_limits(loss)} {per} against the full model."


def largest_groups(result: Result, most: int) -> list[int]:
    return sorted(range(len(result.groups)), key=lambda group: -len(result.groups[group]))[:most]


def grouping_sentence(result: Result) -> str:
    """Empty for a single task."""
    tasks, groups, traits = len(result.trained.tasks), len(result.groups), result.trained.traits
    if tasks == 1:
        return ""
    many = counted(tasks, Vocabulary.of(result).task)
    if shares_one_rule(result):
        return f"The {many} fall into {groups:,} groups, which one policy tells apart by their own numbers."
    if groups > 1:
        return f"The {many} fall into {groups:,} groups, each with a policy."
    own = traits and any(traits.traits[place].kind != "feature" for place in result.trained.pool.policy.traits_read)
    return f"One policy serves all {many}{', and reads numbers of their own' if own else ''}."


def group_sentences(result: Result, most: int = 10, conducts: Mapping[int, Conduct] | None = None) -> list[str]:
    groups, conducts = result.groups, conducts or {}

    def phrase(group: int) -> str:
        return policy_phrase(result, result.trained.choices[group], conduct=conducts.get(group), group=group)

    if len(groups) == 1:
        return [f"{grouping_sentence(result).removesuffix('.') or 'The policy'}: {phrase(0)}."]
    lines = [grouping_sentence(result)]
    for group in largest_groups(result, most):
        lines.append(f"  Group {group} ({series([*map(quoted, groups[group])])}): {phrase(group)}.")
    return lines + [f"  summary.json lists {counted(len(groups) - most, 'smaller group')}."] * (len(groups) > most)


def _tree_phrase(rules: Sequence[Rule], terms: Vocabulary) -> str | None:
    if len(rules) > _RULES_IN_A_SENTENCE or any(len(rule.actions) != 1 for rule in rules):
        return None
    parts = []
    for action, alike in groupby(rules, key=lambda rule: rule.actions[0]):
        tests = [rule.test for rule in alike]
        parts.append(terms.quote(action) + (f" if {', or if '.join(tests)}" if all(tests) else ""))
    return f"{'always ' * (len(parts) == 1)}take {'; otherwise '.join(parts)}"


def _by_shares(shares: Floats, result: Result, terms: Vocabulary, basis: str, blind: bool) -> str:
    names = [*map(terms.quoted_action, result.codebook.actions)]
    taken = [action for action in np.argsort(-shares, kind="stable").tolist() if shares[action] >= _NOTICEABLE]
    if shares.max() == 1:
        unused = series([name for action, name in enumerate(names) if action != taken[0]], "or")
        return f"take {names[taken[0]]} in every case tried" + (f", and never {unused}" if unused else "")
    first, *rest = (f"{names[action]} in {percent(shares[action])}" for action in taken or [int(shares.argmax())])
    return f"take {series([f'{first} of cases', *rest])}, choosing {'at random' if blind else basis}"
