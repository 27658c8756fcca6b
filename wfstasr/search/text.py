"""Reading a hypothesis's text against G, as it is written and as it may have been spoken.

Text is read a *chunk* at a time, which is what stands between two spaces. Its letters are spelled
through the graph as they come. When it ends, so are its spoken forms, such as "twelve" for "12".
"""

import codecs
import math
from typing import NamedTuple

from wfstasr._core.words import pattern
from wfstasr.acoustic.letters import SPACE, letters_of, word_letters
from wfstasr.language.written import is_read_by_letters, may_have_forms, spoken_forms
from wfstasr.search.walker import NOWHERE, Walker

_SPACE = bytes([SPACE])
_MOST_READINGS = 6
_BETWEEN_CHUNKS = r"([\s\p{Dash}_]+)"  # a slash parts words, but "1/2" is one chunk
_UNREAD_COST = 3.0  # a guess at what G will charge for a chunk that only its spoken forms can read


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
    """

    key: int = 0
    readings: tuple[Reading, ...] = ()
    before_chunk: tuple[Reading, ...] = ()
    chunk: str = ""
    first_token: int = 0
    undecoded: bytes = b""
    cost: float = 0.0


def _keyed(key: int, letters: bytes) -> int:
    for letter in letters:
        key = (key * 257 + letter) % 0x1FFFFFFFFFFFFFFF
    return key


class TextReader:
    """Takes texts a token further. Without a walker there is no G, and every text costs nothing."""

    def __init__(
        self, walker: Walker | None, languages: tuple[str, ...], word_penalty: float
    ) -> None:
        self.walker = walker
        self.languages = languages
        self._word_penalty = word_penalty
        self._parts = pattern(_BETWEEN_CHUNKS).split
        self.start = Text()
        if walker:
            first = (Reading(walker.start_cost, walker.start, None),)
            self.start = Text(0, first, first, cost=walker.start_cost)

    def _spell(
        self, readings: tuple[Reading, ...], letters: bytes, first_token: int, last_token: int
    ) -> tuple[Reading, ...]:
        if not self.walker or not letters:
            return readings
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
        best: dict[int, Reading] = {}
        for reading in self._spell(tuple(readings), _SPACE, last_token, last_token):
            if reading.walk not in best or reading.cost < best[reading.walk].cost:
                best[reading.walk] = reading
        penalty = self._word_penalty if has_letters else 0
        ranked = sorted(best.values(), key=lambda reading: reading.cost)[:_MOST_READINGS]
        kept = tuple(reading._replace(cost=reading.cost + penalty) for reading in ranked)
        return Text(key, kept, kept, cost=kept[0].cost if kept else math.inf)

    def _longer(self, text: Text, part: str, token: int) -> Text:
        letters, chunk = letters_of(part), text.chunk + part
        readings, cost = self._spell(text.readings, letters, token, token), text.cost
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
        if not self.walker:
            return text
        final = self.walker.final_cost
        endings = (each._replace(cost=each.cost + final(each.walk)) for each in text.readings)
        best = min(endings, key=lambda reading: reading.cost, default=None)
        return Text(text.key, (best,), cost=best.cost) if best else Text(cost=math.inf)
