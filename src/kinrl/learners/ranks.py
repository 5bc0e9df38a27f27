"""Which candidate wins where held-out episodes cannot tell them apart: the lowest."""

# The logger's own choices come early, which is the prior that it knows something. Where actions steer, a
# simulator's policy comes before them, since it is trained to stay near the log and has each task's own numbers.
STEERING, ANCHORED, ANCHORED_PLAN, LEANING_PLAN, LOGGER, CLONED_CONTROLLER = range(6)
PERSONAL, CONSTANT, DECONFOUNDED, CONTROLLER, MYOPIC, SIMULATED, FITTED_Q, OTHER = range(6, 14)

KEPT_GAIN = 0.98
"""A tree keeps the value if it keeps this share of the gain over the logger, or noise could explain the rest."""
