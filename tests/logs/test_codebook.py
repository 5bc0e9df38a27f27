import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinrl import InputError
from kinrl.logs.bins import bin_edges
from kinrl.logs.codebook import Codebook, Column
from kinrl.logs.episodes import NO_NEWS
from kinrl.logs.roles import Roles

WALKED = Column("walked", ("under 12.5", "12.5 to 80", "80 or more", None), (12.5, 80.0))
PLACE = Column("place", ("home", "work"))
BOOK = Codebook(("FALSE", "TRUE"), (PLACE, WALKED))


@pytest.mark.parametrize(
    ("labels", "value", "code"),
    [
        (("2", "3"), 3, 2),
        (("2", "3"), 3.0, 2),
        (("2", "3"), np.int8(3), 2),
        (("2.0", "3.0"), "3", 2),
        (("0.1", "0.2"), np.float32(0.2), 2),
        (("007", "8"), 7, NO_NEWS),
        (("1,1", "2,1"), "1,10", NO_NEWS),
        (("FALSE", "TRUE"), True, 2),
        (("no", "yes"), np.False_, 1),
        (("0", "1"), "true", 2),
        (("0", "1", "2"), True, NO_NEWS),
        (("a", None), float("nan"), 2),
        (("a", None), "", 2),
        (("a",), None, NO_NEWS),
        (("a",), "b", NO_NEWS),
    ],
)
def test_values_find_their_labels(labels, value, code):
    assert Codebook(("a",), (Column("x", labels),)).encode_step(value).tolist() == [[code]]


def test_true_and_one_may_be_different_labels():
    column = Column("x", ("1", "true", "other"))
    assert [column.encode(value) for value in (1, True, 1)] == [1, 2, 1]


def test_numbers_find_their_bins():
    numbers = [-np.inf, 12.4, 12.5, 79, 80, 412, np.nan]
    assert WALKED.encode_numbers(np.array(numbers)).tolist() == [1, 1, 2, 2, 3, 3, 4]
    assert [WALKED.encode(number) for number in numbers] == [1, 1, 2, 2, 3, 3, 4]
    assert [WALKED.encode(text) for text in ("412", "20.5", "NA")] == [3, 2, 4]
    for text in ("lots", "25,5"):
        with pytest.raises(InputError, match="must be one number"):
            WALKED.encode(text)


def test_several_columns_take_a_dict():
    assert BOOK.encode_step({"walked": 412, "place": "work"}).tolist() == [[2, 3]]
    assert BOOK.encode_step({"place": "home"}).tolist() == [[1, 4]]
    assert BOOK.encode_step(None).tolist() == [[NO_NEWS, 4]]
    with pytest.raises(InputError, match="Did you mean 'place'"):
        BOOK.encode_step({"plce": "home"})
    with pytest.raises(InputError, match="Pass a dict"):
        BOOK.encode_step("home")
    for observation in ({"place": ["home"]}, {"walked": [1, 2]}):
        with pytest.raises(InputError, match=r"must be one (label or )?number"):
            BOOK.encode_step(observation)


def test_actions_are_found_forgivingly():
    assert [BOOK.action_code(label) for label in ("TRUE", "true", True, 1, "0")] == [1, 1, 1, 1, 0]
    with pytest.raises(InputError, match="The actions are 'FALSE', 'TRUE'"):
        BOOK.action_code("send")


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0.0, 1.0]), min_size=1))
def test_no_bin_is_empty(values):
    column = Column.binned("x", np.array(values), missing=False)
    assert len(set(column.labels)) == len(column.labels) >= min(2, len(set(values)))
    assert set(column.encode_numbers(np.array(values))) == set(range(1, len(column.labels) + 1))


def test_bins_share_out_what_ties_leave():
    values = np.concatenate([np.zeros(700), np.random.default_rng(0).random(300) + 1])
    counts = np.bincount(np.searchsorted(bin_edges(values), values, side="right"))
    np.testing.assert_allclose(counts, [700, 100, 100, 100], atol=8)


def test_bin_labels_are_round():
    assert Column.binned("x", np.arange(100), missing=False).labels == (
        "under 25",
        "25 to 49",
        "50 to 74",
        "75 or more",
    )
    assert bin_edges(np.linspace(0, 1, 100_001)) == (0.25, 0.5, 0.75)


def test_a_codebook_survives_json():
    assert Codebook.from_json(json.loads(json.dumps(BOOK.to_json()))) == BOOK


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored.pop("actions"),
        lambda stored: stored.update(default_action=2),
        lambda stored: stored.update(actions=["a", ["b"]]),
        lambda stored: stored["columns"].append(3),
        lambda stored: stored["columns"][1].update(edges=[80, 12.5]),
        lambda stored: stored["columns"][1].update(edges=[1, 2, 3, 4]),
        lambda stored: stored["columns"][1].update(source="elsewhere"),
    ],
)
def test_a_damaged_codebook_is_refused(damage):
    stored = BOOK.to_json()
    damage(stored)
    with pytest.raises(InputError, match="damaged"):
        Codebook.from_json(stored)


def test_given_roles_lie_over_remembered_ones():
    remembered = Roles.of(task="user", treat_probability=0.6, categorical=["a", "b"], observation="a")
    assert Roles.from_json(json.loads(json.dumps(remembered.to_json()))) == remembered
    assert Roles.of(propensity="p", numeric="a").over(remembered) == Roles.of(
        task="user", propensity="p", categorical="b", numeric="a", observation="a"
    )
    assert Roles().over(remembered) == remembered
    assert Roles().over(Roles.of(numeric="a")).numeric == ("a",)
    for damaged in ([], {"tusk": "user"}, {"task": 3}):
        with pytest.raises(InputError):
            Roles.from_json(damaged)
