"""Cross-fitted regressions on the action and all that a log shows before it."""

from collections.abc import Sequence

import numpy as np

from kinrl.arrays import Bools, Floats
from kinrl.features.covariates import Covariates
from kinrl.logs.log import Log
from kinrl.logs.splits import piecewise, stratified_folds
from kinrl.models import boosting
from kinrl.models.factors import factors_of
from kinrl.models.smooth import SmoothQ, draw_basis

_FIT_ROWS = 100_000


def cross_predicted(
    log: Log, targets: Sequence[tuple[Floats, Bools | None]], rng: np.random.Generator, *, past_rewards: bool = True
) -> list[Floats]:
    """`[rows, actions]` for each target and the rows that it is known in. Each half is predicted from the other."""
    episodes, count = log.episodes, log.episodes.action_count + (not log.episodes.available.all())
    pieces = episodes.chopped(int(np.clip(episodes.rows // 10, 1, _FIT_ROWS // 10)))
    sides, chosen = (
        pieces.per_row(stratified_folds(pieces, 2, rng)),
        pieces.some_of(np.arange(len(pieces)), _FIT_ROWS, rng),
    )
    whole = len(chosen) == len(pieces)
    sample, rows = log if whole else piecewise(log, pieces, chosen), pieces.rows_of(chosen)
    covariates, moves = Covariates(sample, past_rewards=past_rewards), sample.episodes.moves
    features, factors, scorers = covariates.of(sample), factors_of(log.codebook, count), []
    for values, known in targets:
        used = np.arange(len(rows)) if known is None else np.flatnonzero(known[rows])
        centre, unit = values[rows[used]].mean(), np.ptp(values[rows[used]]) or 1
        scaled = (values[rows] - centre) / unit
        basis = draw_basis(
            features, boosting.relevance(features[used], moves[used], [scaled[used]], rng), count, rng, 60
        )
        for side in (0, 1):
            own = used[sides[rows[used]] != side]
            own = own if len(own) else used
            model = SmoothQ(*basis, features, own, moves[own], count, factors, sample.episodes.case_weights)
            model.tune(scaled[own])
            scorers.append((centre, unit, model.scorer(model.fit(scaled[own]), episodes.action_count)))
    found: list[Floats] = [np.empty((episodes.rows, episodes.action_count)) for _ in targets]
    for chunk in np.array_split(np.arange(len(pieces)), 1 if whole else -(-episodes.rows // _FIT_ROWS)):
        rows = pieces.rows_of(chunk)
        features = features if whole else covariates.of(piecewise(log, pieces, chunk))
        for place, (centre, unit, scorer) in enumerate(scorers):
            own = sides[rows] == place % 2
            found[place // 2][rows[own]] = centre + unit * scorer.scores(features[own])
    return found
