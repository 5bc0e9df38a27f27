"""The texts of `--forbid` and `--guard`. They are parsed, and never evaluated."""

import math
import operator
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kinrl.errors import InputError
from kinrl.logs.labels import number_of, number_text, quoted

_OPERATORS = {
    "<=": operator.le, ">=": operator.ge, "!=": operator.ne, "=": operator.eq, "<": operator.lt, ">": operator.gt
}  # fmt: skip
_WORD = r"""\s*('[^']*'|"[^"]*"|`[^`]*`|[^<>=!'"`\s][^<>=!'"`]*?)\s*"""
_COMPARISON = re.compile(rf"{_WORD}(<=|>=|!=|==|=|<|>){_WORD}(?:(?<=\s)and\s|$)", re.IGNORECASE)
_LONGEST = 500


@dataclass(frozen=True)
class Comparison:
    name: str
    operator: str
    value: float | str
    lever: int | None = None
    """Its place among the action's columns, or None if it is of an observation."""

    def holds(self, values: Any) -> Any:
        return _OPERATORS[self.operator](values, self.value)

    def may_hold(self, numbers: np.ndarray) -> np.ndarray:
        """A missing number might be any."""
        return np.isnan(numbers) | self.holds(numbers)

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.value if isinstance(self.value, str) else number_text(self.value)}"


Limit = tuple[Comparison, ...]
"""No action may make them all true."""


@dataclass(frozen=True)
class Guard:
    column: str
    sign: int = 1
    """1 if the outcome must stay low, and -1 if it must stay high."""
    limit: float | None = None
    """None is the logger's own mean."""


def parse_limit(text: str, flag: str = "--forbid") -> Limit:
    found: list[Comparison] = []
    start = 0
    while start < len(text) <= _LONGEST and (match := _COMPARISON.match(text, start)):
        name, sign, value = match.groups()
        number = number_of(value)
        if (number is None and sign not in ("=", "==", "!=")) or not math.isfinite(number or 0):
            break
        if any(re.search(r"\sor\s", word, re.IGNORECASE) for word in (name, value) if word == _unquoted(word)):
            break
        found.append(
            Comparison(_unquoted(name), sign.replace("==", "="), _unquoted(value) if number is None else number)
        )
        start = match.end()
    if start < len(text) or not found or re.search(r"\sand\s*$", text, re.IGNORECASE):
        raise InputError(
            f"{flag} {quoted(text)} cannot be read. Write comparisons of a column with a value, such as dose > 40 or "
            f"channel = call, joined by 'and', in at most {_LONGEST} characters. For 'or', give {flag} again."
        )
    return tuple(found)


def parse_guard(text: str) -> Guard:
    if not re.search("[<>=]", text):
        return Guard(_unquoted(text.strip()))
    match parse_limit(text, "--guard"):
        case [Comparison(name, "<=" | "<" | ">=" | ">" as sign, float(limit))]:
            return Guard(name, 1 if "<" in sign else -1, limit)
    raise InputError(f"--guard {quoted(text)} must be a column, or 'COL <= X' or 'COL >= X'. Give one guard a flag.")


def limit_text(limit: Limit) -> str:
    return " and ".join(map(str, limit))


def _unquoted(word: str) -> str:
    return word[1:-1] if word[:1] in ("'", '"', "`") else word
