"""One file for each kind of `Estimator`. To add one, write it and list it here."""

from kinrl.evaluation.estimators.first_order import FirstOrder
from kinrl.evaluation.estimators.fitted_q import FittedQEvaluation
from kinrl.evaluation.estimators.importance import DoublyRobust, Importance, SelfNormalized
from kinrl.evaluation.estimators.marginalized import Marginalized
from kinrl.evaluation.estimators.model import ModelBased
from kinrl.evaluation.estimators.protocol import Estimator
from kinrl.evaluation.estimators.simulated import Simulated

ESTIMATORS: list[Estimator] = [
    Importance(),
    SelfNormalized(),
    DoublyRobust(),
    FittedQEvaluation(),
    Marginalized(),
    ModelBased(),
    FirstOrder(),
    Simulated(),
]
