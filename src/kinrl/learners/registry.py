"""The learners that come with kinrl. To add one, write it and list it here."""

from kinrl.learners.fitted_q.learner import FittedQ
from kinrl.learners.hidden_state.learner import HiddenState
from kinrl.learners.paper import Paper
from kinrl.learners.protocol import BuiltInLearner
from kinrl.learners.simulated import Simulated

LEARNERS: list[BuiltInLearner] = [
    HiddenState(),
    FittedQ(),
    Simulated(),
    Paper(),
]
