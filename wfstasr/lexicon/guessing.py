"""Pronunciations for words that a lexicon lacks."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice, product

import numpy as np

from wfstasr._core.arrays import changes, require
from wfstasr.errors import some_of
from wfstasr.formats import cache
from wfstasr.formats.files import FilePath
from wfstasr.language.written.numbers import UNITS
from wfstasr.language.written.other_languages import language_of_numbers
from wfstasr.language.written.signs import names_of
from wfstasr.language.written.text import SIGNS
from wfstasr.lexicon.alphabets import ENGLISH, PhoneReader
from wfstasr.lexicon.g2p.model import G2P, MAX_LETTERS, Guess, letters_of
from wfstasr.lexicon.lexicon import MAX_PHONES_PER_WORD, Lexicon
from wfstasr.lexicon.spelling import Part, Reading, is_quantity, readings, without_accents

G2pSource = G2P | FilePath | None

_LETTER_NAMES = dict(
    zip(
        "abcdefghijklmnopqrstuvwxyz",
        "EY,B IY,S IY,D IY,IY,EH F,JH IY,EY CH,AY,JH EY,K EY,EH L,EH M,EH N,OW,P IY,K Y UW,AA R,"
        "EH S,T IY,Y UW,V IY,D AH B AH L Y UW,EH K S,W AY,Z IY".split(","),
    )
)
_HISSING = {"S", "Z", "SH", "ZH", "CH", "JH"}
_VOICELESS = {"P", "T", "K", "F", "TH"}
_MOST_SOUNDS_OF_A_NUMBER = 24
_NEXT_READING = 0.6  # how likely each way to read a word is, against the one before
_FEWEST_TO_TRAIN = 500
_MOST_TO_TRAIN = 200_000
_SAMPLE = 200


def _trained(lexicon: Lexicon) -> G2P:
    """A huge lexicon gives a sample of its best pronunciations, since somebody is waiting."""
    if len(lexicon) > _MOST_TO_TRAIN:
        order = np.lexsort((lexicon.cost, lexicon.word))
        best = order[changes(lexicon.word[order])]
        lexicon = lexicon.select(best[:: -(-len(best) // _MOST_TO_TRAIN)])
    return G2P.train(lexicon)


class Pronouncer:
    """Reads words aloud in a lexicon's phones, from the parts of them that it has and by G2P.

    It reads digits, initialisms, hyphens and CamelCase as people do, which `G2P` alone does not.

    Args:
        lexicon: The known words, and the phones to answer in.
        g2p: A G2P model or its file. By default an English lexicon gets the English model, and any
            other gets one that is trained from it.

    Attributes:
        lexicon: The lexicon that was given.
        guesses: Whether what it makes up is a guess, and so is worth checking.

    Example:
        >>> import wfstasr
        >>> wfstasr.Pronouncer.of_g2p(None).pronounce(["B2"])
        [[('B IY... T UW...', ...)]]
    """

    guesses = True

    def __init__(self, lexicon: Lexicon, g2p: G2pSource = None) -> None:
        self.lexicon = lexicon
        self._source = g2p
        self._reader = PhoneReader(lexicon.phone_names)

    @classmethod
    def of_g2p(cls, g2p: G2pSource) -> "Pronouncer":
        """Make a pronouncer that knows no words, and answers in a G2P model's own phones.

        Args:
            g2p: The model or its file, or None for the English one.

        Returns:
            The pronouncer.

        Raises:
            InputError: If the file is not a G2P model.
        """
        if g2p is None:
            g2p = G2P.english()
        model = g2p if isinstance(g2p, G2P) else G2P.load(g2p)
        return cls(Lexicon.from_pronunciations([], model.phone_names), model)

    @cached_property
    def _english_phones(self) -> dict[str, list[int]]:
        """The lexicon's phone for each of ARPAbet's, where it has one."""
        return {name: phones for name, phones in self._reader.read(ENGLISH).items() if phones}

    def _sounds_english(self) -> bool:
        """Tell whether the lexicon has English phones, and mostly agrees with English G2P."""
        lexicon = self.lexicon
        if len(self._english_phones) < 0.75 * len(ENGLISH):
            return False
        if len(lexicon.words) < _FEWEST_TO_TRAIN:
            return True
        words = lexicon.words[:: len(lexicon.words) // _SAMPLE]
        model = G2P.english()
        ours = [self._english_phones.get(name, [-1])[0] for name in model.phone_names]
        right = sum(
            tuple(ours[p] for p in phones) in map(lexicon.phones_of, lexicon.numbers_of(word))
            for word, guesses in zip(words, model.predict(words))
            for phones, _ in guesses
        )
        return right > 0.6 * len(words)

    @cached_property
    def g2p(self) -> G2P:
        """The G2P model, which is loaded or trained when it is first needed."""
        if self._source is not None:
            return self._source if isinstance(self._source, G2P) else G2P.load(self._source)
        if self._sounds_english():
            return G2P.english()
        return cache.cached("g2p", "lexicon", G2P, lambda: _trained(self.lexicon), self.lexicon)

    @cached_property
    def _our_phones(self) -> list[list[int]]:
        reading = self._reader.read(self.g2p.phone_names)
        lacking = [name for name, phones in reading.items() if not phones]
        require(
            2 * len(lacking) < len(reading),
            f"the G2P model's phones ({some_of(lacking)}) are not the acoustic model's; train it "
            "on a lexicon for that model",
        )
        return [phones or [] for phones in reading.values()]

    @cached_property
    def language(self) -> str | None:
        """The language whose names for small numbers the lexicon has, if there is one."""
        if (self.lexicon.find(UNITS[2:10]) >= 0).all():
            return "en"
        return language_of_numbers(lambda words: int((self.lexicon.find(words) >= 0).sum()))

    def _language_for(self, word: str) -> str | None:
        """Finding the language takes a moment, which plain words are spared."""
        return self.language if SIGNS.search(word) and not self.g2p.is_english else None

    def abbreviations(self, words: Sequence[str], are_marked: bool) -> Lexicon:
        """Pronounce what some words may stand for, as "oz" does for "ounce".

        Args:
            words: Any words.
            are_marked: Whether single letters count too, and words such as "no" and "in".

        Returns:
            A lexicon of those words that are abbreviations, without their own sounds.
        """
        language = self.language if self.guesses else "en"
        rows = []
        for word in words:
            key = word.lower().replace(".", "")
            if language and key.isalpha() and (are_marked or len(key) > 1):
                names = [name.replace(" ", "-") for name in names_of(key, language, are_marked)]
                guesses = self.guess(names, 1) if names else []
                rows += [(word, phones, _NEXT_READING) for each in guesses for phones, _ in each]
        return Lexicon.from_pronunciations(rows, self.lexicon.phone_names)

    def _in_arpabet(self, names: str) -> list[Guess]:
        known = [self._english_phones.get(name) for name in names.split()]
        return [(tuple(phones[0] for phones in known if phones), 1.0)] if all(known) else []

    def _ending(self, phones: tuple[int, ...]) -> tuple[int, ...]:
        """The sound of 's after these phones."""
        last = {name for name, own in self._english_phones.items() if own == list(phones[-1:])}
        if last & _HISSING:
            endings = self._in_arpabet("IH Z")
        else:
            endings = self._in_arpabet("S" if last & _VOICELESS else "Z")
        return endings[0][0] if endings else ()

    def _listed(self, word: str) -> list[Guess]:
        lexicon = self.lexicon
        plain = without_accents(word) if self.g2p.is_english and not word.isascii() else word
        numbers = (lexicon.numbers_of(word) or lexicon.numbers_of(plain)) if lexicon else []
        return [(lexicon.phones_of(n), math.exp(-lexicon.cost[n])) for n in numbers]

    def _spellable(self, word: str) -> str:
        """The word in the letters that G2P knows, as far as dropping marks can make it so."""
        letters = letters_of(word)
        alphabet = self.g2p.alphabet
        if alphabet.issuperset(letters):
            return letters
        return "".join(c if c in alphabet else without_accents(c).replace("'", "") for c in letters)

    def _say_parts(self, parts: Iterable[Part], count: int) -> dict[Part, list[Guess]]:
        """Pronounce each part by its letter's name, from the lexicon, or failing those by G2P."""
        said = {}
        for part in parts:
            name = _LETTER_NAMES.get(without_accents(part.text)) if part.is_letter else None
            by_name = self._in_arpabet(name) if name else []
            said[part] = by_name or self._listed(part.text)
        unknown = [part for part, guesses in said.items() if not guesses]
        predicted = self.g2p.predict([self._spellable(part.text) for part in unknown], count)
        for part, guesses in zip(unknown, predicted):
            for phones, chance in guesses:
                ours = [self._our_phones[phone] for phone in phones]
                if all(ours):
                    said[part].append((tuple(chain.from_iterable(ours)), chance))
        return said

    def _combined(
        self, ways: list[Reading], said: dict[Part, list[Guess]], count: int
    ) -> list[Guess]:
        """Join the parts' pronunciations for each way to read a word, and keep the likeliest."""
        chances: dict[tuple[int, ...], float] = {}
        for rank, reading in enumerate(ways):
            parts = [said.get(part, [((), 1.0)]) for part in reading]
            for choice in islice(product(*parts), 8 * count):
                phones: tuple[int, ...] = ()
                chance = _NEXT_READING**rank
                for sound, share in choice:
                    phones += sound or self._ending(phones)
                    chance *= share
                chances[phones] = max(chance, chances.get(phones, 0))
        total = max(1.0, sum(chances.values()))
        return [
            (p, chances[p] / total)
            for p in sorted(chances, key=chances.__getitem__, reverse=True)[:count]
        ]

    def guess(self, words: Sequence[str], count: int = 3, least: float = 0.2) -> list[list[Guess]]:
        """Guess pronunciations, as numbers of the lexicon's phones.

        Args:
            words: The words as they are written.
            count: The most pronunciations for a word, from 1 to 100.
            least: How likely each must be, as a share of the probability of the word's best.

        Returns:
            For each word, a list of (phones, probability), the likeliest first. It may be empty.
                The probabilities are shares of all the pronunciations that were considered.

        Raises:
            InputError: If `count` is out of range, or the G2P model has other phones.
        """
        capitals_matter = len(words) < 20 or not all(word == word.upper() for word in words)
        is_english = self.g2p.is_english
        ways = [
            readings(w, is_english, capitals_matter, self._language_for(w))
            if len(w) <= MAX_LETTERS
            else []
            for w in words
        ]
        said = self._say_parts(
            dict.fromkeys(p for way in ways for r in way for p in r if p.text != "'s"), count
        )
        found = (self._combined(way, said, count) for way in ways)
        return [
            [(p, c) for p, c in g if c >= least * g[0][1] and 0 < len(p) <= MAX_PHONES_PER_WORD]
            for g in found
        ]

    def pronounce(self, words: Sequence[str], count: int = 1) -> list[list[tuple[str, float]]]:
        """Guess pronunciations, as text.

        Args:
            words: The words as they are written.
            count: The most pronunciations for a word, from 1 to 100.

        Returns:
            For each word, a list of (phones, probability), the likeliest first. It may be empty.

        Raises:
            InputError: As for `guess`.
        """
        names = self.lexicon.phone_names
        guesses = self.guess(words, count, least=0)
        return [[(" ".join([names[p] for p in phones]), c) for phones, c in g] for g in guesses]

    def lexicon_for(self, words: Sequence[str]) -> tuple[Lexicon, list[str]]:
        """Guess a lexicon for some words.

        Args:
            words: The words as they are written.

        Returns:
            A lexicon in which each word's best guess has probability 1, and the words with none.
        """
        guesses = self.guess(words) if words else []
        quantities = [n for n, word in enumerate(words) if is_quantity(word, "en")]
        if quantities:  # each of their readings is as much the word as the first
            every = self.guess([words[n] for n in quantities], _MOST_SOUNDS_OF_A_NUMBER, least=0)
            for number, found in zip(quantities, every):
                guesses[number] = [(p, max(c, found[0][1] / 10)) for p, c in found]
        rows = [
            (w, phones, chance / g[0][1]) for w, g in zip(words, guesses) for phones, chance in g
        ]
        failed = [word for word, guess in zip(words, guesses) if not guess]
        return Lexicon.from_pronunciations(rows, self.lexicon.phone_names), failed

    def pronunciations(self, words: Sequence[str]) -> list[list[tuple[int, ...]]]:
        """Return each word's pronunciations as phone numbers, from the lexicon or guessed."""
        lexicon = self.lexicon
        return [
            [lexicon.phones_of(n) for n in (lexicon.numbers_of(word) if lexicon else ())]
            or [phones for phones, _ in guesses]
            for word, guesses in zip(words, self.guess(words))
        ]

    def problem(self, words: Sequence[str]) -> str:
        """Say that these words cannot be pronounced, and what to do about it."""
        return unpronounceable(words)

    def entries_for(self, words: Sequence[str]) -> tuple[Lexicon, list[str], list[str]]:
        """Look words up, and guess those that the lexicon lacks.

        Args:
            words: The words as they are written.

        Returns:
            A lexicon of the words, those that were guessed, and those that could not be.
        """
        found = self.lexicon.find(words)
        guessed, failed = self.lexicon_for([word for word, n in zip(words, found) if n < 0])
        listed = self.lexicon.respelled(
            [word for word, n in zip(words, found) if n >= 0], found[found >= 0]
        )
        return listed + guessed, list(guessed.words) if self.guesses else [], failed


def unpronounceable(words: Sequence[str], shown: int = 8) -> str:
    return f"cannot pronounce {some_of(map(repr, words), shown)}; write the phones in a lexicon"
