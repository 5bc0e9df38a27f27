"""From each earlier format of archive to the next. A migration sees stored fields, and never a class."""

from typing import Any

from kinrl import formats

Fields = dict[str, Any]

_ADDED: dict[int, dict[str, Fields]] = {
    2: {
        "Alphabet": {"nearest": False},
        "Choice": {"lags": 0, "q": None, "tree": None, "relevance": [], "decisive": False},
        "Column": {"nearest": False},
        "Facts": {"warnings": [], "sketch": None},
        "Findings": {"constant": None, "latest": None, "targeting": []},
        "Graph": {"ranking": None},
        "Result": {"selection": None, "identity": None},
        "Settings": {"leaves": None},
        "Trained": {"traits": None},
        "Value": {"others": {"dict": {}}, "disagreement": 0.0, "balance": [], "anytime": False}
        | dict.fromkeys(("support", "similar_tasks", "sensitivity")),
        "Codebook": dict.fromkeys(("action_edges", "stage_actions")),
    },
    3: {
        "Codebook": {"levers": [], "combinations": [], "limits": []},
        "Facts": {"shares": None},
        "Findings": {"guards": []},
        "Result": {"succession": None, "simulator": None},
        "ScoringPolicy": {"recurrence": None},
        "Settings": {"capacity": {"dict": {}}, "discount_per": None},
    },
}
"""By format and kind of record: the fields that it added, with what earlier files meant by leaving them out."""


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    for following in range(version + 1, formats.ARCHIVE + 1):
        fields = _ADDED[following].get(kind, {}) | fields
    return fields
