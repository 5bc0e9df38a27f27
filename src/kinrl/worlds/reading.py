"""Reading Cassandra's `.pomdp` format."""

from difflib import get_close_matches
from itertools import product
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from kinrl.arrays import Floats
from kinrl.errors import InputError
from kinrl.files import PathLike
from kinrl.worlds.dynamics import row_of_entries
from kinrl.worlds.model import (
    MAX_ACTIONS,
    MAX_ENTRIES,
    MAX_OBSERVATIONS,
    MAX_REWARD,
    MAX_STATES,
    SUM_TOLERANCE,
    Pomdp,
    numbered,
    renormalized,
)
from kinrl.worlds.rules import ANY, Rules
from kinrl.worlds.tokens import END, NUMBER, SECTIONS, Tokens, quoted

MAX_FILE_BYTES = 256 << 20

_LIMITS = {"states": MAX_STATES, "actions": MAX_ACTIONS, "observations": MAX_OBSERVATIONS}
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}


def read_pomdp(path: PathLike) -> Pomdp:
    """Read a `.pomdp` file. An `InputError` names the line and the entry at fault."""
    file = Path(path)
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{file} is over {MAX_FILE_BYTES >> 20} MB. List only the entries that are not zero."
        )
    # Comments may hold any bytes; `Tokens` refuses a replaced byte anywhere else.
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        return _Reader(Tokens(lines, str(file))).read()


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.declared: set[str] = set()
        self.names: dict[str, tuple[str, ...]] = {}
        self.indices: dict[str, dict[str, int]] = {}
        self.tables: dict[str, Rules] = {}
        self.discount, self.sign = 1.0, 1.0
        self.start: Floats | None = None

    def read(self) -> Pomdp:
        while self.tokens.peek() != END:
            self._entry()
        for section in ("discount", *_LIMITS):
            if section not in self.declared:
                raise InputError(f"{self.tokens.source} has no '{section}:' line. Add one at the top.")
        transition, observation = self._distributions("T"), self._distributions("O")
        reward, observed_reward = self._rewards(transition, observation)
        states, actions, observations = (self.names[kind] for kind in _LIMITS)
        return Pomdp(
            states, actions, observations, self.discount, self._start_belief(),
            transition, observation, reward, observed_reward,
        )  # fmt: skip

    def _entry(self) -> None:
        tokens = self.tokens
        word = tokens.take()
        section = word.lower()
        if section not in SECTIONS:
            if NUMBER.fullmatch(word) and tokens.entry:
                raise tokens.error(f"{quoted(word)} is one number too many.")
            tokens.entry = []
            raise tokens.error(
                f"expected discount:, values:, states:, actions:, observations:, start:, T:, O: or R:, "
                f"found {quoted(word)}. A title or a note needs # before it."
            )
        tokens.entry = [word]
        manner = next((m for m in ("include", "exclude") if section == "start" and tokens.skip(m)), None)
        if not tokens.skip(":"):
            raise tokens.error(f"expected a colon after {quoted(word)}.")
        if section.upper() in _AXES:
            self._table_entry(section.upper())
            return
        if section in self.declared:
            raise tokens.error(f"{section} is already set. Give it once, before any T:, O: or R:.")
        self.declared.add(section)
        if section == "start":
            self.start = self._read_start(manner)
        elif section in _LIMITS:
            self._declare(section)
        elif section == "discount":
            self.discount = tokens.number("a number from 0 to 1")
            if not 0 <= self.discount <= 1:
                raise tokens.error(f"the discount must be from 0 to 1, not {self.discount:g}.")
        elif tokens.skip("cost"):
            self.sign = -1.0
        elif not tokens.skip("reward"):
            raise tokens.error(f"expected reward or cost, found {quoted(tokens.take())}.")

    def _words(self, limit: int, kind: str) -> list[str]:
        words: list[str] = []
        while not self.tokens.at_entry():
            words.append(self.tokens.take())
            if len(words) > limit:
                raise self.tokens.error(f"there may be at most {limit:,} {kind}.")
        if not words:
            raise self.tokens.error(f"no {kind} follow.")
        return words

    def _declare(self, kind: str) -> None:
        limit = _LIMITS[kind]
        names = tuple(self._words(limit, kind))
        if len(names) == 1 and NUMBER.fullmatch(names[0]):
            if not (names[0].isdigit() and 1 <= float(names[0]) <= limit):
                raise self.tokens.error(f"the count must be from 1 to {limit:,}, not {quoted(names[0])}.")
            names = numbered(int(float(names[0])))
        indices = {"*": ANY}
        for index, name in enumerate(names):
            if name in indices:
                raise self.tokens.error(f"{quoted(name)} is taken. Give each of the {kind} its own name.")
            if (NUMBER.fullmatch(name) and name != str(index)) or name == ":" or name[-1] in ",;":
                raise self.tokens.error(
                    f"{quoted(name)} cannot be a name. Give one count, or names that start with a letter "
                    "and have only spaces between them."
                )
            indices[name] = index
        # Another letter case is accepted as long as it cannot mean two names.
        folded = {name.lower(): index for name, index in indices.items()}
        by_number = {number: index for index, number in enumerate(numbered(len(names)))}
        self.names[kind] = names
        self.indices[kind] = by_number | (folded if len(folded) == len(indices) else indices) | indices
        if (
            "actions" in self.names
            and len(self.names["actions"]) * max(map(len, self.names.values())) > MAX_ENTRIES
        ):
            raise self.tokens.error(f"actions times states or observations may be at most {MAX_ENTRIES:,}.")

    def _count(self, kind: str) -> int:
        if kind not in self.names:
            raise self.tokens.error(f"'{kind}:' must come before this entry.")
        return len(self.names[kind])

    def _index(self, kind: str, word: str) -> int:
        indices = self.indices[kind]
        if word in indices:
            return indices[word]
        if word.isdigit() and (number := word.lstrip("0") or "0") in indices:
            return indices[number]
        names = self.names[kind]
        if word.lower() in indices and sum(name.lower() == word.lower() for name in names) == 1:
            return indices[word.lower()]
        near = get_close_matches(word[:40], names[:1000], 1) if not word.isdigit() else []
        cure = (
            f"Did you mean {near[0]!r}?"
            if near
            else f"Use a name, a number from 0 to {len(names) - 1}, or *."
        )
        raise self.tokens.error(f"{quoted(word)} is not one of the {kind}. {cure}")

    def _read_start(self, manner: str | None) -> Floats:
        count = self._count("states")
        words = self._words(MAX_STATES, "states or probabilities")
        if manner is None and len(words) == 1 and words[0].lower() == "uniform":
            return np.full(count, 1 / count)
        one_state = len(words) == 1 and words[0].isdigit() and (count > 1 or words[0] == "0")
        if manner is None and not one_state and any(word[0] in "0123456789.+-" for word in words):
            return self._start_vector(words, count)
        listed = np.zeros(count, bool)
        for word in set(words) if len(words) > count else words:
            listed[slice(None) if word == "*" else self._index("states", word)] = True
        chosen = ~listed if manner == "exclude" else listed
        if not chosen.any():
            raise self.tokens.error("this excludes every state. Leave at least one.")
        return chosen / chosen.sum()

    def _start_vector(self, words: list[str], count: int) -> Floats:
        for word in words:
            if not (NUMBER.fullmatch(word) and 0 <= float(word) <= 1 + SUM_TOLERANCE):
                raise self.tokens.error(
                    f"expected a probability such as 0.25, found {quoted(word)}. "
                    "To list states by number, write 'start include:'."
                )
        vector = np.array(words, float)
        if len(vector) != count:
            raise self.tokens.error(
                f"expected {count} probabilities, one for each state, found {len(vector)}."
            )
        if abs(vector.sum() - 1) > SUM_TOLERANCE:
            raise self.tokens.error(f"the probabilities sum to {vector.sum():.6g}, and must sum to 1.")
        return renormalized(csr_array(vector[None])).toarray()[0]

    def _start_belief(self) -> Floats:
        if self.start is None:
            self.declared.add("start")
            self.start = np.full(self._count("states"), 1 / self._count("states"))
        return self.start

    def _table(self, letter: str) -> Rules:
        if letter not in self.tables:
            self.tables[letter] = Rules(tuple(self._count(kind) for kind in _AXES[letter]))
        return self.tables[letter]

    def _table_entry(self, letter: str) -> None:
        tokens, table = self.tokens, self._table(letter)
        key: list[int] = []
        for kind in _AXES[letter]:
            if key and not tokens.skip(":"):
                break
            word = tokens.take()
            key.append(self._index(kind, word))
            tokens.entry.append(word[:40])
        free = table.shape[len(key) :]
        if len(free) > 2:
            raise tokens.error("a reward needs at least an action and a state, as in 'R: * : * : * : * 1'.")
        if free:
            self._block(letter, key, free)
        else:
            table.add(key, self._value(letter, ""), tokens.line)
        if len(table) > 2 * MAX_ENTRIES:
            raise tokens.error(f"{letter} has more than {MAX_ENTRIES:,} entries.")

    def _block(self, letter: str, key: list[int], free: tuple[int, ...]) -> None:
        """A row or a matrix. It replaces everything that it covers."""
        tokens, table = self.tokens, self.tables[letter]
        uniform = letter != "R" and tokens.skip("uniform")
        table.add(key + [ANY] * len(free), 1 / free[-1] if uniform else 0, tokens.line)
        if uniform:
            return
        if letter != "R" and len(free) == 2 and free[0] == free[1] and tokens.skip("identity"):
            for state in range(free[0]):
                table.add([*key, state, state], 1, tokens.line)
        elif letter == "T" and tokens.skip("reset"):
            start = self._start_belief()
            for state in np.flatnonzero(start).tolist():
                table.add([*key, *[ANY] * (len(free) - 1), state], start[state], tokens.line)
        else:
            size = f" (this entry needs {' by '.join(map(str, free))} numbers)"
            for cell in product(*map(range, free)):
                if value := self._value(letter, size):
                    table.add([*key, *cell], value, tokens.line)

    def _value(self, letter: str, size: str) -> float:
        if letter == "R":
            value = self.tokens.number("a reward" + size)
            if abs(value) > MAX_REWARD:
                raise self.tokens.error(f"a reward may be no larger than {MAX_REWARD:g}.")
        else:
            value = self.tokens.number("a probability" + size)
            if not 0 <= value <= 1 + SUM_TOLERANCE:
                raise self.tokens.error(f"a probability must be from 0 to 1, not {value:g}.")
        return value

    def _distributions(self, letter: str) -> csr_array:
        table, source = self._table(letter), self.tokens.source
        spans = table.spans()
        if spans.sum() > MAX_ENTRIES:
            raise InputError(
                f"{source}, line {table.line(int(spans.argmax()))}: {letter} would have {spans.sum():,.0f} "
                f"entries that are not zero, and may have {MAX_ENTRIES:,}. Use sparser rows."
            )
        actions, states, width = table.shape
        cells, values = table.nonzero_cells()
        matrix = csr_array((values, np.divmod(cells, width)), (actions * states, width))
        totals = matrix.sum(axis=1)
        wrong = np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)
        if len(wrong):
            action, state = np.divmod(wrong[:1], states)
            entry = f"'{letter}: {self.names['actions'][action[0]]} : {self.names['states'][state[0]]}'"
            line = table.line(table.last_match([action, state])[0])
            if not line:
                raise InputError(f"{source} has no entry for {entry}. Add its probabilities.")
            raise InputError(
                f"{source}, line {line} in {entry}: the probabilities sum to {totals[wrong[0]]:.6g}, "
                "and must sum to 1."
            )
        return renormalized(matrix)

    def _rewards(self, transition: csr_array, observation: csr_array) -> tuple[Floats, csr_array]:
        """Look up only the rewards that can be earned."""
        table = self._table("R")
        values = self.sign * table.values + 0.0
        actions, states = np.divmod(row_of_entries(transition), table.shape[1])
        edges = actions, states, transition.indices
        general = table.keys[:, 3] == ANY
        last = table.last_match(edges, general)
        reward = values[last]
        varied = np.flatnonzero(table.last_match(edges, ~general) > last)
        arrivals = actions[varied] * table.shape[1] + transition.indices[varied]
        if np.diff(observation.indptr)[arrivals].sum() > MAX_ENTRIES:
            raise InputError(
                f"{self.tokens.source}: over {MAX_ENTRIES:,} rewards depend on the observation. "
                "Write * for the observation where it makes no difference."
            )
        outcomes = observation[arrivals]
        owners = varied[row_of_entries(outcomes)]
        earned = values[table.last_match([*(axis[owners] for axis in edges), outcomes.indices])]
        # An edge that earns the same under every possible observation needs just one number.
        lowest, highest = (ufunc.reduceat(earned, outcomes.indptr[:-1]) for ufunc in (np.minimum, np.maximum))
        reward[varied] = np.where(lowest == highest, lowest, 0)
        kept = earned != reward[owners]
        places = owners[kept], outcomes.indices[kept]
        return reward, csr_array((earned[kept], places), (transition.nnz, table.shape[3]))
