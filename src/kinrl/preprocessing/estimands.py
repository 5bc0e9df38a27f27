"""From a log as read to the one that is learnt from and valued."""

from dataclasses import replace

import numpy as np

from kinrl.arrays import Floats, Ints
from kinrl.errors import InputError
from kinrl.evaluation.attrition import completed
from kinrl.evaluation.estimand import Estimand
from kinrl.evaluation.value import Balance
from kinrl.features.catalogue import is_staged
from kinrl.learners.shape import FEW_ACTIONS, STAGES
from kinrl.logs.canonical_order import MOST_SHUFFLED_ROWS, canonical_order, is_shuffled
from kinrl.logs.cells.durations import days_of
from kinrl.logs.episodes import DECAY, TIME, UNVALUED, outcome_key
from kinrl.logs.horizons import without_horizon_endings
from kinrl.logs.log import Log, with_rewards
from kinrl.logs.roles import PLACE_IN_TASK
from kinrl.models.dead_time import actions_show_late
from kinrl.models.deadlines import with_deadline
from kinrl.models.dependence import actions_bring_stops, actions_change_signals
from kinrl.models.propensities import estimate_behaviour
from kinrl.models.survival import restricted_times
from kinrl.models.wear import Wear
from kinrl.preprocessing.derived_columns import effects_change_with_time
from kinrl.preprocessing.options import prices_of
from kinrl.settings import Settings

_LARGE_MEAN, _NEXT_TO_NOTHING, _TESTED_ROWS = 100, 1e-9, 100_000


def in_canonical_order(log: Log) -> tuple[Log, Ints | None]:
    """Independent rows in an order that owes nothing to the file's, and where each was. Others stay as they are."""
    if not is_shuffled(log.episodes):
        return log, None
    shuffled = log.select(order := canonical_order(log.episodes))
    untimed = log.time_name == PLACE_IN_TASK
    return replace(shuffled, times=np.zeros(len(order))) if untimed else shuffled, order


def estimand_of(given: Log, settings: Settings, rng: np.random.Generator) -> Estimand:
    """The log with propensities, and with complete rewards of which more is better, net of costs."""
    log = replace(given, episodes=without_horizon_endings(given.episodes), origin=None)
    horizon = settings.horizon or log.episodes.longest
    estimand = Estimand(log, settings.discount, horizon, settings.lags, reward_model=settings.reward_model)
    if log.episodes.propensities is None:
        behaviour = estimate_behaviour(with_rewards(log, log.episodes.filled_rewards), rng, settings.logger_model)
        log = replace(log, episodes=replace(log.episodes, propensities=behaviour.propensities))
        estimand = replace(estimand, tried=behaviour.tried, balance=tuple(Balance(*each) for each in behaviour.balance))
    outcomes = {
        key: completed(log, values, rng)[0]
        for key, values in log.episodes.record.items()
        if key.startswith(outcome_key(""))
    }
    if UNVALUED in (record := log.episodes.record):
        outcomes["weight"] = record.get("weight", 1) * np.where(record[UNVALUED], _NEXT_TO_NOTHING, 1)
    log = replace(log, episodes=replace(log.episodes, record={**record, **outcomes}))
    seen = rewards = log.episodes.rewards
    if "censored" in log.episodes.record:
        assert log.roles.up_to is not None
        seen, rewards = np.minimum(seen, log.roles.up_to), restricted_times(log, log.roles.up_to, rng)
    sign = -1 if log.roles.minimize else 1
    # Where steps cost, a policy must not be paid for driving anyone out of the log.
    if actions_bring_stops(log.episodes, log.codebook) and sign * np.nanmean(rewards) > 0:
        ended = without_horizon_endings(replace(log.episodes, ended=np.ones(len(log.episodes), bool)))
        log, estimand = replace(log, episodes=ended), replace(estimand, dropouts=True)
    estimand = about(replace(estimand, log=log), seen, rewards, sign, prices_of(log, settings), rng)
    estimand = replace(estimand, log=_with_timing(estimand.log, settings))
    return _discounted_by_time(estimand, settings.discount_per) if settings.discount_per else estimand


def about(
    estimand: Estimand, seen: Floats, rewards: Floats, sign: int, prices: Floats | None, rng: np.random.Generator
) -> Estimand:
    """The estimand of one outcome: `rewards`, which stand for those `seen`. Either is NaN where it is unknown."""
    episodes, whole = estimand.log.episodes, rewards is seen and not np.isnan(seen).any()
    rewards, attrition = completed(estimand.log, rewards, rng)
    centre, spread = np.nanmean(seen[:: len(seen) // 10**6 + 1]), np.fmax.reduce(seen) - np.fmin.reduce(seen)
    level = float(sign * centre) if abs(centre) > _LARGE_MEAN * spread > 0 and not episodes.length_is_earned else 0.0

    def net(values: Floats) -> Floats:
        if sign == 1 and not level and prices is None:
            return values
        return episodes.mapped(
            lambda part, rows: sign * values[rows] - level - (0 if prices is None else prices[part.actions])
        )

    rewards = net(rewards)
    seen = rewards if whole else net(seen)
    last = seen[episodes.lasts]
    # An ending, or the last of a fixed number of steps, may earn what no other row does.
    fixed = len(episodes) < episodes.rows < MOST_SHUFFLED_ROWS and not np.ptp(episodes.lengths)
    earlier = np.delete(seen, episodes.lasts) if episodes.length_is_earned or fixed else seen
    earlier = earlier if np.isfinite(earlier).any() else seen
    low, high = float(np.fmin.reduce(earlier)), float(np.fmax.reduce(earlier))
    extremes = low, high, float(np.fmin.reduce(last, initial=low)), float(np.fmax.reduce(last, initial=high))
    return replace(
        estimand,
        log=replace(estimand.log, episodes=with_deadline(replace(episodes, rewards=rewards))),
        level=level,
        extremes=extremes,
        attrition=attrition and (attrition if sign == 1 else -attrition),
    )


def _with_timing(log: Log, settings: Settings) -> Log:
    """Where actions steer what is seen, the step may only stand for where the logger had got to by then, and a count
    for the state that it led to. But no model of a state can follow many actions' counts."""
    steps = log.episodes.longest
    if steps <= STAGES:
        return log
    episodes = log.episodes.chopped(_TESTED_ROWS).sample(_TESTED_ROWS, np.random.default_rng(0))
    wear, drifting = Wear.of(episodes, log.codebook), settings.observe_time is not False and not is_staged(steps)
    drifting = drifting and (effects_change_with_time(episodes, episodes.steps) or wear.is_slow)
    wearing = wear.is_shared
    if (drifting or wearing) and any(
        test(episodes, log.codebook) for test in (actions_change_signals, actions_show_late)
    ):
        drifting, wearing = False, wearing and episodes.action_count > FEW_ACTIONS
    timing = replace(log.episodes.timing, drifting=drifting, wearing=wearing)
    return replace(log, episodes=replace(log.episodes, timing=timing))


def as_logged(estimand: Estimand, settings: Settings) -> Log:
    """The estimand's log with its complete rewards in their own units, before costs."""
    log, prices = _undecayed(estimand.log), prices_of(estimand.log, settings)
    if not (log.roles.minimize or estimand.level or prices is not None):
        return log
    rewards = log.episodes.rewards + estimand.level + (0 if prices is None else prices[log.episodes.actions])
    return with_rewards(log, -rewards if log.roles.minimize else rewards)


def for_learners(log: Log) -> Log:
    """They discount by time themselves, and learn also from rows that can value nothing."""
    log, record = _undecayed(log), dict(log.episodes.record)
    if UNVALUED in record:
        record["weight"] = record["weight"] / np.where(record.pop(UNVALUED), _NEXT_TO_NOTHING, 1)
        if not log.roles.weight:
            del record["weight"]
    return replace(log, episodes=replace(log.episodes, record=record)) if UNVALUED in log.episodes.record else log


def _undecayed(log: Log) -> Log:
    decay = log.episodes.record.get(DECAY)
    return log if decay is None else with_rewards(log, log.episodes.rewards / decay)


def _discounted_by_time(estimand: Estimand, period: str) -> Estimand:
    """A row is discounted as one of mean length, and its reward is scaled by what that leaves out."""
    log, days = estimand.log, days_of(period, "--discount-per")
    episodes = log.episodes
    if log.dates is None or TIME not in episodes.record or not days or not estimand.discount:
        raise InputError(
            "--discount-per needs a time above 0, a discount above 0, and dates. Name their column with --step."
        )
    since = episodes.record[TIME] - episodes.per_row(episodes.record[TIME][episodes.firsts])
    rate = np.log(estimand.discount) / days
    gap = since[episodes.lasts].sum() / max(episodes.rows - len(episodes), 1)
    decay = np.exp((rate * (since - gap * episodes.steps)).clip(-30, 30))
    rewards = (episodes.rewards + estimand.level) * decay
    episodes = replace(episodes, rewards=rewards, record={**episodes.record, DECAY: decay})
    return replace(
        estimand, log=replace(log, episodes=episodes), discount=float(np.exp(rate * gap)), level=0.0, extremes=None
    )
