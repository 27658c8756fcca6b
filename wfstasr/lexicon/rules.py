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
MAX_RULES = 200
MAX_PLACES = 8
_ARROWS = ("->", "→")
_NOTHING = ("0", "∅", "ε")
_PUNCTUATION = re.compile(r"->|//|[→()\[\]|/#=]|(?:(?!->)[^→()\[\]|/#=])+")


class Place(NamedTuple):
    """One place in a pattern: the phones, or BOUNDARY, that may stand there."""

    phones: tuple[int, ...]
    is_optional: bool = False


class Rule(NamedTuple):
    """Rewrites `before` as `after`, with some probability, between `left` and `right`."""

    name: str
    before: list[Place]
    after: list[Place]  # a place with several phones pairs off with those of its twin in `before`
    left: list[Place]
    right: list[Place]
    probability: float


class _Line:
    """A cursor over the lexemes of one line."""

    def __init__(
        self, text: str, where: str, reader: PhoneReader, classes: dict[str, tuple[int, ...]]
    ) -> None:
        self.where = where
        self.reader = reader
        self.classes = classes
        self.lexemes: list[tuple[int, str]] = []
        for chunk in re.finditer(r"\S+", text):
            # X-SAMPA's phones contain punctuation, so a phone is never split.
            pieces = re.finditer(r"\S+" if reader.own(chunk[0]) else _PUNCTUATION, chunk[0])
            self.lexemes += [(chunk.start() + piece.start() + 1, piece[0]) for piece in pieces]
        words = [lexeme for _, lexeme in self.lexemes]
        if "//" in words:
            del self.lexemes[words.index("//") :]
        self.lexemes.append((len(text.partition("//")[0].rstrip()) + 1, ""))
        self.position = 0

    @property
    def lexeme(self) -> str:
        return self.lexemes[self.position][1]

    def error(self, problem: str, position: int | None = None) -> InputError:
        column = self.lexemes[self.position if position is None else position][0]
        return InputError(f"{self.where}:{column}: {problem}")

    def accept(self, *lexemes: str) -> bool:
        found = self.lexeme.lower() in lexemes
        if found and self.lexeme:  # The cursor stays on the empty lexeme that ends the line.
            self.position += 1
        return found

    def expect(self, *lexemes: str, what: str) -> None:
        if not self.accept(*lexemes):
            found = f"'{self.lexeme[:30]}'" if self.lexeme else "the end of the line"
            raise self.error(f"expected {what} but found {found}")

    def symbol(self) -> tuple[int, ...]:
        lexeme = self.lexeme
        phones = (
            [BOUNDARY]
            if lexeme == "#"
            else self.classes.get(lexeme.lower()) or self.reader.variants(lexeme)
        )
        if not phones and lexeme.startswith("$"):
            raise self.error(
                f"the class {lexeme[:30]} is not defined above; write '{lexeme[:30]} = PHONE ...'"
            )
        if not phones:
            raise self.error(
                f"expected a phone of the model, a $class or # but found '{lexeme[:30]}'"
            )
        self.position += 1
        return tuple(phones)

    def symbols(self, *ends: str) -> tuple[int, ...]:
        phones = self.symbol()
        while self.lexeme not in (*ends, ""):
            self.accept("|")
            phones += self.symbol()
        return phones

    def pattern(self, is_context: bool) -> list[Place]:
        places: list[Place] = []
        if not is_context and not self.reader.own(self.lexeme) and self.accept(*_NOTHING):
            return places
        while self.lexeme.lower() not in (*_ARROWS, "/", "_", "optional", ""):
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
        if self.lexeme.endswith(":") and not self.reader.own(self.lexeme):
            name = self.lexeme[:-1]
            self.position = 1
        before = self.pattern(is_context=False)
        self.expect(*_ARROWS, what="'->'")
        start = self.position
        after = self.pattern(is_context=False)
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
        if not self.lexeme:
            return 0.5
        if not re.fullmatch(r"0?\.\d*[1-9]\d*", self.lexeme):
            raise self.error(
                f"expected a probability between 0 and 1 but found '{self.lexeme[:30]}'"
            )
        self.position += 1
        return float(self.lexemes[self.position - 1][1])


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
        reader = PhoneReader(self.phone_names)
        classes = dict[str, tuple[int, ...]]()
        rules = []
        for number, text in enumerate(self.text.split("\n"), 1):
            line = _Line(text, f"{self.source}:{number}", reader, classes)
            if not line.lexeme or line.lexeme == "#" or line.lexeme.startswith(";;"):
                continue
            if line.lexeme.startswith("$") and line.lexemes[1][1] == "=":
                line.position = 2
                classes[line.lexemes[0][1].lower()] = line.symbols()
            else:
                rules.append(line.rule(f"line {number}"))
        return rules
