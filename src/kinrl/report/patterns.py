"""A table of cases and their outcomes, as few patterns that name only what matters."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from kinrl.arrays import Ints
from kinrl.report.runs import distinct_rows

Pattern = dict[int, int]
"""The value that each of some fields must have."""
_Tally = dict[tuple[int, ...], Counter[int]]

_SLACK = 0.01
_MOST_COVERED = 500


def patterns_of(cases: Ints, outcomes: Ints) -> list[tuple[Pattern, Counter[int]]]:
    """From `[rows, fields]`: patterns, and the outcomes of the rows that each accounts for."""
    distinct, places = distinct_rows(np.column_stack([cases, outcomes]))
    rows = list(zip(distinct.tolist(), np.bincount(places).tolist(), strict=True))

    def tally(fields: list[int]) -> _Tally:
        found: _Tally = defaultdict(Counter)
        for row, count in rows:
            found[tuple(row[field] for field in fields)][row[-1]] += count
        return found

    fields = list(range(cases.shape[1]))
    best = _purity(tally(fields))
    # Of a lone case only the first field goes, since nothing is known of other values.
    for field in fields[: 1 if len(rows) == 1 else None]:
        fewer = [other for other in fields if other != field]
        fields = fewer if _purity(tally(fewer)) >= (1 if best == 1 else best - _SLACK) else fields
    found = tally(fields)
    if best == 1 and len(fields) > 1 and 1 < len(found) <= _MOST_COVERED:
        return list(_covering(fields, found))
    return [(dict(zip(fields, case, strict=True)), counts) for case, counts in found.items()]


def _purity(tally: _Tally) -> float:
    """One less Gini's index: 1 where each case has one outcome."""
    squares = sum(sum(count**2 for count in each.values()) / each.total() for each in tally.values())
    return squares / sum(each.total() for each in tally.values())


def _covering(fields: list[int], tally: _Tally) -> Iterator[tuple[Pattern, Counter[int]]]:
    """Widen the commonest case that is left, a field at a time, while all that it matches share its outcome."""
    cases = np.array(list(tally))
    outcomes, left = np.array([each.most_common(1)[0] for each in tally.values()]).T
    while left.any():
        seed = int(left.argmax())
        same, named = cases == cases[seed], np.ones(len(fields), bool)
        for place in range(len(fields)):
            named[place] = False
            named[place] = (outcomes[same[:, named].all(axis=1)] != outcomes[seed]).any()
        matched = same[:, named].all(axis=1)
        pattern = {fields[place]: int(cases[seed, place]) for place in np.flatnonzero(named)}
        yield pattern, Counter({int(outcomes[seed]): int(left[matched].sum())})
        left[matched] = 0
