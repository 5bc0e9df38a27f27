"""Who has the most to gain from being treated."""

import numpy as np

from kinrl.arrays import Bools
from kinrl.logs.codebook import Column
from kinrl.logs.episodes import Episodes
from kinrl.pipeline.results import Result
from kinrl.report.contrasts import Contrast
from kinrl.report.style import in_quotes
from kinrl.text.numbers import number, percent

SHARE = 0.3
_MOST, _NOTICEABLE = 5, 0.2


def top_cases(result: Result, sample: Episodes) -> list[Contrast]:
    """How the share that `act --budget` would treat first differs from the rest, by standardised differences."""
    q, traits, default = result.trained.pool.q, result.trained.traits, result.codebook.default_action
    if q is None or not q.unit:
        return []
    scores = q.scores((q.with_traits(traits.values) if traits else q).memories(sample))
    others = sample.open_choices & (np.arange(sample.action_count) != default)
    gains = np.where(others & sample.available[:, None], scores - scores[:, [default]], -np.inf).max(axis=1)
    top = gains > np.quantile(gains, 1 - SHARE, method="lower")
    if top.mean() < SHARE / 2:
        return []
    found = [_contrast(sample, place, result.codebook.columns[place], top) for place in result.codebook.places.values()]
    return sorted((each for each in found if each and each.strength > _NOTICEABLE), key=lambda each: -each.strength)[
        :_MOST
    ]


def _contrast(sample: Episodes, place: int, column: Column, top: Bools) -> Contrast | None:
    if place in sample.numbers:
        values, what, shown = sample.numbers[place], f"Mean {in_quotes(column.name)}", number
    else:
        codes = sample.observations[:, place]
        here, elsewhere = (np.bincount(codes[side], minlength=codes.max() + 1) / side.sum() for side in (top, ~top))
        code = int((here - elsewhere).argmax())
        values, what, shown = (codes == code) * 1.0, in_quotes(column.words(code, named=True)), percent  # type: ignore[assignment]
    sides = [values[side & np.isfinite(values)] for side in (top, ~top)]
    if not all(map(len, sides)) or not (spread := np.nanstd(values)):
        return None
    first, second = (float(each.mean()) for each in sides)
    return Contrast(what, shown(first), shown(second), float(abs(first - second) / spread))
