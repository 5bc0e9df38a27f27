"""What kind of log this is. It is settled once, so that every fold offers the same candidates."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse import csr_array

from kinrl.features.catalogue import history_of
from kinrl.logs.codebook import Codebook
from kinrl.logs.episodes import Episodes
from kinrl.logs.log import Log
from kinrl.logs.timing import Timing
from kinrl.models.behaviour import is_blind, seldom_strays
from kinrl.models.dead_time import actions_show_late, states_miss_late_effects
from kinrl.models.dependence import (
    actions_change_signals,
    informative_columns,
    longest_delay,
    past_sways_effects,
    with_tail,
)
from kinrl.models.logger_habits import local_actions, logger_follows_luck, logger_sees_more
from kinrl.models.markov import is_deterministic
from kinrl.models.safeguards import safeguards_of
from kinrl.models.smooth import MANY_ACTIONS
from kinrl.sharing.evidence import Transitions
from kinrl.sharing.views import steers
from kinrl.simulator.columns import amounts_in, spells_many_numbers

_SAMPLE_ROWS = 100_000
FEW_ACTIONS, _ROWS_AN_ACTION = 8, 200
STAGES = 3
"""With at most this many steps, each has a regression of its own, as in Q-learning for treatment regimes."""
LEAST_SIMULATED_ROWS = 400
_LEAST_DELAYED_ROWS = 3000
"""From fewer, a simulator misses a delayed reward that regressions and the first order find."""


@dataclass(frozen=True)
class LogShape:
    steps: int
    """Of the longest episode."""
    tasks: int
    columns: int
    labels: int
    """How many label columns tell something, as `numbers` is of numeric ones."""
    numbers: int
    amounts: bool
    """Some column of labels looks like whole amounts, by its many values or by how it moves."""
    steered: bool | None
    """Whether actions change what is seen next, or end episodes. None where there are too few rows to tell."""
    late: bool
    """First steps all earn the same, as in a trial whose outcome comes at its end."""
    delay: int
    """How many steps later an action still clearly moves the reward, beyond what that row shows; or an ending, where
    nothing else is steered."""
    blind: bool
    """Each action always had the same probability."""
    context: bool
    """The log has task features or closed actions."""
    confounded: bool
    """It has controls or moderators, which the policy does not see and which may have swayed the logger."""
    crowded: bool
    """There are many actions, and too few rows of each to learn where it leads."""

    regulated: tuple[int, ...] = ()
    """The places of the columns of labels that are amounts, whose drift the logger corrects."""
    dead_time: bool = False
    """Actions change what is seen some steps later. A hidden state would have to hold all those on their way."""
    terse: bool = False
    """There are many actions and fewer labels, so past actions tell more of the state than observations do."""
    scored: bool = False
    """It has weights, guards, limits, levers or amounts, which only learners that score actions can heed."""
    timing: Timing = field(default_factory=Timing)
    follows_luck: bool = False
    """Each episode has its own effects, and the logger stays with those that are good. A model with little memory
    then credits any policy that stays with the luck that kept the logger there."""
    informative: tuple[int, ...] = ()
    """The places of the columns that tell something."""
    steered_labels: tuple[int, ...] = ()
    """The places of the columns of labels, if actions steer any of them."""
    local_actions: tuple[int, ...] = ()
    """Those that the logger favours in some tasks, beyond what is seen there."""
    simulated: bool = False
    """There are rows enough for a simulator, and lasting effects, no way to rule them out, or a past that hand-made
    features may miss."""
    simulator_judges: bool = False
    """And the logger heeded nothing that a simulator is not told, so its estimates are not confounded."""
    refuted: bool = False
    """Held-out rows have shown that a model of the labels misses a late effect."""

    @property
    def outruns_states(self) -> bool:
        """Whether something that matters is beyond a hidden-state model of the labels."""
        return bool(self.numbers or self.amounts or self.dead_time or self.scored or self.timing.outruns_states)

    @property
    def wears_unseen(self) -> bool:
        """Actions wear out, and no judge can follow that: only a simulator counts each action."""
        return self.timing.wearing and not self.simulator_judges

    @property
    def looks_ahead(self) -> bool:
        """Whether a policy that seeks only the next reward is known to miss something."""
        return bool(self.steered or self.late or self.delay or self.timing.outruns_states)

    @property
    def drifts(self) -> bool:
        """Whether actions steer what is seen for so many steps that a policy's mistakes can add up."""
        return bool(self.steered) and self.steps > STAGES

    @property
    def corrected(self) -> tuple[int, ...]:
        """The places of the columns whose drift the logger may be correcting."""
        return self.informative if self.drifts and not self.blind else ()

    @property
    def reach(self) -> int:
        """A delay that the models would miss, or 0."""
        return with_tail(self.delay) if self.delay > 1 and not (self.steered and self.simulator_judges) else 0

    @classmethod
    def of(cls, log: Log) -> "LogShape":
        episodes, codebook = (
            log.episodes.chopped(_SAMPLE_ROWS).sample(_SAMPLE_ROWS, np.random.default_rng(0)),
            log.codebook,
        )
        told = informative_columns(episodes, codebook.places.values())
        labels, blind = [place for place in told if place not in episodes.numbers], is_blind(episodes)
        steered = moves_labels = actions_affect_transitions(episodes, labels)
        if not steered and len(labels) < len(told):
            steered = actions_change_signals(episodes, codebook)
        dead_time = steered is False and actions_show_late(episodes, codebook)
        shape = cls(
            steps=log.episodes.longest,
            tasks=len(np.unique(log.episodes.tasks)),
            columns=sum(bool(np.ptp(episodes.observations[:, place])) for place in codebook.places.values()),
            labels=len(labels),
            numbers=len(told) - len(labels),
            amounts=any(spells_many_numbers(codebook.columns[place]) for place in labels),
            steered=dead_time or steered,
            dead_time=dead_time,
            late=bool(episodes.longest > 1 and not np.ptp(episodes.rewards[episodes.firsts])),
            delay=longest_delay(episodes, codebook),
            blind=blind,
            context=bool(log.task_features or episodes.allowed is not None),
            confounded=not blind and bool(log.controls or log.moderators),
            crowded=episodes.action_count > max(MANY_ACTIONS, log.episodes.rows / _ROWS_AN_ACTION),
            terse=episodes.action_count > max(FEW_ACTIONS, sum(episodes.code_counts)),
            scored=bool(log.roles.guard or codebook.limits or codebook.is_factored or "weight" in episodes.record),
            timing=episodes.timing,
            local_actions=() if blind else local_actions(episodes, told),
            steered_labels=tuple(labels) if moves_labels else (),
            informative=(*told, *(place for place, each in enumerate(codebook.columns) if each.source != "table")),
        )
        # Where the log settles every move, counts are exact and a plan keeps to what was logged.
        if not shape.numbers and is_deterministic(replace(episodes, observations=episodes.observations[:, labels])):
            shape = replace(shape, amounts=False)
        else:
            shape = shape._with_stepping_amounts(episodes, codebook, labels)
        if steered is not False and not shape.outruns_states and states_miss_late_effects(episodes, codebook, labels):
            shape = replace(shape, steered=True, dead_time=True)
        if episodes.length_is_earned and not shape.steered:
            endings = replace(episodes, rewards=episodes.endings * 1.0)
            shape = replace(shape, delay=max(shape.delay, longest_delay(endings, codebook)))
        # Where actions steer numbers, what looks like an episode's own effects is the state that they led to.
        if not blind and shape.steps > STAGES and not (shape.numbers and shape.steered):
            shape = replace(shape, follows_luck=logger_follows_luck(episodes, told))
        # A hidden-state model is the better simulator of labels that actions steer.
        possible = shape.steps > STAGES and log.episodes.rows >= LEAST_SIMULATED_ROWS and episodes.action_count > 1
        possible &= shape.outruns_states or not shape.steered
        possible &= not shape.follows_luck
        lasting = (shape if log.episodes.rows >= _LEAST_DELAYED_ROWS else replace(shape, delay=0)).looks_ahead
        wanted = possible and (
            lasting or seldom_strays(episodes, episodes.rows) or past_sways_effects(episodes, codebook)
        )
        trusted = wanted and (blind or not logger_sees_more(log, simulated=True))
        return replace(shape, simulated=wanted, simulator_judges=trusted)

    def _with_stepping_amounts(self, episodes: Episodes, codebook: Codebook, labels: list[int]) -> "LogShape":
        """Whole numbers that move by small steps may be a grid's cells, which a hidden-state model learns best. They
        are amounts if the logger corrects them at an extreme, or if one column of several values is all that it saw."""
        places = [place for place in labels if place in self.corrected]
        if not places or not (stepping := [at for at in amounts_in(episodes, codebook, places) if at in places]):
            return self
        history = history_of(episodes, codebook, columns=stepping, memory=False)
        regulated = {history.features[each.feature].input for each in safeguards_of(episodes, history, stepping)}
        alone = self.labels == 1 and stepping[0] in amounts_in(episodes, codebook)
        return replace(self, amounts=self.amounts or bool(regulated) or alone, regulated=tuple(sorted(regulated)))


def actions_affect_transitions(episodes: Episodes, columns: list[int] | range) -> bool | None:
    """Whether actions change what some column shows next, or end episodes; None if there are too few rows to tell."""
    if episodes.longest == 1:
        return False
    pooled = replace(episodes, tasks=np.zeros(len(episodes), np.int32))
    # Endings are counted with the first column.
    columns = sorted({*columns, *([0] if episodes.ended.any() and episodes.code_counts else [])})
    answers = {
        steers(Transitions.of(pooled, 1, column), csr_array(np.ones((1, 1))), episodes.action_count)
        for column in columns
    }
    return True if True in answers else None if None in answers else False
