"""What a policy's decisions do to a task's later episodes, as when each day is logged as one and the world runs on.
They may change what those earn, or how many there are.

No estimator looks past the end of an episode. The logger's dice do, as they do within one.
"""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from kinrl.arrays import Bools, Floats, Ints, numbered, sums_by
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.estimators.first_order import row_effects
from kinrl.evaluation.estimators.protocol import cached
from kinrl.evaluation.inference import Scores
from kinrl.evaluation.replay import PartReplay, Replay, overdosed
from kinrl.evaluation.succession import RECENT_STEPS
from kinrl.evaluation.weights import discounted
from kinrl.features.correlation import SIGNIFICANCE

_MOST_EPISODES = 200_000
_Outcome = Callable[[Ints], Floats]
"""Of some episodes."""


@dataclass(frozen=True)
class Spillover:
    """Of one episode's decisions."""

    cost: float = 0.0
    """What they clearly take from later episodes."""
    below: float = 0.0
    """How much more they may take, as `above` is how much they may add."""
    above: float = 0.0
    overdosed: float = 0.0
    """The share of them that build something up further than any record did."""

    def __add__(self, other: "Spillover") -> "Spillover":
        return Spillover(*(own + more for own, more in zip(astuple(self), astuple(other), strict=True)))


def clear_cost(replay: Replay) -> float:
    return (_spillover(replay.estimand, _first_order(replay, None, None)) + _departures(replay, None, None)).cost


def spillover(own: Replay, rival: Replay | None, chosen: Bools) -> Spillover:
    """Against the rival's decisions or the logger's, over the chosen units."""
    if not own.estimand.succession.spans:
        return Spillover()
    found = _spillover(own.estimand, [*_first_order(own, rival, chosen), _second_order(own, rival, chosen)])
    found += _departures(own, rival, chosen)
    if not own.estimand.succession.builds_up:
        return found
    joined = ((*own.estimand.succession.joined(each.episodes), each.chances) for each in own.parts)
    beyond = np.mean([overdosed(records, chances[rows]).mean() for records, rows, chances in joined])
    return replace(found, overdosed=float(beyond))


def _spillover(estimand: Estimand, terms: list[Floats]) -> Spillover:
    """By the clearest of some effects, the first of which is on the very next episode.

    A cost may count twice, since it can grow faster once every decision is the policy's. A benefit never raises a
    value, since a logger that learns passes one on too.
    """
    if not terms:
        return Spillover()
    effects, errors = _summed(terms)
    scores = effects / np.where(errors > 0, errors, np.inf)
    clear, likely = -ndtri(np.array([SIGNIFICANCE, estimand.succession.level]) / len(terms))
    above = float((effects + 2 * errors)[scores.argmax()]) if scores.max() > clear else 0.0
    worst, runs_on = scores.argmin() if scores.min() < -likely else 0, estimand.succession.runs_on
    if scores[worst] >= -likely and not runs_on:
        return Spillover(above=above)
    cost = max(-float(effects[worst]), 0)
    shown = cost if runs_on or scores[worst] < -clear else 0.0
    margin = errors[worst] * (2 if runs_on else 1)
    return Spillover(shown, max(cost + float(margin - effects[worst]), 0) - shown, above)


def _departures(own: Replay, rival: Replay | None, chosen: Bools | None) -> Spillover:
    """What is forgone with the episodes that tasks do not come back for. Where those are a cost nothing is counted,
    so that no policy gains by driving tasks away."""
    estimand, succession = own.estimand, own.estimand.succession
    if not succession.staying or (logged := float(estimand.returns.mean())) <= 0:
        return Spillover()
    outcomes = {f"staying {place}": each.take for place, each in enumerate(succession.staying)}
    effects, errors = _summed(_effects_on(outcomes, own, rival, chosen))
    clear, likely = -ndtri(np.array([[SIGNIFICANCE], [succession.level]]) / len(effects)) * errors
    if not (np.abs(effects) > likely).any():
        return Spillover()
    shown = effects.min(where=effects < -clear, initial=0)
    least = (effects - 2 * errors).min(where=effects < -likely, initial=0)
    most = (effects + 2 * errors).max(where=effects > clear, initial=0)
    worth = logged + max(discounted(estimand.log.episodes, own.rows.gains, estimand.discounts).mean(), 0)
    # Effects on a hazard multiply (Cox, 1972), so no more than every episode is lost.
    cost, worst = -worth * np.expm1([shown, least])
    return Spillover(float(cost), float(worst - cost), float(worth * most))


def _summed(terms: list[Floats]) -> Floats:
    """Each effect, and then each standard error."""
    return np.array([(each.sum(), np.hypot.reduce(each)) for each in terms]).T


def _first_order(own: Replay, rival: Replay | None, chosen: Bools | None) -> list[Floats]:
    """For each span, what the decisions add to the returns of so many later episodes, which the logger runs."""
    estimand, succession = own.estimand, own.estimand.succession
    outcomes = {
        f"{span} later episodes": partial(succession.later, estimand.return_totals, span=span)
        for span in succession.spans
    }
    return _effects_on(outcomes, own, rival, chosen)


def _effects_on(
    outcomes: Mapping[str, _Outcome], own: Replay, rival: Replay | None, chosen: Bools | None
) -> list[Floats]:
    units, sizes = (np.concatenate([getattr(each.part, name) for each in own.parts]) for name in ("sampled", "sizes"))
    kept = np.ones(len(units), bool) if chosen is None else chosen[units]
    totals = (_effects(own, *each) - (_effects(rival, *each) if rival else 0) for each in outcomes.items())
    return [_by_cluster(own.estimand, units, each * kept) / (sizes @ kept or 1) for each in totals]


def _effects(replay: Replay, name: str, outcome: _Outcome) -> Floats:
    def scores(each: PartReplay) -> Scores:
        part, estimand = each.part, each.part.estimand
        owners = estimand.owners[part.units]
        effects = row_effects(each, outcome(owners))
        scale = part.sizes.sum() / (1 / estimand.log.episodes.lengths[owners]).sum()
        return Scores(scale * sums_by(part.places, effects), part.sizes, np.ones(len(part.sizes)))

    found = (cached(each, f"effects on {name}", scores) for each in replay.parts)
    return np.concatenate([each.totals for each in found if each])


def _second_order(own: Replay, rival: Replay | None, chosen: Bools) -> Floats:
    """What they add to the gains of the policy's own next decisions, as when a channel goes stale with use."""
    estimand, succession = own.estimand, own.estimand.succession
    episodes, units = estimand.log.episodes, np.flatnonzero(chosen)
    units = units[:: len(units) // _MOST_EPISODES + 1]
    span = -(-RECENT_STEPS * len(episodes) // episodes.rows)

    def terms(replay: Replay) -> Floats:
        totals = succession.totals(discounted(episodes, replay.rows.gains, estimand.discounts))
        excess = estimand.units.per_episode(replay.rows.ratios)[units] - estimand.units.lengths[units]
        return excess * succession.later(totals, estimand.owners[units], span)

    shares = estimand.units.lengths[units] / episodes.lengths[estimand.owners[units]]
    return _by_cluster(estimand, units, terms(own) - (terms(rival) if rival else 0)) / shares.sum()


def _by_cluster(estimand: Estimand, units: Ints, terms: Floats) -> Floats:
    clusters = estimand.units.clusters
    return terms if clusters is None else sums_by(numbered(clusters[units]), terms)
