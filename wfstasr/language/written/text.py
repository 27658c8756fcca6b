"""The spoken forms of running text, in which a form may need its neighbours to be known."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wfstasr.language.written.english import MONTHS
from wfstasr.language.written.forms import bare, spoken_forms
from wfstasr.language.written.numbers import SCALES
from wfstasr.language.written.signs import after_number, joined, names_of

#: Text without any of these has nothing to read aloud.
SIGNS = re.compile(r"[\d%°$£€&¼-¾⅐-⅞]")
# A name such as "mp3" stays a word, and so does a class such as "$contact".
_FORM = re.compile(r"[-$£€.']*\d|[%°$£€]$|°|\w*&\w*$")
_DAY = re.compile(r"0?[1-9]|[12]\d|3[01]")
_SUM = re.compile(r"([$£€])([\d.,]+)")
_BEFORE_NUMBERS = ("no.", "vol.", "apt.", "approx.")
_PHRASE_END = tuple(",;:!?")


class Written(NamedTuple):
    """The chunks `first:end` of a text, and the ways to say them, the likeliest first."""

    first: int
    end: int
    forms: list[str]


def sayable_forms(chunk: str, language: str) -> list[str]:
    """A chunk's spoken forms that are all words. Hardly anybody says "one two" for 12."""
    if language == "en" and re.fullmatch("[1-9][0-9]", bare(chunk)):
        return list(spoken_forms(chunk, (language,))[:1])
    forms = (form.replace("-", " ") for form in spoken_forms(chunk, (language,)))
    return [form for form in forms if not SIGNS.search(form)]


def _is_number(chunk: str) -> bool:
    return bool(re.search(r"[\d¼-¾⅐-⅞]$", bare(chunk)))


def _month(chunk: str) -> str | None:
    word = bare(chunk)
    names = [word, *names_of(word, "en")] if word != "may" or chunk[:1] == "M" else []
    return next((name for name in names if name in MONTHS), None)


def _english_pair(chunk: str, following: str) -> list[str]:
    """The ways to say the likes of "Jan. 5" and "$5 million", which their parts do not give."""
    if (month := _month(chunk)) and _DAY.fullmatch(day := bare(following)):
        ordinal = sayable_forms(f"{int(day)}th", "en")[:1]
        return joined([month], [*ordinal, *joined(["the"], ordinal), *sayable_forms(day, "en")[:1]])
    if (sum := _SUM.fullmatch(chunk)) and bare(following) in SCALES:
        return joined(
            sayable_forms(sum[2], "en")[:2], [bare(following)], names_of(sum[1], "en")[::-1]
        )
    if re.fullmatch(r"\d+", chunk) and re.fullmatch(r"\d/\d", bare(following)):
        parts = [each for each in sayable_forms(following, "en") if each.startswith("and ")]
        return joined(
            sayable_forms(chunk, "en")[:1], sorted(parts, key=lambda each: " a " not in each)
        )
    return []


def _abbreviation(chunks: Sequence[str], number: int, language: str) -> list[str]:
    """The names of a unit after a number, or of a month or the like before one."""
    chunk = chunks[number]
    before = chunks[number - 1] if number else ""
    after = chunks[number + 1] if number + 1 < len(chunks) else ""
    word = bare(chunk).replace(".", "")
    if before and _is_number(before) and not before.endswith((".", *_PHRASE_END)):
        return after_number(names_of(word, language, is_marked="." in chunk), bare(before))
    if after[:1].isdigit() and (_month(chunk) or chunk.lower() in _BEFORE_NUMBERS):
        return list(names_of(word, language))
    return []


def written_in(chunks: Sequence[str], language: str) -> list[Written]:
    """Find the numbers, signs and their abbreviations among what stands between spaces."""
    found = []
    number = 0
    while number < len(chunks):
        chunk, end = chunks[number], number + 1
        forms = []
        if language == "en" and end < len(chunks) and not chunk.endswith(_PHRASE_END):
            forms = _english_pair(chunk, chunks[end])
        if forms:
            end += 1
        elif SIGNS.search(chunk):
            forms = sayable_forms(chunk, language) if _FORM.match(bare(chunk)) else []
        else:
            forms = _abbreviation(chunks, number, language)
        if forms:
            found.append(Written(number, end, forms))
        number = end
    return found


_COMMONEST = {
    "en": "the and of to with is you it that for please",
    "de": "der das und ist nicht mit ein eine ich bitte auf",
    "fr": "le les et est des une du pas avec je dans",
    "es": "el los las y con una por para es del",
    "it": "il che di è per gli della non sono",
    "pt": "não uma com os do da em é",
    "nl": "het een van niet ik op voor zijn",
}


def language_of(words: Iterable[str]) -> str | None:
    """Tell a text's language by its commonest words. Plain ASCII without any is English."""
    sample = [word.lower() for word in words]
    counts = {
        language: sum(map(set(listed.split()).__contains__, sample))
        for language, listed in _COMMONEST.items()
    }
    likeliest = max(counts, key=counts.__getitem__)
    if counts[likeliest] > 0.03 * len(sample):
        return likeliest
    is_plain = all(word.isascii() for word in sample if word.isalpha())
    return "en" if is_plain and len(set(sample)) < 2000 else None
