"""One group's episodes, and the kind and size of model that they call for."""

from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Ints
from kinrl.caching import lazy
from kinrl.kernels.pool import parallel_map
from kinrl.learners.hidden_state.candidates import Candidates, Recipe
from kinrl.learners.hidden_state.memory_test import memory_helps
from kinrl.learners.shape import actions_affect_transitions
from kinrl.logs.episodes import Episodes
from kinrl.models import behaviour
from kinrl.models.chain import EmissionLayout, ModelData
from kinrl.models.sizing import LARGE_SIZE, SIZING_ROWS, choose_size, fit_several, is_tabular, rows_for
from kinrl.settings import Settings

MAX_GROUP_ROWS = 150_000
"""A group with more learns from a sample; a model of up to 96 states gains little from the rest."""
_SKILLED = 0.55
"""In standard errors: a logger whose favourite actions lead by this is more likely good than not."""
_FEWEST_STEERED_STATES, _FEW_ROWS = 12, 5000


@dataclass(frozen=True, eq=False)
class FitContext:
    """What all the groups of one fit have in common."""

    settings: Settings
    layout: EmissionLayout
    skilled: bool
    steered: bool
    """Actions steer the tasks taken together, which a small group's rows may not show."""

    @classmethod
    def of(cls, episodes: Episodes, settings: Settings, *, steered: bool) -> "FitContext":
        informed = settings.imitate and not behaviour.is_blind(episodes)
        skilled = informed and behaviour.skill(episodes, settings.planning_discount) > _SKILLED
        return cls(settings, EmissionLayout.of(episodes, with_logger=informed), skilled, steered)


class Group:
    def __init__(
        self,
        episodes: Episodes,
        sides: Ints,
        shared: FitContext,
        rng: np.random.Generator,
        most_states: int | None = None,
    ) -> None:
        """`sides` puts each episode in one of two halves."""
        self.shared, self.rng, self.seed = shared, rng, int(rng.integers(2**32))
        # With a single episode, there is nothing to hold out.
        parts = [episodes.select(np.flatnonzero(sides == side)) if len(set(sides)) > 1 else episodes for side in (0, 1)]
        known, unseen = (ModelData(part.sample(SIZING_ROWS, rng), shared.layout) for part in parts)
        self.sizing = choose_size(known, unseen, rng, most_states)
        self.steered = shared.steered or actions_affect_transitions(episodes, range(len(episodes.code_counts)))
        self._counts_suffice = shared.settings.method == "auto" and is_tabular(known, unseen, self.sizing)
        sampled = known.episodes.rows < parts[0].rows and not (most_states or self._counts_suffice)
        if sampled and self.sizing.best >= LARGE_SIZE:
            known, unseen = (ModelData(part, shared.layout) for part in parts)
            self.sizing = choose_size(known, unseen, rng, least=LARGE_SIZE)
        # Counts and rules gain from every row.
        rows = episodes.rows if self._counts_suffice or not self.steered else rows_for(self.sizing.states)
        self.episodes = episodes.sample(rows, rng)
        self._parts = [part.sample(rows // 2, rng) if rows < episodes.rows else part for part in parts]
        if self.steered and episodes.rows < _FEW_ROWS:
            # On little data, likelihood favours too few states to show where actions lead.
            self.sizing = replace(self.sizing, states=max(self.sizing.states, _FEWEST_STEERED_STATES))

    def candidates(self, episodes: Episodes, models: int, rng: np.random.Generator) -> Candidates:
        settings, data = self.shared.settings, ModelData(episodes, self.shared.layout)
        nodes = settings.nodes or int(np.clip(episodes.action_count + 1, 6, 12))
        tables = fit_several(data, self.sizing.states, models, rng)
        return Candidates(data, tables, settings.planning_discount, nodes, rng)

    @lazy
    def halves(self) -> list[Candidates]:
        jobs = zip(self._parts, np.random.default_rng(self.seed).spawn(2), strict=True)
        return parallel_map(lambda job: self.candidates(job[0], 2, job[1]), jobs)

    @lazy
    def plan(self) -> Recipe:
        """The candidate that makes most of what the world shows, without regard to the logger.

        That is a rule where actions steer nothing that is seen, and hidden states foretell no more than it does.
        """
        if self.shared.settings.method == "auto" and self.steered is False:
            halves = [(half.episodes, half.models[0]) for half in self.halves]
            if not memory_helps(halves, np.random.default_rng(self.seed)):
                return Recipe("rule")
        return Recipe("table" if self._counts_suffice else "model")

    @property
    def tabular(self) -> bool:
        """Whether counts by observation, rather than a hidden-state model, should plan and judge."""
        return self.plan.method != "model"
