"""Finished cells on disk, one file each, so that an interrupted run loses only the cell that it was in."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kinrl.errors import InputError
from kinrl.experiments.design import Cell, Measures
from kinrl.files import write_text

Value = TypeVar("Value")

_FORMAT = 1
_CELL_FILE = re.compile(r"([a-z0-9-]+)_([0-9]+)_([0-9]+)\.json")


class Journal:
    def __init__(self, folder: Path, options: Mapping[str, Any]) -> None:
        """`options` are whatever changes a cell's result. A folder that was begun with others is refused."""
        self._home = folder / "cells"
        header, wanted = self._home / "options.json", {"format": _FORMAT, **options}
        if not header.exists():
            write_text(header, json.dumps(wanted))
        found = _read(header, json.dumps, "Delete its folder to start again.")
        for name, value in wanted.items():
            if found.get(name) != json.dumps(value):
                raise InputError(
                    f"{folder} holds a run whose {name} is {found.get(name)}, not {json.dumps(value)}. "
                    "Give another folder, or delete this one."
                )

    def finished(self) -> dict[Cell, Measures]:
        cells: dict[Cell, Measures] = {}
        for path in self._home.iterdir():
            if named := _CELL_FILE.fullmatch(path.name):
                method, size, seed = named.groups()
                measures = _read(path, partial(np.asarray_chkfinite, dtype=float), "Delete it to measure it again.")
                cells[Cell(int(seed), int(size), method)] = measures
        return cells

    def add(self, cell: Cell, measures: Measures) -> None:
        plain = {name: np.asarray(value, float).tolist() for name, value in measures.items()}
        write_text(self._home / f"{cell.method}_{cell.size}_{cell.seed}.json", json.dumps(plain))


def _read(path: Path, convert: Callable[[Any], Value], cure: str) -> dict[str, Value]:
    try:
        return {name: convert(value) for name, value in dict(json.loads(path.read_bytes())).items()}
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. {cure}") from error
