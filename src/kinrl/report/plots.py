"""The public plots: each finds its part of a fit, or says why there is none."""

from collections.abc import Callable
from typing import Any, Protocol

from matplotlib.figure import Figure

from kinrl.effects.results import Effect, Effects
from kinrl.errors import InputError
from kinrl.logs.labels import listing, quoted
from kinrl.logs.log import Log
from kinrl.pipeline.results import Evaluation, Result
from kinrl.report import charts, diagram
from kinrl.report.portraits import Portrait
from kinrl.report.samples import Samples
from kinrl.text.effects import clock_name, commonest
from kinrl.text.tasks import normal_interval
from kinrl.text.vocabulary import Vocabulary, sentence


class Fit(Protocol):
    """What the plots need of `kinrl.Fitted`."""

    _result: Result
    _read_log: Callable[[], Log]

    def _group(self, task: Any) -> int: ...


def plot_value(fitted: Fit) -> Figure:
    """The policy beside current practice, on one scale, with 95% intervals."""
    return charts.values(_evaluation(fitted).value, Vocabulary.of(fitted._result))


def plot_effects(fitted: Fit) -> Figure:
    """The effect of each of the 25 commonest actions against no treatment."""
    return charts.effects(_effects(fitted))


def plot_trend(fitted: Fit, *, action: Any = None) -> Figure:
    """An action's effect over time in the study. The default is the commonest treatment."""
    label, effect = _effect(fitted, action)
    return charts.breakdown(effect.time, clock_name(fitted._read_log()), label)


def plot_moderator(fitted: Fit, moderator: str, *, action: Any = None) -> Figure:
    """An action's effect by a column that was read as a moderator."""
    label, effect = _effect(fitted, action)
    if moderator not in effect.moderators:
        raise InputError(
            f"The fit has no moderator {quoted(moderator)}; it has {listing(effect.moderators) or 'none'}. "
            "Name the column with --moderator, and fit again."
        )
    return charts.breakdown(effect.moderators[moderator], moderator, label)


def plot_group_effects(fitted: Fit, *, action: Any = None) -> Figure:
    """An action's effect in each group, on rows that did not help to find the groups."""
    label, effect = _effect(fitted, action)
    if not effect.groups:
        raise InputError("No groups were found on held-out rows, so there is only the effect of plot_effects.")
    return charts.group_effects(effect.groups, label)


def plot_carry_over(fitted: Fit, *, action: Any = None) -> Figure:
    """An action's effect on the reward of each later step."""
    label, effect = _effect(fitted, action)
    if not effect.lags:
        raise InputError("Carry-over needs episodes of several steps, and a fit with --lags K.")
    return charts.carry_over(effect.lags, label)


def plot_groups(fitted: Fit) -> Figure:
    """A Hinton diagram of the probability that two tasks share a group, for up to 40 tasks."""
    return charts.hinton(fitted._result)


def plot_controller(fitted: Fit, task: Any = None) -> Figure:
    """A task's policy as a graph, or as rules where a graph would not read. With no task, the one for all tasks."""
    result = fitted._result
    portrait = Portrait(result, Samples(result, fitted._read_log()), fitted._group(task), Vocabulary.of(result))
    if rules := portrait.rules:
        return diagram.graph(rules) or diagram.listing(diagram.lines_of(rules))
    if not portrait.tree:
        return diagram.listing([sentence(portrait.phrase)])
    note = ["This tree only approximates the policy."] * portrait.tree_approximates
    return diagram.listing([*note, *(rule.text for rule in portrait.tree)])


def plot_learning(fitted: Fit, task: Any = None) -> Figure:
    """How a task's policy was chosen: the candidates' ranks, and any model's size and progress of EM."""
    result = fitted._result
    choice, selection = result.trained.choice(fitted._group(task)), result.selection
    ranked = charts.ranked(choice, result.codebook.actions)
    if selection and not ranked:
        *_, worst = contenders = sorted(selection.contenders, key=lambda each: -each.gain)
        if choice.planning is None:
            gains = [normal_interval(each.gain, each.error) for each in contenders]
            return charts.differences([each.name for each in contenders], gains, "Held-out gain over current practice")
        ranked = [(each.name, each.gain - worst.gain, each.name == selection.winner) for each in contenders]
    if figure := charts.learning(choice, ranked):
        return figure
    raise InputError("This policy was found in one step, so it has no learning curves.")


def _evaluation(fitted: Fit) -> Evaluation:
    if fitted._result.evaluation is None:
        raise InputError("This fit has no values or effects. Fit again without --folds 0.")
    return fitted._result.evaluation


def _effects(fitted: Fit) -> Effects:
    if (effects := _evaluation(fitted).effects) is None:
        raise InputError("The logger never chose between two actions by chance, so there are no effects.")
    return effects


def _effect(fitted: Fit, action: Any) -> tuple[str, Effect]:
    effects, codebook = _effects(fitted), fitted._result.codebook
    label = commonest(effects, 1)[0] if action is None else codebook.actions[codebook.action_code(action)]
    if label not in effects.actions:
        raise InputError(f"Effects are against {quoted(effects.reference)}. Choose from {listing(effects.actions)}.")
    return label, effects.actions[label]
