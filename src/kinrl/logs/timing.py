"""How the clock bears on a log's rewards."""

from dataclasses import dataclass

from kinrl.arrays import Floats


@dataclass(frozen=True, eq=False)
class Timing:
    closing: Floats | None = None
    """`[steps]`: the chance that an episode stops after each, if one that stops has a settlement in its last reward."""
    drifting: bool = False
    """An action's effect turns on the step, or on how often it has been taken."""
    wearing: bool = False
    """An action earns less each time that it is taken again."""

    @property
    def settles(self) -> bool:
        return self.closing is not None

    @property
    def counts_actions(self) -> bool:
        """Whether a policy must know how often it has taken each action."""
        return self.drifting or self.wearing

    @property
    def counts_steps(self) -> bool:
        """Whether a policy must know the step."""
        return self.settles or self.counts_actions

    @property
    def outruns_states(self) -> bool:
        """Whether there is more to count than a hidden-state model can. It follows a drift well enough."""
        return self.settles or self.wearing
