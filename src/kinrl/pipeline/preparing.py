"""From a log as read to the one that is learnt from and valued."""

from dataclasses import asdict, replace

import numpy as np

from kinrl.arrays import Floats, Ints, means_by, numbered
from kinrl.errors import InputError
from kinrl.evaluation.attrition import completed
from kinrl.evaluation.folds import Question
from kinrl.evaluation.value import Balance
from kinrl.learners.caps import Cap
from kinrl.logs.cells.durations import days_of
from kinrl.logs.episodes import DECAY, NO_NEWS, TIME, UNVALUED, Episodes, outcome_key
from kinrl.logs.horizons import without_horizon_endings
from kinrl.logs.log import Log
from kinrl.logs.recoding import elapsed_days
from kinrl.logs.roles import PLACE_IN_TASK
from kinrl.logs.shuffling import MOST_SHUFFLED_ROWS, canonical_order
from kinrl.logs.splits import has_single_records
from kinrl.models.propensities import estimate_behaviour
from kinrl.models.survival import restricted_times
from kinrl.pipeline.rationing import periods_of
from kinrl.settings import LearningSettings, Settings

_LONG_RECORD = 12
_SURE = 3.3
_UNEVEN = 0.25
_LARGE_MEAN, _NEXT_TO_NOTHING = 100, 1e-9
_GAPS_NOTE = (
    "Decisions come at uneven times, so the policy also sees the days since the last. Give an agent those as 'elapsed'."
)
_DRIFT_NOTE = (
    "An action's effect drifts over time, so the policy also sees how far into the record it is. "
    "--no-observe-time turns that off."
)


def default_discount(log: Log, discount_per: str | None = None) -> float:
    """An episode that ends by itself has a total, and discounting would favour whatever ends it early."""
    episodes = log.episodes
    ending = episodes.length_is_earned and 2 * episodes.ended.sum() >= len(episodes)
    at_end = len(episodes) < episodes.rows and np.count_nonzero(episodes.rewards) == np.count_nonzero(
        episodes.rewards[episodes.lasts]
    )
    return 1.0 if (ending or at_end or log.roles.stage) and not discount_per else 0.95


def in_canonical_order(log: Log) -> tuple[Log, Ints | None]:
    """Independent rows in an order that owes nothing to the file's, and where each was. Others stay as they are."""
    if log.episodes.rows > len(log.episodes) or log.episodes.rows > MOST_SHUFFLED_ROWS:
        return log, None
    shuffled = log.select(order := canonical_order(log.episodes))
    untimed = log.time_name == PLACE_IN_TASK
    return replace(shuffled, times=np.zeros(len(order))) if untimed else shuffled, order


def with_derived_columns(log: Log, settings: Settings) -> Log:
    gaps = elapsed_days(log)[log.episodes.steps > 0] if log.dates is not None else np.zeros(0)
    if len(gaps) and np.ptp(np.quantile(gaps, [0.1, 0.9])) > _UNEVEN * gaps.mean():
        log = replace(log.with_elapsed_observed(), notes=(*log.notes, _GAPS_NOTE))
    if settings.observe_reward:
        log = log.with_reward_observed()
    if settings.observe_time:
        log = log.with_time_observed()
    elif (
        settings.observe_time is None
        and has_single_records(log.episodes)
        and _effects_change_with_time(log.episodes, log.episodes.steps)
    ):
        log = replace(log.with_time_observed(), notes=(*log.notes, _DRIFT_NOTE))
    return log


def without_unearned_time(log: Log, settings: Settings) -> Log:
    """A fold's policy sees time only if that fold's own training rows call for it."""
    episodes, places = (
        log.episodes,
        [place for place, column in enumerate(log.codebook.columns) if column.source == "time"],
    )
    if (
        settings.observe_time
        or not places
        or _effects_change_with_time(episodes, episodes.numbers[places[0]].astype(int))
    ):
        return log
    observations = episodes.observations.copy()
    observations[:, places[0]] = NO_NEWS
    return replace(
        log,
        episodes=replace(
            episodes, observations=observations, numbers={**episodes.numbers, places[0]: np.zeros(episodes.rows)}
        ),
    )


def question_of(given: Log, settings: Settings, rng: np.random.Generator) -> Question:
    """The log with propensities, and with complete rewards of which more is better, net of costs."""
    log = replace(given, episodes=without_horizon_endings(given.episodes), origin=None)
    horizon = settings.horizon or int(log.episodes.lengths.max())
    question = Question(log, settings.discount, horizon, settings.lags, reward_model=settings.reward_model)
    if log.episodes.propensities is None:
        behaviour = estimate_behaviour(with_rewards(log, log.episodes.filled_rewards), rng, settings.logger_model)
        log = replace(log, episodes=replace(log.episodes, propensities=behaviour.propensities))
        question = replace(question, tried=behaviour.tried, balance=tuple(Balance(*each) for each in behaviour.balance))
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
    question = about(
        replace(question, log=log), seen, rewards, -1 if log.roles.minimize else 1, prices_of(log, settings), rng
    )
    return _discounted_by_time(question, settings.discount_per) if settings.discount_per else question


def about(
    question: Question, seen: Floats, rewards: Floats, sign: int, prices: Floats | None, rng: np.random.Generator
) -> Question:
    """The question of one outcome: `rewards`, which stand for those `seen`. Either is NaN where it is unknown."""
    episodes, whole = question.log.episodes, rewards is seen and not np.isnan(seen).any()
    rewards, attrition = completed(question.log, rewards, rng)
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
    earlier = np.delete(seen, episodes.lasts[episodes.ended]) if episodes.length_is_earned else seen
    # Where every episode has the same steps, the last may still earn what no other does.
    earlier = (
        seen[episodes.followed]
        if len(episodes) < episodes.rows < MOST_SHUFFLED_ROWS and not np.ptp(episodes.lengths)
        else earlier
    )
    earlier = earlier if np.isfinite(earlier).any() else seen
    low, high = float(np.fmin.reduce(earlier)), float(np.fmax.reduce(earlier))
    extremes = low, high, float(np.fmin.reduce(last, initial=low)), float(np.fmax.reduce(last, initial=high))
    return replace(
        question,
        log=with_rewards(question.log, rewards),
        level=level,
        extremes=extremes,
        attrition=attrition and (attrition if sign == 1 else -attrition),
    )


def as_logged(question: Question, settings: Settings) -> Log:
    """The question's log with its complete rewards in their own units, before costs."""
    log, prices = _undecayed(question.log), prices_of(question.log, settings)
    if not (log.roles.minimize or question.level or prices is not None):
        return log
    rewards = log.episodes.rewards + question.level + (0 if prices is None else prices[log.episodes.actions])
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


def with_rewards(log: Log, rewards: Floats) -> Log:
    return replace(log, episodes=replace(log.episodes, rewards=rewards))


def learning_settings(given: Log, question: Question, settings: Settings) -> LearningSettings:
    episodes = given.episodes
    most, totals = 0.99, episodes.per_episode(episodes.rewards)[episodes.ended]
    if default_discount(given) == 1:
        # A fiftieth off the last reward settles a tie for the shorter episode. Where every ending earns the same, as at
        # the goal of a maze, there are only ties, and a model's noise must not outweigh the hurry.
        tied = question.discount == 1 and len(totals) and not np.ptp(totals) and episodes.length_is_earned
        most = 0.95 if tied else max(most, 1 - 0.02 / float(np.quantile(episodes.lengths, 0.9)))
    return LearningSettings(**asdict(replace(settings, discount=question.discount)), most_discount=most)


def prices_of(log: Log, settings: Settings) -> Floats | None:
    prices = np.zeros(len(log.codebook.actions))
    for label, price in settings.cost.items():
        prices[log.codebook.named_actions(label)] += price
    return prices if settings.cost else None


def caps_of(log: Log, settings: Settings) -> tuple[Cap, ...]:
    """A capacity is learnt as the share that it comes to in a typical period."""
    rates = dict(settings.max_rate)
    for label, count in settings.capacity.items():
        rates[label] = min(rates.get(label, 1), count * len(np.unique(periods_of(log))) / log.episodes.rows)
    caps = tuple(Cap(tuple(log.codebook.named_actions(label)), rate) for label, rate in rates.items() if rate < 1)
    if len({action for cap in caps for action in cap.actions}) == len(log.codebook.actions):
        raise InputError("--max-rate and --capacity must leave at least one action without a cap.")
    if caps and (settings.method in ("mv", "vb") or settings.uses_gibbs):
        raise InputError(
            "--max-rate needs a model of the world. Use --method auto, model or tempered, without --sharing gibbs."
        )
    episodes = log.episodes
    for label, cap in (
        (label, Cap(tuple(log.codebook.named_actions(label)), rate)) for label, rate in settings.max_rate.items()
    ):
        forced = float((~np.delete(episodes.open_choices, cap.actions, axis=1).any(axis=1) & episodes.available).mean())
        if forced > cap.rate:
            raise InputError(
                f"Only {label!r} is open in {forced:.1%} of rows, which is over its --max-rate. Raise that."
            )
    return caps


def _discounted_by_time(question: Question, period: str) -> Question:
    """A row is discounted as one of mean length, and its reward is scaled by what that leaves out."""
    log, days = question.log, days_of(period, "--discount-per")
    episodes = log.episodes
    if log.dates is None or TIME not in episodes.record or not days or not question.discount:
        raise InputError(
            "--discount-per needs a time above 0, a discount above 0, and dates. Name their column with --step."
        )
    since = episodes.record[TIME] - episodes.per_row(episodes.record[TIME][episodes.firsts])
    rate = np.log(question.discount) / days
    gap = since[episodes.lasts].sum() / max(episodes.rows - len(episodes), 1)
    decay = np.exp((rate * (since - gap * episodes.steps)).clip(-30, 30))
    rewards = (episodes.rewards + question.level) * decay
    episodes = replace(episodes, rewards=rewards, record={**episodes.record, DECAY: decay})
    return replace(
        question, log=replace(log, episodes=episodes), discount=float(np.exp(rate * gap)), level=0.0, extremes=None
    )


def _effects_change_with_time(episodes: Episodes, steps: Ints) -> bool:
    """Whether records are long, and some action's edge clearly drifts with the step."""
    if np.median(steps) < _LONG_RECORD / 2 - 1:
        return False
    free = episodes.available
    rewards, actions, steps = episodes.filled_rewards[free], episodes.actions[free], steps[free]
    if not free.any():
        return False
    tasks, stretch = numbered(episodes.per_row(episodes.tasks)[free]), steps * 8 // (steps.max() + 1)
    for labels in (tasks, actions, stretch):
        rewards = rewards - means_by(labels, rewards)[labels]
    for action in np.unique(actions):
        taken = (actions == action).astype(float)
        terms = rewards * (taken - means_by(stretch, taken)[stretch]) * (steps - steps.mean())
        if abs(terms.sum()) > _SURE * np.sqrt(terms @ terms) + 1e-9 * np.abs(episodes.filled_rewards).max():
            return True
    return False
