"""The spoken forms of what stands between two spaces."""

import re
import unicodedata
from functools import lru_cache
from itertools import islice, product

from wfstasr.language.written import english, other_languages
from wfstasr.language.written.signs import after_number, beginnings, names_of

_LONGEST_CHUNK = 32  # in characters; a longer one is read only by its letters
_MOST_FORMS = 64  # in each language
_OPENING = "\"'“”‘’«»„([{¿¡"
_CLOSING = "\"'“”‘’«»)]},;:!?….。、，！？"
_CURRENCY = r"r\$|[$£€¥₹₽₴]"
_WORD = r"[^\W\d_]+(?:[./'][^\W\d_]+)*"
_PIECE = re.compile(
    rf"(?P<minus>^-)?(?P<before>{_CURRENCY})?(?P<digits>(?:[0-9]+|(?<!\w)\.[0-9]+)(?:[.,:/][0-9]+)*)"
    rf"(?:(?P<after>{_CURRENCY})|(?P<ending>°[cf]?|'s|{_WORD}))?|°[cf]?|{_WORD}|[^\s_,:;!?'-]"
)
_FRACTION_SIGN = re.compile("[¼-¾⅐-⅞]")
_UNIT_SIGN = re.compile("[%°$£€]")
# Without its signs, each of these would be another number or quantity.
_SIGNED_NUMBER = re.compile(r"[0-9][.,:][0-9]|^[^\w.]*[-−.][$£€]?[0-9]|[¼-¾⅐-⅞%°$£€]")


def bare(chunk: str) -> str:
    """Write each sign in one way, and remove the punctuation around the chunk."""
    if not chunk.isascii():
        chunk = _FRACTION_SIGN.sub(r" \g<0>", chunk).replace("º", "°")
        chunk = unicodedata.normalize("NFKC", chunk).replace("⁄", "/").replace("’", "'")
        chunk = re.sub("[−‐‑–]", "-", chunk)
        chunk = re.sub(r"\d", lambda digit: str(int(digit[0])), chunk)
    return chunk.lower().lstrip(_OPENING).rstrip(_CLOSING).strip()


def _word_forms(word: str, language: str, is_marked: bool) -> list[str]:
    """The names of a word or sign, and then the word as it stands. Most signs may go unsaid."""
    found = list(names_of(word.replace(".", ""), language, is_marked))
    if language == "en" and ("." in word or "/" in word):
        found.append(word.replace(".", " dot ").replace("/", " slash "))
    if word[0].isalpha():
        return [*found, re.sub(r"[./]", " ", word)]
    return found if found and _UNIT_SIGN.match(word) else [*found, ""]


def _number_forms(piece: re.Match[str], language: str, has_dot: bool) -> list[str]:
    digits, ending = piece["digits"], piece["ending"] or ""
    currency = piece["before"] or piece["after"]
    if language == "en":
        minus: tuple[str, ...] = english.MINUS
        plain = english.plain(digits)
        special = english.inflected(digits, ending)
        if currency:
            plain, ending = english.money(digits, currency, ending), ""
    else:
        minus = other_languages.minus(language) if piece["minus"] else ()
        plain = other_languages.plain(digits, language)
        special = other_languages.inflected(digits, ending or ("." if has_dot else ""), language)
        if currency:
            plain = other_languages.money(digits, currency, language)
    if digits == "00" and piece.start():  # as in "7h00"
        plain.append("")
    if ending:
        units = after_number(list(filter(None, _word_forms(ending, language, True))), digits)
        plain = [f"{number} {unit}" for number in dict.fromkeys(plain) for unit in units]
    found = special + plain
    return [f"{sign} {each}" for each in found for sign in minus] if piece["minus"] else found


def _as_written(piece: re.Match[str]) -> str:
    """A piece with spaces between its parts, for the languages whose numbers have no names here."""
    if not piece["digits"]:
        return piece[0]
    digits = re.sub(r"[.,](?=[0-9]{3}(?![0-9]))", "", piece["digits"])
    digits = re.sub("[.,]", " point ", digits).replace(":", " ")
    parts = piece["minus"] and "minus", digits, piece["ending"], piece["before"], piece["after"]
    return " ".join(filter(None, parts))


@lru_cache(1 << 12)
def _forms(chunk: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    regular = bare(chunk)
    has_dot = chunk.rstrip(_CLOSING.replace(".", "")).endswith(".")
    pieces = list(_PIECE.finditer(regular))
    found: list[str] = []
    for language in _codes(languages):
        choices = [
            _number_forms(piece, language, has_dot)
            if piece["digits"]
            else _word_forms(piece[0], language, has_dot)
            for piece in pieces
        ]
        distinct = map(dict.fromkeys, choices)
        found += map(" ".join, islice(product(*distinct), _MOST_FORMS))
    written = " ".join(map(_as_written, pieces))
    found.append(_UNIT_SIGN.sub(lambda sign: f" {names_of(sign[0], 'en')[0]} ", written))
    forms = dict.fromkeys(" ".join(form.split()) for form in found)
    own = regular if is_read_by_letters(chunk) else ""
    return tuple(form for form in forms if form and form != own)


@lru_cache(1 << 8)
def _codes(languages: tuple[str, ...]) -> tuple[str, ...]:
    """The languages without their regions: "pt-BR" is "pt"."""
    return tuple(dict.fromkeys(re.split("[-_]", each.lower())[0] for each in languages))


@lru_cache(1 << 8)
def _beginnings(languages: tuple[str, ...]) -> frozenset[str]:
    return beginnings(_codes(languages))


def may_have_forms(beginning: str, languages: tuple[str, ...]) -> bool:
    """Whether a chunk that begins like this may turn out to have spoken forms."""
    if len(beginning) > _LONGEST_CHUNK:
        return False
    letters = beginning.lstrip(_OPENING + "-").rstrip(_CLOSING).replace("'", "")
    if letters.isalpha():
        return letters.lower() in _beginnings(languages)
    return True


def spoken_forms(chunk: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    """The ways to say a chunk in these languages, other than by its letters.

    Args:
        chunk: What stands between two spaces, with its punctuation, such as "$5.50,".
        languages: Codes such as "en". Those that are not known here add nothing.
    """
    return _forms(chunk, languages) if may_have_forms(chunk, languages) else ()


def is_read_by_letters(chunk: str) -> bool:
    """Whether a chunk means the same without its signs. "2.5" is not "25", nor "5%" "5"."""
    return chunk.isalpha() or len(chunk) > _LONGEST_CHUNK or not _SIGNED_NUMBER.search(chunk)
