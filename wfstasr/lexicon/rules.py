"""Phonological rules: reading the file that docs/pronunciations.md describes."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wfstasr._core.shipped import shipped
from wfstasr._core.storable import storable
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, read_text
from wfstasr.lexicon.alphabets import PhoneReader

BOUNDARY = -1
MAX_RULES, MAX_PLACES = 200, 8
_ARROWS, _NOTHING = ("->", "→"), ("0", "∅", "ε")
_PUNCTUATION = re.compile(r"->|//|[→()\[\]|/#=]|(?:(?!->)[^→()\[\]|/#=])+")


class Place(NamedTuple):
    """One place in a pattern: the phones, or BOUNDARY, that may stand there."""

    phones: tuple[int, ...]
    is_optional: bool = False


class Rule(NamedTuple):
    name: str
    before: list[Place]
    after: list[Place]  # a place with several phones pairs off with those of its twin in `before`
    left: list[Place]
    right: list[Place]
    probability: float


class _Line:
    """A cursor over the tokens of one line."""

    def __init__(
        self, text: str, where: str, reader: PhoneReader, classes: dict[str, tuple[int, ...]]
    ) -> None:
        self.where, self.reader, self.classes = where, reader, classes
        self.tokens: list[tuple[int, str]] = []
        for chunk in re.finditer(r"\S+", text):
            # X-SAMPA's phones contain punctuation, so a phone is never split.
            pieces = re.finditer(r"\S+" if reader.own(chunk[0]) else _PUNCTUATION, chunk[0])
            self.tokens += [(chunk.start() + piece.start() + 1, piece[0]) for piece in pieces]
        words = [token for _, token in self.tokens]
        if "//" in words:
            del self.tokens[words.index("//") :]
        self.tokens.append((len(text.partition("//")[0].rstrip()) + 1, ""))
        self.position = 0

    @property
    def token(self) -> str:
        return self.tokens[self.position][1]

    def error(self, problem: str, position: int | None = None) -> InputError:
        column = self.tokens[self.position if position is None else position][0]
        return InputError(f"{self.where}:{column}: {problem}")

    def accept(self, *tokens: str) -> bool:
        found = self.token.lower() in tokens
        self.position += found and bool(self.token)
        return found

    def expect(self, *tokens: str, what: str) -> None:
        if not self.accept(*tokens):
            found = f"'{self.token[:30]}'" if self.token else "the end of the line"
            raise self.error(f"expected {what} but found {found}")

    def symbol(self) -> tuple[int, ...]:
        token = self.token
        phones = (
            [BOUNDARY]
            if token == "#"
            else self.classes.get(token.lower()) or self.reader.variants(token)
        )
        if not phones and token.startswith("$"):
            raise self.error(
                f"the class {token[:30]} is not defined above; write '{token[:30]} = PHONE ...'"
            )
        if not phones:
            raise self.error(
                f"expected a phone of the model, a $class or # but found '{token[:30]}'"
            )
        self.position += 1
        return tuple(phones)

    def symbols(self, *ends: str) -> tuple[int, ...]:
        phones = self.symbol()
        while self.token not in (*ends, ""):
            self.accept("|")
            phones += self.symbol()
        return phones

    def pattern(self, is_context: bool) -> list[Place]:
        places: list[Place] = []
        if not is_context and not self.reader.own(self.token) and self.accept(*_NOTHING):
            return places
        while self.token.lower() not in (*_ARROWS, "/", "_", "optional", ""):
            start = self.position
            if self.accept("("):
                places.append(Place(self.symbols(")")))
                self.expect(")", what="')'")
            elif self.accept("["):
                places.append(Place(self.symbols("]"), is_optional=True))
                self.expect("]", what="']'")
            else:
                places.append(Place(self.symbol()))
            phones, is_optional = places[-1]
            if not is_context and (is_optional or (BOUNDARY in phones and len(phones) > 1)):
                raise self.error(
                    "only a context may have [optional] parts, or mix # with phones", start
                )
            if len(places) > MAX_PLACES:
                raise self.error(f"a pattern may have {MAX_PLACES} places at most", start)
        if not places and not is_context:
            raise self.error("expected phones, or 0 for none")
        return places

    def rule(self, name: str) -> Rule:
        if self.token.endswith(":") and not self.reader.own(self.token):
            name, self.position = self.token[:-1], 1
        before = self.pattern(is_context=False)
        self.expect(*_ARROWS, what="'->'")
        start, after = self.position, self.pattern(is_context=False)
        if (
            len({sum(place.phones == (BOUNDARY,) for place in side) for side in (before, after)})
            > 1
        ):
            raise self.error(
                "a rule must keep its word boundaries: put as many # after '->' as before", start
            )
        for place, twin in zip(after, [*before, *[Place(())] * len(after)]):
            if len(place.phones) > 1 and (
                len(place.phones) != len(twin.phones) or len(before) != len(after)
            ):
                raise self.error(
                    "a class after '->' needs one of its size at the same place before it", start
                )
        if not before and not after:
            raise self.error("the rule changes nothing", start)
        left: list[Place] = []
        right: list[Place] = []
        if self.accept("/"):
            left = self.pattern(is_context=True)
            self.expect("_", what="'_' between the left and right contexts")
            right = self.pattern(is_context=True)
        probability = self.probability() if self.accept("optional") else 1.0
        self.expect("", what="'/', 'optional' or the end of the line")
        return Rule(name, before, after, left, right, probability)

    def probability(self) -> float:
        if not self.token:
            return 0.5
        if not re.fullmatch(r"0?\.\d*[1-9]\d*", self.token):
            raise self.error(
                f"expected a probability between 0 and 1 but found '{self.token[:30]}'"
            )
        self.position += 1
        return float(self.tokens[self.position - 1][1])


@storable("RuleSet", "text phone_names source")
@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules for a model's phones, kept as their text."""

    text: str
    phone_names: list[str]
    source: str = "rules"

    def __post_init__(self) -> None:
        if not 0 < len(self.rules) <= MAX_RULES:
            raise InputError(
                f"{self.source}: there must be 1 to {MAX_RULES} rules, "
                "such as 'T -> 0 / S _ # optional 0.3'"
            )

    @classmethod
    def read(cls, path: FilePath, phone_names: list[str]) -> "RuleSet":
        """Read a rule file, or the shipped set that is called "english"."""
        path = (
            shipped("graphs/english.rules")
            if path == "english" and not Path(path).is_file()
            else path
        )
        parsed = cls(read_text(path), phone_names, str(path))
        return cls(parsed.text, phone_names)  # a stored graph should not tell where its rules lay

    @cached_property
    def rules(self) -> list[Rule]:
        reader, classes = PhoneReader(self.phone_names), dict[str, tuple[int, ...]]()
        rules = []
        for number, text in enumerate(self.text.split("\n"), 1):
            line = _Line(text, f"{self.source}:{number}", reader, classes)
            if not line.token or line.token == "#" or line.token.startswith(";;"):
                continue
            if line.token.startswith("$") and line.tokens[1][1] == "=":
                line.position = 2
                classes[line.tokens[0][1].lower()] = line.symbols()
            else:
                rules.append(line.rule(f"line {number}"))
        return rules
