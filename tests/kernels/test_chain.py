from itertools import pairwise, product

import numpy as np
import pytest

from kinrl.kernels import passes
from kinrl.kernels.blocks import make_blocks
from kinrl.kernels.pool import spread, threads
from kinrl.kernels.tables import Table
from kinrl.logs.episodes import offsets_of


def random_chain(rng, states, lengths, factor_count=1):
    rows = sum(lengths)
    table = Table.of(
        rng.dirichlet(np.ones(states), 3),
        rng.dirichlet(np.ones(states), (3, states)),
        rng.uniform(0.1, 1, (4, states)),
    )
    data = (
        offsets_of(np.array(lengths)),
        rng.integers(3, size=rows),
        rng.integers(4, size=(rows, factor_count)),
    )
    return table, (*data, rng.random(rows), rng.uniform(0.2, 1, rows))


def enumerated(table, offsets, keys, factors, weights, propensities, power):
    """Eqs. 13 and 33 to 35, by listing every path of every prefix."""
    counts, mass = table.zeros(), 0.0
    for first, stop in pairwise(offsets):
        for last in range(first, stop):
            rows = range(first, last + 1)
            chances = {}
            for path in product(range(table.states), repeat=len(rows)):
                chance = float(table.start[keys[first], path[0]])
                for row, (before, after) in zip(rows[1:], pairwise(path), strict=True):
                    chance *= table.transition[keys[row], before, after]
                for row, state in zip(rows, path, strict=True):
                    chance *= table.emission[factors[row], state].prod(dtype=float)
                chances[path] = chance
            total = sum(chances.values())
            weight = weights[last] * (total / propensities[first : last + 1].prod()) ** power
            mass += weight
            for path, chance in chances.items():
                share = weight * chance / total
                counts.start[keys[first], path[0]] += share
                for row, (before, after) in zip(rows[1:], pairwise(path), strict=True):
                    counts.transition[keys[row], before, after] += share
                for row, state in zip(rows, path, strict=True):
                    np.add.at(counts.emission, (factors[row], state), share)
    return counts, mass


@pytest.mark.parametrize("power", [0, 0.4, 1])
@pytest.mark.parametrize(
    ("states", "lengths", "factors"),
    [(1, [3, 1], 1), (3, [4, 1, 2, 5], 1), (2, [5, 3], 6), (17, [2, 1, 2], 2), (50, [2, 1], 1), (81, [2], 1)],
)
def test_counts_equal_enumeration(states, lengths, factors, power):
    table, data = random_chain(np.random.default_rng(states), states, lengths, factors)
    expected, mass = enumerated(table, *data, power)
    found = passes.expect(table, make_blocks(*data, block_rows=4), power)
    assert found.log_mass == pytest.approx(np.log(mass), abs=1e-5)
    for part in ("start", "transition", "emission"):
        scaled = getattr(found.counts, part) * np.exp(found.shift)
        np.testing.assert_allclose(scaled, getattr(expected, part), rtol=1e-3, atol=1e-7 * mass)


@pytest.mark.parametrize("power", [0, 1])
def test_a_very_long_episode_stays_finite(power):
    table, (offsets, keys, factors, weights, _) = random_chain(np.random.default_rng(0), 6, [10_000])
    found = passes.expect(table, make_blocks(offsets, keys, factors, weights, np.full(10_000, 0.01)), power)
    assert np.isfinite(found.counts.values).all()
    assert found.counts.start.sum() == pytest.approx(found.mass, rel=1e-2)
    assert found.log_mass > 10_000 * power


def test_threads_do_not_change_a_single_bit():
    table, data = random_chain(np.random.default_rng(1), 5, [7] * 300)
    blocks = make_blocks(*data, block_rows=50)
    results = []
    for jobs in (1, 3):
        with threads(jobs):
            results.append(passes.expect(table, blocks, 1).counts.values)
    np.testing.assert_array_equal(*results)


def test_nested_work_keeps_its_order_and_its_errors():
    with threads(3):
        assert spread(lambda a: spread(lambda b: a * b, range(4)), range(5)) == [
            [a * b for b in range(4)] for a in range(5)
        ]
        with pytest.raises(ZeroDivisionError):
            spread(lambda a: 1 / a, [3, 2, 1, 0, 4])
