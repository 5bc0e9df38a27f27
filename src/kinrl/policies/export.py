"""Controllers as files for other tools. docs/export.md defines the formats."""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np

from kinrl import formats
from kinrl.arrays import Floats
from kinrl.errors import InputError
from kinrl.files import PathLike, write_text
from kinrl.logs.codebook import Codebook
from kinrl.policies.alphabet import Alphabet
from kinrl.policies.dot import to_dot
from kinrl.policies.finite_state import FiniteStateController
from kinrl.policies.pg import read_pg, to_pg

__all__ = ["export", "read_pg"]

_NEAREST_NOTE = (
    "For a combination of codes that is not listed, take the first symbol that shares the most codes with it."
)


def export(
    controller: FiniteStateController,
    codebook: Codebook,
    path: PathLike,
    *,
    format: str,
    model: Codebook | None = None,
) -> tuple[str, ...]:
    """Write "pg", "dot" or "json", and return what a user of the file must be told.

    `model` is the codebook of a world, whose numbers a `.pg` file then uses.
    """
    if format == "pg":
        file = to_pg(controller, codebook, model)
        write_text(path, file.text)
        return file.notes
    if format not in ("dot", "json"):
        raise InputError(f"The format must be pg, dot or json, not {format!r}.")
    if model is not None:
        raise InputError(f"The {format} format holds its own labels. Give --model only with --format pg.")
    if format == "dot":
        write_text(path, to_dot(controller, codebook))
        return ()
    controller, codebook = _with_read_columns(controller, codebook)
    write_text(path, to_json(controller, codebook))
    return (_NEAREST_NOTE,) if controller.alphabet.nearest else ()


def to_json(controller: FiniteStateController, codebook: Codebook) -> str:
    """Everything needed to run the controller, one key a line."""
    fields: dict[str, Any] = {
        "format": formats.JSON_EXPORT,
        "kind": "graph" if controller.is_graph else "stochastic",
        **codebook.to_json(),
        "symbols": controller.alphabet.codes.tolist(),
        "emission": short_numbers(controller.emission),
        "greedy": controller.greedy,
    }
    for key, nodes in (("start", controller.start), ("next", controller.links)):
        fields[key] = nodes.tolist() if controller.is_graph else short_numbers(nodes)
    if controller.alphabet.nearest:
        fields["nearest"] = True
    lines = [f'  "{key}": {json.dumps(value, ensure_ascii=False, allow_nan=False)}' for key, value in fields.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _with_read_columns(controller: FiniteStateController, codebook: Codebook) -> tuple[FiniteStateController, Codebook]:
    """No symbol is taken as nearest where every combination of those columns has its own."""
    codes = controller.alphabet.codes
    if not controller.alphabet.nearest or len(codebook.columns) == 1:
        return replace(controller, alphabet=Alphabet(codes)), codebook
    read = np.flatnonzero(codes.any(axis=0)).tolist()
    narrow = replace(codebook, columns=tuple(codebook.columns[place] for place in read))
    return replace(controller, alphabet=Alphabet(codes[:, read], len(codes) < math.prod(narrow.code_counts))), narrow


def short_numbers(chances: Floats) -> list[Any]:
    """A float32 0.1 as 0.1, not 0.10000000149011612."""
    return chances.astype(str).astype(np.float64).tolist()
