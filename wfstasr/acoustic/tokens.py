"""A CTC model's tokens, and the letters or phones that each stands for."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from wfstasr._core.arrays import Array, offsets, require, require_array, require_below
from wfstasr._core.storable import storable
from wfstasr.errors import InputError, option, some_of
from wfstasr.formats.tokens import Declaration

# Phones that stand for any run of letters, with what each letter costs: those of a word that the
# language model lacks, of a grammar's garbage, and of any word when there is no language model.
SPELLED = "<spelled>"
GARBAGE = "<garbage>"
FREE = "<free>"
UNKNOWN = "<unk>"  # the word that the first and the last of them are pronunciations of
WILDCARDS = {SPELLED: 2.0, GARBAGE: 3.0, FREE: 0.0}

_BLANKS = ("<blank>", "<blk>", "<ctc_blank>", "[blank]", "<b>", "<pad>", "[pad]", "<eps>", "ε")
_LIKELY_BLANKS = ("blank", "_", "-")  # taken only as the first or the last token
_UNSPOKEN = (*_BLANKS, "<s>", "</s>", "<bos>", "<eos>", "<sos>", "<sos/eos>", "[cls]", "[sep]")
_SPACES = ("|", " ", "<space>", "[space]", "<sp>")
_WHOLE = re.compile(r"<.+>|\[.+\]")
_IPA_LETTERS = set("ɑæʌəɔɛɪʊʃʒθðŋɹɡː")
_MOST_PHONE_SIGNS = 150  # the IPA has about this many letters and marks
_MOST_ACCENTED_PHONES = 20
_NOT_PHONETIC = re.compile("[\u0400-\u1cff\u3040-\ud7ff]")  # scripts other than Latin and Greek
_BYTE_TOKENS = re.compile("(?:<0x[0-9A-F]{2}>)+")  # SentencePiece's, for letters that it lacks
# Byte-level pieces, which mark spaces by Ġ, move the bytes that do not print to 256 and up.
_UNPRINTED = [*range(33), *range(127, 161), 173]
_BYTE_NAMES = [chr(256 + _UNPRINTED.index(n) if n in _UNPRINTED else n) for n in range(256)]
_BYTE_OF = {name: byte for byte, name in enumerate(_BYTE_NAMES)}
# These scripts put no space between words.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese and Khmer
    "\u3001-\u312f\u31f0-\u31ff\uff66-\uff9f"  # kana, Bopomofo and their signs
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"  # Han
)


def _from_hex(tokens: str) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", tokens)).decode(errors="replace")


def blank_column(names: list[str], blank: int | str | None) -> int:
    """Find the blank: the one that is given, or else one by its usual names."""
    if isinstance(blank, str) and blank in names:
        return names.index(blank)
    if blank is not None:
        column = int(blank) if re.fullmatch(r"-?\d{1,9}", str(blank)) else len(names)
        require(abs(column + 0.5) < len(names), f"the blank '{blank}' is not a token or a column")
        return column % len(names)
    lower = [name.lower() for name in names]
    likely = [name for name in _LIKELY_BLANKS if name in lower[:1] + lower[-1:]]
    found = [lower.index(name) for name in (*_BLANKS, *likely) if name in lower]
    require(
        found,
        "none of the tokens is a blank; put a line <blank> at its column, or name it with "
        f"{option('blank', ...)}",
    )
    return found[0]


def _are_byte_level(names: list[str]) -> bool:
    """Ġ is a Maltese letter too, so it marks spaces only where the tokens are made of bytes."""
    plain = [name for name in names if not _WHOLE.fullmatch(name)]
    foreign = sum(not set(name) <= _BYTE_OF.keys() for name in plain)
    if any(re.match("Ġ.", name) for name in plain):
        has_other_marks = any(re.search("^▁|^##.|.@@$|</w>$", name) for name in plain)
        return not has_other_marks or foreign <= 0.01 * len(plain)  # bytes can spell ## too
    has_space = any(name.lower() in _SPACES for name in names)
    return "Ġ" in plain and not foreign and (len(plain) >= len(_BYTE_OF) or not has_space)


def _with_spaces(names: list[str], declared: Declaration) -> tuple[list[str], bool]:
    """The tokens with a space for each mark of a word's edge, and whether they are pieces."""
    if declared.delimiter in names and not any(re.match("▁.|##.", name) for name in names):
        return [" " if name == declared.delimiter else name for name in names], False
    if not (declared.has_letters or declared.has_phones) and _are_byte_level(names):
        return [name.replace("Ġ", " ") for name in names], True
    if any(name.startswith("▁") for name in names):
        return [name.replace("▁", " ") for name in names], True
    if any(re.fullmatch("##.+", name) for name in names):
        return [name[2:] if re.match("##.", name) else f" {name}" for name in names], True
    if any(re.fullmatch(".+@@", name) for name in names):
        return [name[:-2] if re.search(".@@$", name) else f"{name} " for name in names], True
    if any(name.endswith("</w>") for name in names):
        return [name.replace("</w>", " ") for name in names], True
    return [" " if name.lower() in _SPACES else name for name in names], False


def _is_ipa(signs: set[str]) -> bool:
    """An alphabet for many languages has the IPA's letters too, but among many others."""
    accented = sum(not unicodedata.is_normalized("NFD", sign) for sign in signs)
    return (
        len(signs & _IPA_LETTERS) > 7
        and len(signs) <= _MOST_PHONE_SIGNS
        and accented <= _MOST_ACCENTED_PHONES
        and not any(map(_NOT_PHONETIC.match, signs))
    )


def _are_phones(texts: list[str], declared: Declaration) -> bool:
    """Pieces are made of letters that are tokens too, which the A of the phone AA is not."""
    plain = [text for text in texts if not _WHOLE.fullmatch(text)]
    singles = set(texts)
    are_names = sum(not singles.issuperset(text) for text in plain) > 0.25 * len(plain)
    if declared.has_letters:  # people train this class on ARPAbet too
        return are_names and "".join(plain).isascii()
    return declared.has_phones or are_names or _is_ipa(set("".join(plain)))


@storable("Tokens", "phones first symbols blank space spells")
@dataclass(frozen=True, eq=False)
class Tokens:
    """Token t stands for `symbols[first[t] : first[t + 1]]`, which are indices into `phones`.

    `phones` has the tokens by column, then letters that are not tokens, then the WILDCARDS.
    """

    phones: list[str]
    first: Array
    symbols: Array
    blank: int
    space: int  # the symbol between words, or -1 if nothing marks their edges
    spells: bool  # False if the tokens are phones, and so need a lexicon

    def __post_init__(self) -> None:
        require_array(self.first, np.int64, (None,), "tokens")
        require(0 <= self.blank < len(self) <= len(self.phones), "the blank is not a token")
        require_array(self.symbols, np.int64, (self.first[-1],), "tokens' letters")
        require(self.first[0] == 0 and np.diff(self.first).min() >= 0, "the tokens are disordered")
        require_below(self.symbols, len(self.phones), "tokens' letters")
        require(-1 <= self.space < len(self.phones), "the space is not a letter")

    def __len__(self) -> int:
        return len(self.first) - 1

    @classmethod
    def of(
        cls,
        names: list[str],
        blank: int | str | None = None,
        are_phones: bool | None = None,
        declared: Declaration | None = None,
    ) -> "Tokens":
        declared = declared or Declaration()
        if blank is None and declared.blank in names:
            blank = declared.blank
        names = [name or "<blank>" for name in names]
        if twice := [f"'{name}'" for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"some tokens are listed twice: {some_of(twice)}; rename or remove")
        column = blank_column(names, blank)
        spoken = [
            n
            for n, name in enumerate(names)
            if n != column and (name == declared.delimiter or name.lower() not in _UNSPOKEN)
        ]
        texts, are_pieces = _with_spaces([names[n] for n in spoken], declared)
        require("".join(texts).strip(), "there are no letters, pieces or phones among the tokens")
        if are_phones is None:
            are_phones = not are_pieces and _are_phones(texts, declared)
        spells = not are_phones
        space = next((names[n] for n, text in zip(spoken, texts) if text == " "), " ")
        space = space.strip() or "<space>"
        number = {name.strip() or "<space>": n for n, name in enumerate(names)}
        require(len(number) == len(names), "two tokens are spaces; remove one")
        spellings: list[list[int]] = [[] for _ in names]
        for n, text in zip(spoken, texts):
            is_whole = not spells or _WHOLE.fullmatch(text.strip())
            parts = filter(None, re.split("( )", text)) if is_whole else text
            spellings[n] = [number.setdefault(p.strip() or space, len(number)) for p in parts]
        return cls(
            phones=[*number, *WILDCARDS],
            first=offsets(np.array(list(map(len, spellings)))),
            symbols=np.fromiter(chain.from_iterable(spellings), np.int64),
            blank=column,
            space=number[space] if " " in "".join(texts) else -1,
            spells=spells,
        )

    @cached_property
    def letters(self) -> dict[str, int]:
        """The symbols that words are made of."""
        return {self.phones[n]: n for n in np.unique(self.symbols).tolist() if n != self.space}

    @cached_property
    def unspaced(self) -> frozenset[int]:
        """The symbols beside which a word may end without a space, such as Han characters.

        A model that has them may have spaced Latin words too, so this goes letter by letter.
        """
        if not self.spells or not any(_UNSPACED.search(self.text([n])) for n in range(len(self))):
            return frozenset()
        if self._are_bytes:
            return frozenset(n for name, n in self.letters.items() if _BYTE_OF.get(name, 0) > 127)
        return frozenset(
            n
            for name, n in self.letters.items()
            if _UNSPACED.match(name) or re.fullmatch("<0x[89A-F].>", name)
        )

    @property
    def needs_spaces(self) -> bool:
        """Whether the model writes a space between all words."""
        return self.space >= 0 and not self.unspaced

    @cached_property
    def spellings(self) -> list[list[int]]:
        return [part.tolist() for part in np.split(self.symbols, self.first[1:-1])]

    @cached_property
    def _texts(self) -> list[str]:
        return ["".join(self.phones[n] for n in each if n != self.space) for each in self.spellings]

    def text(self, columns: list[int]) -> str:
        """The word that these tokens spell."""
        text = ("" if self.spells else " ").join(
            filter(None, map(self._texts.__getitem__, columns))
        )
        if self._are_bytes:
            return bytes(map(_BYTE_OF.get, text, repeat(ord("?")))).decode(errors="replace")
        return _BYTE_TOKENS.sub(lambda run: _from_hex(run[0]), text)

    @cached_property
    def _are_bytes(self) -> bool:
        return any(
            name.startswith("Ġ") and spelling[:1] == [self.space]
            for name, spelling in zip(self.phones, self.spellings)
        )

    def symbols_of(self, letter: str) -> list[int] | None:
        """A letter's symbol, or its bytes' if the model writes it so."""
        if self._are_bytes:
            names = [_BYTE_NAMES[byte] for byte in letter.encode(errors="replace")]
        elif letter in self.letters:
            names = [letter]
        else:
            names = [f"<0x{byte:02X}>" for byte in letter.encode(errors="replace")]
        return [self.letters[name] for name in names] if set(names) <= self.letters.keys() else None
