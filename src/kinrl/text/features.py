"""Features of the history, and a tree's tests of them."""

import numpy as np

from kinrl.features.history import MISSING, NEVER, NUMBER, HistoryFeature
from kinrl.logs.labels import counted
from kinrl.pipeline.results import Result
from kinrl.policies.traits import Trait
from kinrl.text.numbers import number, percent
from kinrl.text.vocabulary import Vocabulary

_NUDGE, _NUDGED_ZERO = 1e-9, 1e-6
_EFFECT = "the task's effect of "


def round_threshold(threshold: float) -> str:
    """A distilled tree's thresholds lie a hair above round numbers, so that rounding errors never decide a side."""
    lowered = threshold / (1 + _NUDGE * np.sign(threshold))
    if abs(float(f"{lowered:.8g}") - lowered) <= 1e-14 * abs(lowered):
        return number(lowered, 8)
    return "0" if 0 < threshold < _NUDGED_ZERO else number(threshold, 6)


class FeatureWords:
    def __init__(self, result: Result, terms: Vocabulary) -> None:
        self.codebook, self.traits, self.terms = result.codebook, result.trained.traits, terms
        self.last_action = len(result.codebook.columns)

    def name(self, feature: HistoryFeature) -> str:
        """Its own name, but with any action called as it is elsewhere."""
        if (place := self.trait_place(feature)) is not None and self.traits:
            return self.trait_name(self.traits.traits[place])
        action = feature.code if feature.input == self.last_action else feature.restart
        if action < 0 or not feature.name.endswith(label := self.codebook.actions[action]):
            return self.terms.quote(feature.name)
        return feature.name.removesuffix(label) + self.terms.quoted_action(label)

    def trait_name(self, trait: Trait) -> str:
        name = self.stored_name(trait)
        return name if trait.kind == "feature" else name.replace("the task's", f"the {self.terms.task}'s", 1)

    def stored_name(self, trait: Trait) -> str:
        """As in `summary.json`. The learners saw a cost with its sign turned, and the task's numbers keep that sign."""
        terms, cost = self.terms, self.terms.roles.minimize
        if trait.kind == "feature":
            return terms.quote(trait.name)
        if trait.kind == "mean" and trait.signal is None:
            return f"{'minus ' if cost else ''}the task's mean {terms.reward.removeprefix('the ')}"
        for label in self.codebook.actions if trait.kind == "effect" else ():
            if trait.name == _EFFECT + label or trait.name.startswith(f"{_EFFECT}{label}: slope on "):
                opening = "the task's saving from " if cost else _EFFECT
                return opening + terms.quoted_action(label) + trait.name.removeprefix(_EFFECT + label)
        return trait.name

    def source_name(self, name: str) -> str:
        """For one of `Choice.relevance`, which is a column, a trait or a few words."""
        if any(column.name == name for column in self.codebook.columns):
            return self.terms.quote(name)
        trait = next((each for each in self.traits.traits if each.name == name), None) if self.traits else None
        if trait:
            return self.trait_name(trait)
        return name if name in ("past actions", "the step") else self.terms.quote(name)

    def trait_place(self, feature: HistoryFeature) -> int | None:
        place = feature.input - self.last_action - 2
        return place if place >= 0 else None

    def tests(self, feature: HistoryFeature, threshold: float) -> tuple[str, str]:
        """What holds at or under the threshold, and what holds over it."""
        if (flag := self._flag(feature)) and 0 <= threshold < 1:
            subject, verb, label = flag
            return f"{subject} {verb} not {label}", f"{subject} {verb} {label}"
        if feature.input == self.last_action + 1 and not feature.numbers:
            count = int(threshold) + 1
            early = "the first decision" if count == 1 else f"one of the first {count} decisions"
            return f"it is {early}", f"it is not {early}"
        if feature.summary == "since" and feature.input == self.last_action and 1 <= threshold < 2:
            label = self.terms.quoted_action(self.codebook.actions[feature.code])
            return f"the last action, if any, was {label}", f"the last action was other than {label}"
        name, cut = self.name(feature), round_threshold(threshold)
        return f"{name} is at most {cut}", f"{name} is over {cut}"

    def is_flag(self, feature: HistoryFeature) -> bool:
        return self._flag(feature) is not None

    def definition(self, feature: HistoryFeature) -> str:
        """How to work it out. Empty where the name says all."""
        if feature.summary == "change":
            return "the latest value less the one before"
        if feature.summary == "since":
            return "1 at the start and just after that action, and one more at each later decision"
        if feature.summary != "mean":
            return ""
        kind = "moving average" if feature.code == NUMBER else "moving share, from 0 to 1,"
        restart = "" if feature.restart == NEVER else ", and which starts afresh after that action"
        return f"a {kind} in which the latest decision weighs {percent(feature.rate)}{restart}"

    def _flag(self, feature: HistoryFeature) -> tuple[str, str, str] | None:
        """For a feature that is 0 or 1: the subject, verb and label of what 1 means."""
        quote = self.terms.quote
        if feature.summary not in ("latest", "earlier") or feature.input == self.last_action + 1:
            return None
        if (place := self.trait_place(feature)) is not None:
            trait = self.traits.traits[place] if self.traits else None
            if not (self.traits and trait and trait.column):
                return None
            binary = trait.label is not None or np.isin(self.traits.values[:-1, place], (0, 1)).all()
            return (quote(trait.column), "is", quote(trait.label or "1")) if binary else None
        if feature.input == self.last_action:
            return "the last action", "was", self.terms.quoted_action(self.codebook.actions[feature.code])
        column = self.codebook.columns[feature.input]
        if feature.code == NUMBER:
            return None
        label = None if feature.code == MISSING else column.labels[feature.code - 1]
        subject = quote(column.name) + f" {counted(feature.lag, 'step')} ago" * bool(feature.lag)
        return subject, "was" if feature.lag else "is", "missing" if label is None else quote(label)
