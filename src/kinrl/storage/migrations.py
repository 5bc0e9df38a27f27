"""From each earlier format of archive to the next. A migration sees stored fields, and never a class."""

from hashlib import blake2b
from typing import Any

from kinrl import formats

Fields = dict[str, Any]

_ADDED: dict[int, dict[str, Fields]] = {
    2: {
        "Alphabet": {"nearest": False},
        "Choice": {"q": None, "tree": None, "relevance": []},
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
        "Column": {"nominal": False},
        "Facts": {"shares": None},
        "Findings": {"guards": []},
        "HistoryFeature": {"lag": 0, "less": None},
        "Result": {"succession": None, "simulator": None, "aliases": [], "charges_costs": True},
        "ScoringPolicy": {"recurrence": None},
        "Settings": {"capacity": {"dict": {}}, "discount_per": None},
    },
}
"""By format and kind of record: the fields that it added, with what earlier files meant by leaving them out."""


def migrated(kind: str, fields: Fields, version: int) -> Fields:
    for following in range(version + 1, formats.ARCHIVE + 1):
        fields = _ADDED[following].get(kind, {}) | fields
    if kind == "Choice" and version < 3:
        return _regrouped(fields)
    return _identified(fields) if kind == "Result" and fields["identity"] is None else fields


def _regrouped(choice: Fields) -> Fields:
    """Before format 3 these were all fields of the choice, beside two hints that nothing reads."""
    parts = {
        "Planning": ("model", "tabular", "constant"),
        "Search": ("converged", "objectives", "scores", "likelihoods"),
        "Explanation": ("tree", "relevance"),
    }
    found = {name: choice[name] for name in ("policy", "method", "setting", "pooled", "q")}
    found |= {
        kind.lower(): {"kind": kind, "fields": {name: choice[name] for name in own}} for kind, own in parts.items()
    }
    return found | ({} if choice["model"] else {"planning": None})


def _identified(result: Fields) -> Fields:
    """Format 1 had no identity. Its agents took rewards as they came, and their states named the log and options."""
    settings, columns = result["settings"]["fields"], result["codebook"]["fields"]["columns"]
    options = (
        *(settings[name] for name in ("discount", "method", "sharing", "nodes", "explore", "holdout")),
        *(settings[name]["dict"] for name in ("cost", "max_rate")),
    )
    codes = tuple(len(column["fields"]["labels"]) + 1 for column in columns)
    digest = blake2b(repr((options, codes)).encode(), digest_size=4).hexdigest()
    log = f"{result['facts']['fields']['fingerprint']}-{settings['seed']}"
    aliases = [f"{log}-{{group}}-{digest}", f"{log}-{{group}}"]
    return result | {"identity": f"{log}-{digest}", "aliases": aliases, "charges_costs": False}
