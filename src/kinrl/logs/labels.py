"""Labels are text. These are the few ways in which two spellings still mean the same."""

import difflib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "NaN", "nan", "NaT", "\\N"})
MISSING_NUMBERS = MISSING | {"na", "null", "None", "."}

TRUE_WORDS = {"true", "t", "yes", "y", "on", "wahr", "vrai", "verdadero", "ja", "oui"}
FALSE_WORDS = {"false", "f", "no", "n", "off", "falsch", "faux", "falso", "nein", "non"}
_BIT = re.compile(r"[01]([.,]0+)?(e[+-]?0+)?")
# No leading zeros and no long exponents: 007 and 525e5427 are names.
_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)([.,][0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_MOST_PIECES = 8


def truth_of(label: str) -> bool | None:
    word = label.casefold()
    if _BIT.fullmatch(word):
        return word[0] == "1"
    return True if word in TRUE_WORDS else False if word in FALSE_WORDS else None


def number_of(label: str) -> float | None:
    return float(label.replace(",", ".")) if _NUMBER.fullmatch(label) else None


def as_number(value: object) -> float | None:
    """A finite number, given as one or as text."""
    number = None if (text := text_of(value)) is None else number_of(text)
    return number if number is not None and math.isfinite(number) else None


def number_text(number: float) -> str:
    """The shortest text that reads back as the number: 3, not 3.0."""
    number = float(number)
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def text_of(value: object) -> str | None:
    """The label for a Python or NumPy value, or None where it is missing."""
    if value is None:
        return None
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else number_text(float(str(value)))
    text = str(value).strip()
    return None if text in MISSING else text


class Matcher:
    """Finds a value among labels: by its text, or else as the one label with the same number or truth."""

    def __init__(self, labels: Sequence[str | None]) -> None:
        self._by_text = {label: place for place, label in enumerate(labels)}
        named = [(place, label) for place, label in enumerate(labels) if label is not None]
        self._by_print = {_printed(label): place for place, label in named}
        self._by_number = _unambiguous((_plain_number(label), place) for place, label in named)
        truths = [(truth_of(label), place) for place, label in named]
        self._by_truth = _unambiguous(truths) if all(truth is not None for truth, _ in truths) else {}

    def find(self, value: object) -> int | None:
        if isinstance(value, str) and value in self._by_text:
            return self._by_text[value]
        text = text_of(value)
        if text is None or text in self._by_text:
            return self._by_text.get(text)
        if (place := self._by_print.get(_printed(text))) is not None:
            return place
        number = _plain_number(text)
        # As text, 1.10 may be a version and 1,10 a square, so only whole numbers are respelled.
        if isinstance(value, str) and number is not None and not number.is_integer():
            return None
        place = self._by_number.get(number)
        return self._by_truth.get(truth_of(text)) if place is None else place


class NameMatcher:
    """Finds a column or a sheet by its name, or else by that name in another letter case or spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._by_plain_name: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._by_plain_name.setdefault(plain_name(name), []).append(place)

    def candidates(self, name: str) -> list[int]:
        places = self._by_plain_name.get(plain_name(name), [])
        return [place for place in places if self._names[place] == name] or places

    def matching(self, pattern: str) -> list[int]:
        """`*` stands for any text and `?` for one character. Letter case counts if any name then matches."""
        pattern = pattern.replace("[", "[[]")
        for fold in (str, str.casefold):
            places = [
                place for place, name in enumerate(self._names) if name and fnmatchcase(fold(name), fold(pattern))
            ]
            if places:
                break
        return places


def plain_name(name: str) -> str:
    return re.sub(r"[\s_.-]+", " ", _printed(name).casefold()).strip()


def words_of(name: str) -> list[str]:
    """`totalCost_2` is total, cost and 2."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def split_known(text: str, separator: str, is_known: Callable[[str], bool]) -> list[str]:
    """The parts of a list, keeping whole any known name that has the separator in it."""
    pieces, parts, start = text.split(separator), [], 0
    while start < len(pieces):
        stops = range(min(len(pieces), start + _MOST_PIECES), start + 1, -1)
        stop = next((stop for stop in stops if is_known(separator.join(pieces[start:stop]).strip())), start + 1)
        parts.append(separator.join(pieces[start:stop]).strip())
        start = stop
    return parts


def listing(labels: Iterable[object], most: int = 12) -> str:
    shown = [quoted(label) for label in labels]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def quoted(label: object) -> str:
    text = str(label)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a space before it, or nothing."""
    by_case = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(name.casefold(), by_case, n=1, cutoff=cutoff)
    return f" Did you mean {quoted(by_case[near[0]])}?" if near else ""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _printed(label: str) -> str:
    return unicodedata.normalize("NFC", label).replace("\u00a0", " ")


def _plain_number(label: str) -> float | None:
    """Long digit strings are identifiers that a float would confuse with their neighbours."""
    number = number_of(label)
    return number if number is not None and abs(number) < 2**53 else None


def _unambiguous(pairs: Iterable[tuple[float | None, int]]) -> dict[float | None, int]:
    places: dict[float | None, list[int]] = {}
    for key, place in pairs:
        places.setdefault(key, []).append(place)
    return {key: found[0] for key, found in places.items() if key is not None and len(found) == 1}
