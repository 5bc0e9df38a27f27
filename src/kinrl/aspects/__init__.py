"""Multi-aspect classification: look round an object only as long as needed (Li, Liao and Carin, section 6.2.3)."""

from kinrl.aspects.classifier import Classifier, Decisions, Performance, load
from kinrl.aspects.echoes import scattering
from kinrl.aspects.inspection import Inspection
from kinrl.aspects.kin import Shared, share
from kinrl.aspects.tables import read_views
from kinrl.aspects.views import Views

__all__ = [
    "Classifier",
    "Decisions",
    "Inspection",
    "Performance",
    "Shared",
    "Views",
    "load",
    "read_views",
    "scattering",
    "share",
]
