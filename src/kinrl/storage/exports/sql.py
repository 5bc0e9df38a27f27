"""One SELECT over `log`, for a fit whose policies need no memory.

SQL cannot name a value and then leave it out of `log.*`. So anything more than one CASE is worked out in layers over
the distinct inputs, which are then joined back to the log.
"""

from collections.abc import Iterator
from dataclasses import replace

from kinrl.errors import InputError
from kinrl.logs.conditions import Comparison
from kinrl.logs.labels import TRUE_WORDS, listing
from kinrl.policies.mixtures import Thinned, unrestricted
from kinrl.storage.exports.essentials import Essentials
from kinrl.storage.exports.memoryless import check_memoryless
from kinrl.storage.exports.programs import inert
from kinrl.storage.exports.sql_policies import Query, decision, is_plain
from kinrl.storage.exports.sql_text import UNIFORM, among, case, has_code, joined, number, text
from kinrl.storage.exports.vectors import row_vectors

_TRUE = ("1", "1.0", "1.00", *sorted(TRUE_WORDS))
_NEVER = "1 = 0"


def to_sql(fit: Essentials) -> tuple[str, tuple[str, ...]]:
    """The query, and what its user must be told."""
    check_memoryless(fit)
    result, roles = fit.result, fit.result.roles
    restricted = bool(roles.allowed or result.codebook.limits)
    if (restricted and any(isinstance(each, Thinned) for each in fit.policies)) or (
        roles.allowed and result.codebook.is_factored
    ):
        raise InputError(
            "SQL cannot hold --allowed with levers or amounts, nor caps beside closed actions. Export as python or js."
        )
    fit = replace(fit, policies=tuple(map(unrestricted, fit.policies)))
    query = Query(fit, not restricted and all(map(is_plain, fit.policies)), restricted)
    outcomes, scores = zip(*(decision(query, policy) for policy in fit.policies), strict=True)
    outcome, drawn = _by_task(query, [*outcomes]), _is_random(query, [*scores])
    source = "log" if query.plain else _joined_to_log(query, outcome, [*scores])
    branches, otherwise = ([], outcome) if query.plain else (_choices(query, drawn=drawn), "NULL")
    if roles.available:
        available = among(f"LOWER({query.cell(roles.available).text})", _TRUE)
        default = query.action(result.codebook.default_action)
        if result.codebook.limits:
            default = case([(_is_limited(query, result.codebook.default_action), "NULL")], default)
        branches.insert(0, (f"NOT {available}", default))

    notes = [f"The table log needs the columns {listing(sorted(query.needs), 30)}."] if query.needs else []
    if drawn:
        notes.append("Some actions are drawn at random. Add policy.chance_0 and so on to the SELECT for propensities.")
    if result.codebook.limits:
        notes.append("Where the limits leave no action, next_action is NULL.")
    if roles.task in query.needs:
        notes.append("A task that the fit did not see gets the policy of all tasks together, and is not learnt.")
    if query.needs and result.facts.rows > result.facts.episodes:
        notes.append("A missing or unknown value is treated as at the start of an episode: no earlier row fills it in.")
    vectors = "".join(f"{inert(each)}\n" for each in row_vectors(fit, query.needs))
    return (
        f"SELECT\n  log.*,\n  {case(branches, otherwise, '  ')} AS next_action\nFROM {source}\n\n"
        f"/* Exported by kinrl. Test vectors: a row of log, and the probability of each next_action.\n{vectors}*/\n"
    ), tuple(notes)


def _by_task(query: Query, by_policy: list[str]) -> str:
    """Of expressions for each group and last for a new task, the one for a row's task."""
    result = query.fit.result
    if not result.roles.task or len({*by_policy}) == 1:
        return by_policy[0]
    tasks: dict[str, list[str]] = {}
    for name, group in zip(result.task_numbers, result.groups_of([*result.task_numbers]), strict=True):
        tasks.setdefault(by_policy[group], []).append(name)
    tasks.pop(by_policy[-1], None)
    task = query.define("inputs", query.cell(result.roles.task).text)
    return case(((among(task, names), each) for each, names in tasks.items()), by_policy[-1], "  " * query.plain)


def _is_random(query: Query, scores: list[list[str] | None]) -> bool:
    """Whether some outcome is left to chance, or could have open actions that tie. Scores are taken not to tie."""
    actions = len(query.codebook.actions)
    return any(
        max(row[:actions]) < 1 or (None in scores and 0 < len({*row[actions:]}) < actions)
        for row in query.outcomes.values
    )


def _choices(query: Query, *, drawn: bool) -> list[tuple[str, str]]:
    """Each action in turn is taken with its share of what is left. A draw used twice may be made twice."""
    chances = [f"policy.chance_{action}" for action in range(len(query.codebook.actions))]
    bars = [f"{joined('+', chances[action:])} * {UNIFORM}" if drawn else "0" for action in range(len(chances))]
    return [(f"{own} > {bars[action]}", query.action(action)) for action, own in enumerate(chances)]


def _joined_to_log(query: Query, outcome: str, scores: list[list[str] | None]) -> str:
    actions = range(len(query.codebook.actions))
    last = {"outcome": outcome}
    if query.restricted:
        listed = _open_actions(query) if query.fit.result.roles.allowed else ["1"] * len(actions)
        for action, is_open in enumerate(listed):
            if query.codebook.limits and (test := _is_limited(query, action)) != _NEVER:
                is_open = f"{is_open} * {query.define('inputs', case([(test, '0')], '1'))}"
            last[f"open_{action}"] = is_open
            last[f"own_{action}"] = _by_task(query, [each[action] if each else "CAST(NULL AS REAL)" for each in scores])
    inputs = query.layers["inputs"] or {"0": "input_0"}
    keys = ", ".join(inputs.values())

    def layer(name: str) -> dict[str, str]:
        return {column: expression for expression, column in query.layers[name].items()}

    # DISTINCT also keeps SQLite from copying a long expression into every place that reads it.
    tasks = f"inputs LEFT JOIN tasks ON tasks.name = {query.task}" if query.task else "inputs"
    steps = {
        "inputs": _select("DISTINCT", {name: expression for expression, name in inputs.items()}, "log"),
        "features": _select("inputs.*,", layer("features"), tasks),
        "units": _select("features.*,", layer("units"), "features"),
        "sigmoids": _select("units.*,", layer("sigmoids"), "units"),
        "scores": _select(f"DISTINCT {keys},", layer("scores"), "sigmoids"),
        "chosen": _select(f"DISTINCT {keys},", last, "scores"),
    }
    source, chances = "chosen JOIN outcomes ON outcomes.id = chosen.outcome", [f"usual_{action}" for action in actions]
    if query.restricted:
        # The probability of each closed action goes to the best open one, or evenly to several that tie.
        ranks = [f"COALESCE(own_{action}, rank_{action})" for action in actions]
        beaten = [[f"open_{other} = 1 AND {ranks[other]} > {own}" for other in actions] for own in ranks]
        best = {f"best_{each}": case([(joined("OR", beaten[each]), "0")], f"open_{each}") for each in actions}
        steps["ranked"], source = _select("DISTINCT *,", best, source), "ranked"
        closed = joined("+", [f"usual_{action} * (1 - open_{action})" for action in actions])
        share = f"{closed} / NULLIF({joined('+', [*best])}, 0)"
        chances = [f"usual_{action} * open_{action} + best_{action} * {share}" for action in actions]
    definitions = [*_constants(query), *(f"{name} AS (\n    {select}\n  )" for name, select in steps.items())]
    final = _select(f"{keys},", {f"chance_{action}": chance for action, chance in enumerate(chances)}, source)
    on = joined("AND", [f"policy.{name} = {expression}\n" for expression, name in inputs.items()]).rstrip()
    return "log LEFT JOIN (\n  WITH " + ",\n  ".join(definitions) + f"\n    {final}\n) AS policy ON {on}"


def _is_limited(query: Query, action: int) -> str:
    codebook = query.codebook

    def may_hold(each: Comparison) -> str:
        column, cell = codebook.table_columns[each.name], query.cell(each.name)
        if not isinstance(each.value, str):
            return (
                case([(cell.is_missing, "1"), (f"{cell.value} {each.operator} {number(each.value)}", "1")], "0")
                + " = 1"
            )
        codes = range(len(column.labels) + 1)
        same = [code == column.encode(each.value) for code in codes]
        return has_code(column, [code == column.nothing_seen or same[code] == (each.operator == "=") for code in codes])

    limits = [limit for limit in codebook.limits if codebook.limited_actions(limit)[action]]
    tests = [joined("AND", [may_hold(each) for each in limit if each.lever is None], "1 = 1") for limit in limits]
    return joined("OR", tests, _NEVER)


def _open_actions(query: Query) -> list[str]:
    """The column holds labels joined by bars, or a list, whose brackets and commas become bars. Empty is all."""
    labels = query.codebook.actions
    menu = query.cell(str(query.fit.result.roles.allowed)).text
    for mark in (mark for mark in "[]{},'\"" if not any(mark in label for label in labels)):
        menu = f"REPLACE({menu}, {text(mark)}, '|')"
    menu = query.define("inputs", f"REPLACE(REPLACE('|' || {menu} || '|', '| ', '|'), ' |', '|')")
    return [
        case([(f"{menu} = '||' OR REPLACE({menu}, {text(f'|{label}|')}, '') <> {menu}", "1")], "0") for label in labels
    ]


def _constants(query: Query) -> Iterator[str]:
    fit, actions, rows = query.fit, len(query.codebook.actions), query.outcomes.values
    columns = [f"{kind}_{action}" for kind in ("usual", "rank") for action in range(actions)][: len(rows[0])]
    tables = query.tables | {
        "outcomes": (["id", *columns], [[str(id), *map(number, row)] for id, row in enumerate(rows)])
    }
    if query.task:
        tables["tasks"] = (
            ["name", *(f"trait_{place}" for place in range(len(fit.traits)))],
            [[text(name), *map(number, fit.trait_values[task])] for name, task in fit.result.task_numbers.items()],
        )
    for name, (columns, values) in tables.items():
        lines = ",\n    ".join(f"({', '.join(row)})" for row in values)
        yield f"{name} ({', '.join(columns)}) AS (VALUES\n    {lines}\n  )"


def _select(head: str, columns: dict[str, str], source: str) -> str:
    listed = ",".join(f"\n      {expression} AS {name}" for name, expression in columns.items())
    return f"SELECT {head if columns else head.rstrip(',')}{listed}\n    FROM {source}"
