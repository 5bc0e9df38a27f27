"""Values that a statistics package's file declares to be missing."""

import struct

import pandas as pd
import pyreadstat
import pytest

import kinrl

ROLES = {"independent": True, "propensity": 0.5}


def rewards_in(path):
    return kinrl.read_log(path, **ROLES).to_frame()["reward"].to_list()


def r_object(kind, items, attributes):
    """R's serialisation, in XDR: flags, a length, the items, and then the attributes as a list of pairs."""
    flags = kind | 256 * ("class" in attributes) | 512 * bool(attributes)
    pairs = b"".join(struct.pack(">ii", 1026, 1) + r_text(name) + value for name, value in attributes.items())
    return struct.pack(">ii", flags, len(items)) + b"".join(items) + (pairs and pairs + struct.pack(">i", 254))


def r_text(text):
    return struct.pack(">ii", 0x40009, len(text)) + text.encode()


def r_texts(*texts):
    return r_object(16, [*map(r_text, texts)], {})


def r_numbers(numbers, layout="d", **attributes):
    return r_object(14, [struct.pack(f">{layout}", each) for each in numbers], attributes)


def write_rds(path, reward):
    attributes = {"names": r_texts("action", "reward"), "class": r_texts("data.frame"), "row.names": r_texts(*"abcd")}
    frame = r_object(19, [r_numbers([0, 1, 0, 1]), reward], attributes)
    path.write_bytes(b"X\n" + struct.pack(">iii", 2, 0x40400, 0x20300) + frame)
    return path


@pytest.mark.parametrize("declared", [{"na_values": [-99]}, {"na_range": [-100, -90]}], ids=str)
def test_havens(tmp_path, declared):
    attributes = {name: r_numbers(each) for name, each in declared.items()}
    attributes["class"] = r_texts("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
    path = write_rds(tmp_path / "log.rds", r_numbers([1.5, -99, 2, 3], **attributes))
    assert rewards_in(path) == [1.5, None, 2, 3]


def test_integer64(tmp_path):
    reward = r_numbers([7, -(2**63), -3, 2**40], "q", **{"class": r_texts("integer64")})
    assert rewards_in(write_rds(tmp_path / "log.rds", reward)) == [7, None, -3, 2**40]


@pytest.mark.parametrize("labels", [{}, {"reward": {"a": "refused"}}], ids=["plain", "labelled"])
def test_statas(tmp_path, labels):
    frame = pd.DataFrame({"action": [0, 1, 0, 1], "reward": [1, "a", 2, 3]})
    declared = {"missing_user_values": {"reward": ["a"]}, "variable_value_labels": labels}
    pyreadstat.write_dta(frame, tmp_path / "log.dta", **declared)
    assert rewards_in(tmp_path / "log.dta") == [1, None, 2, 3]


def test_spsss(tmp_path):
    frame = pd.DataFrame({"action": [0, 1, 0, 1], "reward": [1, -99, 2, 3]})
    pyreadstat.write_sav(frame, tmp_path / "log.sav", missing_ranges={"reward": [-99]})
    assert rewards_in(tmp_path / "log.sav") == [1, None, 2, 3]
