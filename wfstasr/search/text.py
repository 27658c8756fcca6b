"""Reading a hypothesis's text against G, as it is written and as it may have been spoken.

Text is read a *chunk* at a time, which is what stands between two spaces. Its letters are spelled
through the graph as they come. When it ends, so are its spoken forms, such as "twelve" for "12".
"""

import codecs
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from wfstasr._core.words import pattern
from wfstasr.acoustic.letters import SPACE, letters_of, word_letters
from wfstasr.language.written import is_read_by_letters, may_have_forms, spoken_forms
from wfstasr.search.walker import NOWHERE, Walker

_SPACE = bytes([SPACE])
_MOST_READINGS = 6
_BETWEEN_CHUNKS = r"([\s\p{Dash}_]+)"  # a slash parts words, but "1/2" is one chunk
_UNREAD_COST = 3.0  # a guess at what G will charge for a chunk that only its spoken forms can read


# A space that only one of the text and a grammar has costs this, so that the exact words win.
SPACING_COST = 5.0
_DIGITS = letters_of("0123456789")


class Spelled(NamedTuple):
    """A link in the chain of letters of a reading, with the tokens that wrote them."""

    before: "Spelled | None"
    letters: bytes
    first_token: int
    last_token: int


class Reading(NamedTuple):
    """One way through the graph for the text so far."""

    cost: float
    walk: int
    spelled: Spelled | None


class Text(NamedTuple):
    """A hypothesis's text so far.

    Attributes:
        key: A hash that is the same for texts that differ only in case and punctuation.
        readings: The ways through the graph with the open chunk as it is written.
        before_chunk: The ways up to the open chunk.
        chunk, first_token: The open chunk, and the number of the token that began it.
        undecoded: The first bytes of a character that the next token has to finish.
        cost: The best reading's cost, or a guess at it.
        is_ended: Whether that cost includes the end of the sentence.
    """

    key: int = 0
    readings: tuple[Reading, ...] = ()
    before_chunk: tuple[Reading, ...] = ()
    chunk: str = ""
    first_token: int = 0
    undecoded: bytes = b""
    cost: float = 0.0
    is_ended: bool = False


def _best(readings: Iterable[Reading]) -> tuple[Reading, ...]:
    """The best few readings in order, each of which has another walk."""
    best: dict[int, Reading] = {}
    for reading in sorted(readings, key=lambda reading: reading.cost):
        best.setdefault(reading.walk, reading)
    return tuple(best.values())[:_MOST_READINGS]


def _keyed(key: int, letters: bytes) -> int:
    for letter in letters:
        key = (key * 257 + letter) % 0x1FFFFFFFFFFFFFFF
    return key


def _last_letters(spelled: Spelled | None, letters: bytes) -> bytes:
    """The last two letters of a reading that goes on with `letters`. A space comes before all."""
    while spelled and len(letters) < 2:
        letters, spelled = spelled.letters + letters, spelled.before
    return (_SPACE + letters)[-2:]


def _may_part(before: bytes, letter: int, is_capital: bool) -> bool:
    """Whether a space may be put in. "ABC" may be three words, but neither "abc" nor "123"."""
    if SPACE in (before[-1], letter) or (before[-1] in _DIGITS and letter in _DIGITS):
        return False
    return is_capital or before[0] != SPACE


class TextReader:
    """Takes texts a token further. Without a walker there is no G, and every text costs nothing.

    Args:
        ignores_spaces: Whether "ice cream" and "icecream" match each other.
    """

    def __init__(
        self,
        walker: Walker | None,
        languages: tuple[str, ...],
        word_penalty: float,
        ignores_spaces: bool = False,
    ) -> None:
        self.walker = walker
        self.languages = languages
        self._word_penalty = word_penalty
        self._ignores_spaces = ignores_spaces
        self._parts = pattern(_BETWEEN_CHUNKS).split
        self.start = Text()
        if walker:
            first = (Reading(walker.start_cost, walker.start, None),)
            self.start = Text(0, first, first, cost=walker.start_cost)

    def _with_spaces(
        self, reading: Reading, letters: bytes, is_capital: bool
    ) -> Iterator[tuple[float, int, bytes]]:
        """The cost, walk and letters of each way to spell them, where spaces may be put in."""
        assert self.walker
        spell, ways = self.walker.spell, [(reading.cost, reading.walk, b"", letters)]
        for cost, walk, done, rest in islice(ways, _MOST_READINGS):  # which grows meanwhile
            while rest and walk != NOWHERE:
                letter, rest = rest[:1], rest[1:]
                more, after = spell(walk, _SPACE + letter)
                if after != NOWHERE and _may_part(
                    _last_letters(reading.spelled, done), letter[0], is_capital
                ):
                    ways.append((cost + more + SPACING_COST, after, done + _SPACE + letter, rest))
                more, walk = spell(walk, letter)
                cost, done = cost + more, done + letter
            if walk != NOWHERE:
                yield cost, walk, done

    def _spell(
        self,
        readings: tuple[Reading, ...],
        letters: bytes,
        first_token: int,
        last_token: int,
        is_capital: bool = False,
    ) -> tuple[Reading, ...]:
        if not self.walker or not letters:
            return readings
        if self._ignores_spaces and letters != _SPACE:
            return _best(
                Reading(cost, walk, Spelled(reading.spelled, spaced, first_token, last_token))
                for reading in readings
                for cost, walk, spaced in self._with_spaces(reading, letters, is_capital)
            )
        longer = []
        for cost, walk, spelled in readings:
            more, after = self.walker.spell(walk, letters)
            if after != NOWHERE:
                link = Spelled(spelled, letters, first_token, last_token)
                longer.append(Reading(cost + more, after, link))
        return tuple(longer)

    def closed(self, text: Text, last_token: int) -> Text:
        """The text with its open chunk ended. Its cost is infinite if G cannot read it."""
        if not text.chunk:
            return text
        has_letters = bool(word_letters(text.chunk))
        key = _keyed(text.key, _SPACE) if has_letters else text.key
        if not self.walker:
            return Text(key, cost=text.cost + (self._word_penalty if has_letters else 0))
        readings = list(text.readings) if is_read_by_letters(text.chunk) else []
        for form in spoken_forms(text.chunk, self.languages):
            letters = word_letters(form)
            readings += self._spell(text.before_chunk, letters, text.first_token, last_token)
        ended = list(self._spell(tuple(readings), _SPACE, last_token, last_token))
        if self._ignores_spaces:  # the next chunk may go on with the word, but not with a number
            ended += [
                reading._replace(cost=reading.cost + SPACING_COST)
                for reading in readings
                if _last_letters(reading.spelled, b"")[-1] not in _DIGITS
            ]
        penalty = self._word_penalty if has_letters else 0
        kept = tuple(reading._replace(cost=reading.cost + penalty) for reading in _best(ended))
        return Text(key, kept, kept, cost=kept[0].cost if kept else math.inf)

    def _longer(self, text: Text, part: str, token: int) -> Text:
        letters, chunk = letters_of(part), text.chunk + part
        readings = self._spell(text.readings, letters, token, token, chunk.isupper())
        cost = text.cost
        if self.walker:
            cost = min((reading.cost for reading in readings), default=math.inf)
            guess = text.before_chunk[0].cost + _UNREAD_COST
            if guess < cost and may_have_forms(chunk, self.languages):
                cost = guess
        first = text.first_token if text.chunk else token
        key = _keyed(text.key, letters)
        if letters and not is_read_by_letters(chunk):
            key = _keyed(key, b"\xff")  # no letter has this number, so "2.5" differs from "25"
        return Text(key, readings, text.before_chunk, chunk, first, b"", cost)

    def after(self, text: Text, piece: bytes, token: int) -> Text:
        """The text after a piece, which is its token number `token`. Its cost may be infinite."""
        data = text.undecoded + piece
        characters, used = codecs.utf_8_decode(data, "replace", False)
        for number, part in enumerate(self._parts(characters)):
            if text.cost == math.inf:
                break
            if number % 2 and part.endswith(("-", "−")) and (not text.chunk or len(part) > 1):
                # A dash that begins a chunk may be a minus sign.
                text = self.closed(text, max(token - 1, text.first_token))
                text = self._longer(text, "-", token) if text.cost < math.inf else text
            elif number % 2:
                text = self.closed(text, max(token - 1, text.first_token))
            elif part:
                text = self._longer(text, part, token)
        return text._replace(undecoded=data[used:])

    def ended(self, text: Text) -> Text:
        """A closed text with only its best reading that ends a sentence, if it has one."""
        if not self.walker or text.is_ended:
            return text
        final = self.walker.final_cost
        endings = (each._replace(cost=each.cost + final(each.walk)) for each in text.readings)
        best = min(endings, key=lambda reading: reading.cost, default=None)
        return (
            Text(text.key, (best,), cost=best.cost, is_ended=True) if best else Text(cost=math.inf)
        )
