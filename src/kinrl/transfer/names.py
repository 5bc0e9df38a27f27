"""The names of a task's states and actions."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from kinrl.errors import InputError

Name = str | int
JOINER = "/"
"""Between the parts of a state that is seen as several values."""


@dataclass(frozen=True)
class Names:
    kind: str
    """What they name, for messages: "state" or "action"."""
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> str:
        return self.labels[index]

    def __contains__(self, name: Name) -> bool:
        return str(name) in self._indices or _folded(str(name)) in self._indices

    @cached_property
    def _indices(self) -> dict[str, int]:
        """Each label as spelt, and without its case and outer spaces where that leaves no doubt."""
        spellings: dict[str, list[int]] = {}
        for index, label in enumerate(self.labels):
            spellings.setdefault(_folded(label), []).append(index)
        loose = {folded: found[0] for folded, found in spellings.items() if len(found) == 1}
        return loose | {label: index for index, label in enumerate(self.labels)}

    def index(self, name: Name) -> int:
        text = str(name)
        if text not in self:
            raise InputError(f"There is no {self.kind} {text!r}. {suggestion(text, self.labels)}")
        return self._indices[text if text in self._indices else _folded(text)]

    def written(self, index: int) -> str:
        """The name as an expression must spell it."""
        label = self.labels[index]
        if re.fullmatch(r"[\w.-]+", label):
            return label
        return "'" + label.replace("'", "''") + "'"


def suggestion(wrong: str, known: tuple[str, ...]) -> str:
    if close := get_close_matches(wrong, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of {', '.join(map(repr, known[:12]))}{' and so on' if len(known) > 12 else ''}."


def _folded(text: str) -> str:
    return text.strip().casefold()
