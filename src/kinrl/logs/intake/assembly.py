"""From the columns that play each role to a `Log`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kinrl.arrays import Ints
from kinrl.errors import InputError
from kinrl.logs.cells.fields import NO_LABEL, Field
from kinrl.logs.checks.cautions import log_warnings
from kinrl.logs.checks.clustering import unnamed_cluster, with_clusters
from kinrl.logs.checks.screening import leak_notes, refuse_outcomes
from kinrl.logs.checks.shapes import refuse_misreadings, table_warnings, unused_columns
from kinrl.logs.checks.states import state_columns
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.columns.allowed import allowed_actions
from kinrl.logs.columns.cast import Cast
from kinrl.logs.columns.decisions import DecisionRows, read_decisions
from kinrl.logs.columns.follow_up import time_limit
from kinrl.logs.columns.layout import Arrangement, Layout, arrange
from kinrl.logs.columns.levers import read_limits
from kinrl.logs.columns.maturity import pending_rows
from kinrl.logs.columns.observations import Observed, read_covariate, read_observation, read_task_feature
from kinrl.logs.columns.origin import Origin
from kinrl.logs.columns.propensities import read_propensities
from kinrl.logs.columns.record import names_in, read_record, refuse_unused
from kinrl.logs.conditions import Limit
from kinrl.logs.episodes import AMOUNT, TIME, Episodes
from kinrl.logs.labels import counted, listing, number_text, quoted
from kinrl.logs.limits import MAX_COLUMNS
from kinrl.logs.log import Log
from kinrl.logs.paging import side_by_side
from kinrl.logs.recoding import within_limits

_REASONS = ("missing action", "missing reward", "pending reward", "weight of 0")


@dataclass(frozen=True, eq=False)
class Reading:
    """A log, and how it came out of its table."""

    log: Log
    cast: Cast
    arrangement: Arrangement


def assemble(cast: Cast, known: Codebook | None = None, *, pending: bool = False) -> Reading:
    """Read a table. With a `known` codebook, its columns are labels or numbers as they were then.

    With `pending`, no row is dropped: a missing action is `NO_LABEL`, and a missing reward NaN.
    """
    refuse_outcomes(cast)
    arrangement = arrange(cast)
    decisions = read_decisions(cast, arrangement.layout, known, pending=pending)
    notes = () if cast.stages is None else cast.stages.notes
    if decisions.outcome_at_end and cast.roles.done is None and not cast.roles.truncated:
        ended = np.ones(len(arrangement.layout.tasks), bool)
        arrangement = replace(arrangement, layout=replace(arrangement.layout, ended=ended))
    if decisions.outcome_at_end and known is None and arrangement.skips_stages():
        cast = cast.observing(cast.fields["step"][0])
        notes += (f"Some episodes skip a step, so the policy observes {quoted(cast.fields['step'][0].name)}.",)
    layout, propensities = arrangement.layout, None
    dropped: dict[str, int] = {}
    if not pending:
        reasons = _reasons_to_drop(cast, arrangement, decisions)
        layout, dropped = _without(cast, layout, reasons)
        propensities, propensity_notes = read_propensities(cast, decisions, reasons == 0)
    observed = [read_observation(cast, *each, layout) for each in _observation_fields(cast, known)]
    codebook = replace(decisions.codebook, columns=tuple(each.column for each in observed))
    if known is None and (limits := read_limits(cast, codebook)):
        codebook = _with_limits(codebook, limits)
    available, menus = layout.arranged(decisions.available), decisions.menus
    actions, allowed, permitted = layout.arranged(decisions.actions), None, None
    if menus is not None:
        allowed = allowed_actions(menus, layout.arranged(menus.codes), available, codebook.default_action)
        if decisions.amounts is not None:
            allowed, permitted = allowed | (actions[:, None] == np.arange(len(codebook.actions))), allowed
    record = read_record(cast, layout, pending=pending)
    if (moments := arrangement.moments(layout)) is not None:
        record[TIME] = moments
    if decisions.amounts is not None and not codebook.levers:
        record[AMOUNT] = layout.arranged(decisions.amounts[:, 0])
    episodes = Episodes(
        offsets=layout.offsets,
        tasks=layout.tasks,
        ended=layout.ended,
        observations=side_by_side([each.codes for each in observed], layout.rows),
        actions=actions,
        rewards=layout.arranged(decisions.rewards),
        propensities=None if propensities is None else layout.arranged(propensities),
        available=available,
        allowed=allowed,
        permitted=permitted,
        record=record,
        code_counts=codebook.code_counts,
        action_count=len(codebook.actions),
        default_action=codebook.default_action,
        numbers={place: each.numbers for place, each in enumerate(observed) if each.numbers is not None},
    )
    if known is None and not pending and (again := _with_states(cast, episodes, codebook)):
        return again
    time_name, times, times_are_days = arrangement.times(layout)
    default = None if decisions.default is None else codebook.actions[decisions.default]
    log = Log(
        episodes=episodes,
        codebook=codebook,
        task_names=layout.task_names,
        times=times,
        time_name=time_name,
        times_are_days=times_are_days,
        dates=arrangement.dates(layout),
        episode_names=layout.names(),
        roles=replace((cast.stages or cast).roles, default_action=default, encoding=None, query=None),
        origin=Origin(cast.table, cast.roles, layout.order),
        source=cast.table.name,
        dropped=dropped,
        has_default_action=default is not None,
        moderators={field.name: read_covariate(cast, field, layout) for field in cast.all("moderator")},
        controls={field.name: read_covariate(cast, field, layout) for field in cast.all("control")},
        task_features={field.name: read_task_feature(cast, field, layout) for field in cast.all("task_feature")},
    )
    notes += (*cast.table.notes, *_dropping_notes(dropped), *arrangement.notes, *decisions.notes)
    if not pending:
        log = _checked(cast, layout, replace(log, notes=notes), observed, first=known is None)
        notes = log.notes + propensity_notes
    return Reading(replace(within_limits(log), notes=notes), cast, arrangement)


def _with_states(cast: Cast, episodes: Episodes, codebook: Codebook) -> Reading | None:
    """The table read again, if some numbers turn out to stand for separate states and the user has not said."""
    found, fields = state_columns(episodes, codebook), cast.all("observation")
    free = [place for place, field in enumerate(fields) if cast.is_open(field)]
    names = [fields[place] for place in free if place in found.names]
    exact = [fields[place] for place in free if place in found.coordinates and place in episodes.numbers]
    if not (names or exact):
        return None
    reading = assemble(cast.labelling(names, exact))
    reasons = dict.fromkeys(exact, "Each move leads to one value of {}") | dict.fromkeys(
        names, "Neighbouring values of {} have little in common"
    )
    notes = (
        f"{reason.format(quoted(field.name))}, so it is read as labels. --numeric turns that off."
        for field, reason in reasons.items()
    )
    return replace(reading, log=replace(reading.log, notes=(*reading.log.notes, *notes)))


def _checked(cast: Cast, layout: Layout, log: Log, observed: list[Observed], *, first: bool) -> Log:
    """With its warnings, and with any clusters that show. Unless this is the `first` reading, a fit has settled
    much."""
    episodes, notes, unused = log.episodes, [*log.notes], unused_columns(cast)
    if (unknown := int(np.isnan(episodes.rewards).sum())) == episodes.rows:
        raise InputError(f"No row of {cast.table.name} has both an action and a reward. Check --action and --reward.")
    if unknown:
        notes.append(f"The reward is unknown in {counted(unknown, 'row')}. The others are weighted to stand for them.")
    if first:
        refuse_unused(cast, unused)
        refuse_misreadings(cast, log)
        _refuse_task_as_action(cast, episodes, len(layout.task_names))
    if first or any(each.is_new for each in observed):
        notes += leak_notes(cast, log, observed)
    if "censored" in episodes.record:
        log = replace(log, roles=replace(log.roles, up_to=(limit := time_limit(cast, episodes))))
        count = counted(int(episodes.record["censored"].sum()), "time")
        notes.append(f"Values count time up to {number_text(limit)}, and allow for the censoring of {count}.")
    elif cast.roles.up_to:
        raise InputError("--up-to is for censored times. Name the column that marks them with --censored.")
    if cast.roles.cluster is None and (noticed := unnamed_cluster(cast, layout, episodes, unused)):
        clusters = layout.arranged(names_in(noticed.field, "cluster"))
        log = replace(log, episodes=with_clusters(episodes, clusters))
        notes.append(noticed.note)
    return replace(log, notes=tuple(notes), warnings=(*table_warnings(cast, log, first=first), *log_warnings(log)))


def _with_limits(codebook: Codebook, limits: tuple[Limit, ...]) -> Codebook:
    """A limit must tell a missing label from a new one, so its columns get a code for that."""
    named = {each.name for limit in limits for each in limit if each.lever is None}
    columns = (
        replace(column, labels=(*column.labels, None)) if column.name in named and None not in column.labels else column
        for column in codebook.columns
    )
    return replace(codebook, columns=tuple(columns), limits=limits)


def _reasons_to_drop(cast: Cast, arrangement: Arrangement, decisions: DecisionRows) -> Ints:
    """For each row of the table: 0, or its place in `_REASONS`, from 1."""
    layout = arrangement.layout
    reasons = (decisions.actions == NO_LABEL).astype(np.int8)
    if cast.roles.missing_reward == "drop" and layout.rows == len(layout.tasks):
        reasons[np.isnan(decisions.rewards) & (reasons == 0)] = 2
    if cast.roles.settle:
        reasons[pending_rows(cast, arrangement)] = 3
    for field in cast.all("weight"):
        reasons[field.numbers("Write how many cases the row stands for.") == 0] = 4
    return reasons


def _without(cast: Cast, layout: Layout, reasons: Ints) -> tuple[Layout, dict[str, int]]:
    if not reasons.any():
        return layout, {}
    reasons = layout.arranged(reasons)
    rows = np.flatnonzero(reasons)
    counts = zip(_REASONS, np.bincount(reasons[rows], minlength=len(_REASONS) + 1)[1:].tolist(), strict=True)
    dropped = {reason: count for reason, count in counts if count}
    if len(rows) == layout.rows:
        cure = "Try again later" if "pending reward" in dropped else "Check --action and --reward"
        raise InputError(f"No row of {cast.table.name} can be used: each has a {' or a '.join(dropped)}. {cure}.")
    return layout.without(rows), dropped


def _observation_fields(cast: Cast, known: Codebook | None) -> list[tuple[Field, Column | None]]:
    """Each column, with what the codebook knows of it."""
    fields = cast.all("observation")
    if len(fields) > MAX_COLUMNS:
        raise InputError(f"There are {len(fields)} observation columns, and the limit is {MAX_COLUMNS}. Give fewer.")
    if known is None:
        return [(field, None) for field in fields]
    wanted = known.table_columns
    if not fields and all(column.labels == (None,) for column in wanted.values()):
        return []
    named = {field.name: field for field in fields if field.name in wanted}
    spare = [field for field in fields if field.name not in wanted]
    lacking = [name for name in wanted if name not in named]
    if lacking and len(lacking) != len(spare):
        raise InputError(
            f"The policy observes {listing(wanted)}. Name a column of {cast.table.name} for each with --observation."
        )
    named |= zip(lacking, spare, strict=False)
    return [
        *((named[name], column) for name, column in wanted.items()),
        *((field, None) for field in spare[len(lacking) :]),
    ]


def _dropping_notes(dropped: dict[str, int]) -> Iterator[str]:
    for reason, count in dropped.items():
        yield f"Dropped {counted(count, 'row')} with a {reason}."


def _refuse_task_as_action(cast: Cast, episodes: Episodes, tasks: int) -> None:
    """A trial with one arm for each person is fine, but not one with a person for each arm."""
    if episodes.action_count == tasks >= 5 and episodes.rows > tasks:
        firsts = episodes.firsts[episodes.tasks.searchsorted(np.arange(tasks))]
        lowest, highest = (pick.reduceat(episodes.actions, firsts) for pick in (np.minimum, np.maximum))
        if (lowest == highest).all():
            raise cast.fields["action"][0].error(
                None,
                "each task has one value of its own here, so it looks like an identifier, not an action. "
                "Name another column with --action.",
            )
