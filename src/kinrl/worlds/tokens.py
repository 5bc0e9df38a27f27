"""The words of a `.pomdp` file, with their line numbers."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from kinrl.errors import InputError

END = ""
SECTIONS = ("discount", "values", "states", "actions", "observations", "start", "t", "o", "r")
NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_WORD = re.compile(r"[^\s:]+|:")
_LONG_LINE = 1 << 20


class Tokens:
    """A stream of words that looks ahead, and raises errors that name the line and the entry."""

    def __init__(self, lines: Iterable[str], source: str) -> None:
        self.source = source
        self.line = 1
        """Of the last word taken."""
        self.entry: list[str] = []
        """The head of the entry being read, such as T, listen, left."""
        self._words = self._split(lines)
        self._ahead: deque[tuple[str, int]] = deque()

    def peek(self, distance: int = 0) -> str:
        while len(self._ahead) <= distance:
            self._ahead.append(next(self._words, (END, self.line)))
        return self._ahead[distance][0]

    def take(self) -> str:
        word, self.line = self._ahead.popleft() if self._ahead else next(self._words, (END, self.line))
        return word

    def skip(self, word: str) -> bool:
        """Take the next word if it is this one, in any letter case."""
        found = self.peek().lower() == word
        if found:
            self.take()
        return found

    def at_entry(self) -> bool:
        """At the end, or at a word that opens an entry. Only the colon tells such a word from a name."""
        if self.peek().lower() == "start" and self.peek(1).lower() in ("include", "exclude"):
            return self.peek(2) == ":"
        return self.peek() == END or self.peek(1) == ":"

    def number(self, wanted: str) -> float:
        word = self.take()
        if not NUMBER.fullmatch(word):
            cure = " Write a decimal point, and only spaces between numbers." if "," in word else ""
            raise self.error(f"expected {wanted}, found {quoted(word)}.{cure}")
        return float(word)

    def error(self, problem: str) -> InputError:
        entry = f" in '{self.entry[0]}: {' : '.join(self.entry[1:])}".rstrip() + "'" if self.entry else ""
        return InputError(f"{self.source}, line {self.line}{entry}: {problem}")

    def _split(self, lines: Iterable[str]) -> Iterator[tuple[str, int]]:
        for number, line in enumerate(lines, 1):
            text = line.partition("#")[0]
            if "\ufffd" in text or "\0" in text:
                raise InputError(f"{self.source}, line {number}: this is not UTF-8 text. Save it as UTF-8.")
            # A whole model may stand on one line, whose words are better not held at once.
            long = len(text) > _LONG_LINE
            for word in (m[0] for m in _WORD.finditer(text)) if long else text.replace(":", " : ").split():
                yield word, number


def quoted(word: str) -> str:
    return "the end of the file" if word == END else repr(word[:40] + "..." * (len(word) > 40))
