"""Numbers in the languages other than English, as far as the num2words package knows them."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from wfstasr.language.written.signs import joined, names_of

_MOST_DIGITS = 12
# These are the converters for the languages whose codes differ, or that count in several ways.
_CONVERTERS = {
    "fr": ("fr", "fr_BE", "fr_CH"),
    "pt": ("pt", "pt_BR"),
    "kk": ("kz",),
    "nb": ("no",),
    "nn": ("no",),
    "iw": ("he",),
}
# The package gives the form for counting. Each pair makes another gender, case or habit of it.
_CARDINALS = {
    "fr": [(r"\bun$", "une"), (r"\bcents (?=\w)", "cent "), (r"vingt (?=mill)", "vingts ")],
    "es": [("uno$", "un"), ("uno$", "una"), ("ientos", "ientas"), ("uno mil", "un mil")],
    "ca": [(r"\bun$", "una"), (r"\bun$", "u"), (r"\bdos$", "dues")],
    "it": [("uno$", "un"), ("uno$", "una")],
    "pt": [(r"\bum$", "uma"), ("dois$", "duas"), ("entos", "entas")],
    "ro": [("^unu$", "un"), ("^unu$", "o"), ("unu$", "una"), ("doi(?=$|spre)", "două")],
    "de": [
        *(("eins$", "ein" + ending) for ending in ("", "e", "en", "em", "er")),
        ("^ein(?=hundert|tausend)", ""),
    ],
    "nl": [("^(?:een|één)(?=honderd|duizend)", "")],
    "sv": [("ett$", "en"), ("^ett(?=hundra|tusen)", ""), ("^etttusen", "ettusen")],
    "da": [("et$", "en"), ("^et(?=hundrede|tusind)", "")],
    "no": [("en$", "ett"), ("^en (?=hundre|tusen)", ""), ("^en (?=hundre|tusen)", "ett ")],
    "hu": [("kettő$", "két")],
    "pl": [*(("jeden$", "jedn" + ending) for ending in "aoą"), ("dwa$", "dwie")],
    "cs": [("jedna$", "jeden"), ("jedna$", "jedno"), ("jedna$", "jednu"), ("dva$", "dvě")],
    "sk": [*(("jeden$", "jedn" + ending) for ending in "aou"), ("dva$", "dve")],
    "sl": [("ena$", "en"), ("ena$", "eno"), ("dve$", "dva")],
    "sr": [*(("jedan$", "jedn" + ending) for ending in "aou"), ("dva$", "dve")],
    "ru": [*(("один$", "одн" + ending) for ending in "аоу"), ("два$", "две"), ("^одна (?=ты)", "")],
    "uk": [*(("один$", "одн" + ending) for ending in "аеу"), ("два$", "дві"), ("^одна (?=ти)", "")],
}
_ORDINALS = {
    "fr": [("premier$", "première"), ("^deuxième$", "second"), ("^deuxième$", "seconde")],
    "es": [(r"o\b", "a"), ("ero$", "er")],
    "it": [("o$", "a")],
    "pt": [(r"o\b", "a")],
    "de": [("e$", "e" + ending) for ending in "rnsm"],
    "ru": [("[ыо]й$", ending) for ending in ("ая", "ое", "ого", "ом", "ую")],
}
_ORDINAL_ENDINGS = {
    "fr": "e er re ère ème eme è nd nde",
    "es": "° o a er ro ra do da to ta",
    "ca": "r n t è a",
    "it": "° o a",
    "pt": "° o a",
    "nl": "e de ste",
    "sv": "a e",
}
_ORDINALS_HAVE_DOTS = "de da no fi hu pl sl tr".split()
# These words may stand between the hours and the minutes of a time.
_HOURS = {
    "fr": ("heures", "heure"),
    "de": ("uhr",),
    "nl": ("uur",),
    "es": ("y",),
    "it": ("e",),
    "pt": ("e", "horas e"),
}
_HALVES = {
    "fr": ("demi", "demie"),
    "es": ("medio", "media"),
    "it": ("mezzo", "mezza"),
    "pt": ("meio", "meia"),
    "de": ("halb", "halbe", "einhalb"),
    "nl": ("half", "halve"),
}
_MORE_POINTS = {"es": "coma", "ca": "coma", "fr": "point", "it": "punto", "pt": "ponto"}
_MORE_POINTS |= {"ru": "запятая", "tr": "virgül", "hu": "egész", "vi": "phẩy"}
_MORE_MINUSES = {"cs": "mínus", "sk": "mínus", "pl": "minus", "vi": "âm", "tr": "eksi"}
_WHOLE = r"[0-9]+|[1-9][0-9]{0,2}(?:[.,][0-9]{3})+"


@lru_cache(1 << 13)
def _named(number: int | float, language: str, kind: str = "cardinal") -> tuple[str, ...]:
    from num2words import CONVERTER_CLASSES, num2words

    found = []
    for converter in _CONVERTERS.get(language, (language,)):
        if converter in CONVERTER_CLASSES:
            try:
                found.append(" ".join(num2words(number, lang=converter, to=kind).lower().split()))
            except Exception:  # each converter has gaps, and fails on them in a way of its own
                continue
    changes = (_ORDINALS if kind == "ordinal" else _CARDINALS).get(language, [])
    found += [re.sub(old, new, name) for name in found for old, new in changes]
    return tuple(dict.fromkeys(found))


def language_of_numbers(count_known: Callable[[list[str]], int]) -> str | None:
    """The language of which a vocabulary has nearly all the names from two to twelve, if any."""
    from num2words import CONVERTER_CLASSES

    languages = sorted({code[:2] for code in CONVERTER_CLASSES if code[2:3] in ("", "_")})
    counts = {
        language: count_known([name for n in range(2, 13) for name in _named(n, language)[:1]])
        for language in languages
    }
    likeliest = max(counts, key=counts.__getitem__)
    return likeliest if counts[likeliest] >= 8 else None


def _extra_word(longer: tuple[str, ...], *known: tuple[str, ...]) -> list[str]:
    """Find the word that a name has beyond those of its parts."""
    parts = {word for names in known for name in names for word in name.split()}
    extra = [word for word in longer[0].split() if word not in parts] if longer else []
    return extra if len(extra) == 1 else []


@cache
def minus(language: str) -> tuple[str, ...]:
    """The words for a minus sign."""
    if language in _MORE_MINUSES:
        return (_MORE_MINUSES[language],)
    return tuple(_extra_word(_named(-3, language), _named(3, language)))


@cache
def _points(language: str) -> list[str]:
    found = _extra_word(_named(3.7, language), _named(3, language), _named(7, language))
    return [*found, _MORE_POINTS[language]] if language in _MORE_POINTS else found


def _digit_by_digit(digits: str, language: str) -> list[str]:
    names = [_named(int(digit), language) for digit in digits]
    return [" ".join(name[0] for name in names)] if all(names) else []


def _whole(digits: str, language: str) -> list[str]:
    found = list(_named(int(digits), language)) if len(digits) <= _MOST_DIGITS else []
    if len(digits) == 4 and 1100 <= int(digits) < 2100 and language != "ja":  # which names eras
        found += _named(int(digits), language, "year")
    if len(digits) > 2 or digits[0] == "0":
        found += _digit_by_digit(digits, language)
    return found


def _fractions(above: str, below: str, language: str) -> list[str]:
    if (above, below) == ("1", "2"):
        return joined(["", *_named(1, language)], _HALVES.get(language, ()))
    return joined(_whole(above, language)[:1], _whole(below, language)[:1])


def plain(digits: str, language: str) -> list[str]:
    """The ways to say digits and the signs between them."""
    found = _whole(re.sub("[.,]", "", digits), language) if re.fullmatch(_WHOLE, digits) else []
    if not (pair := re.fullmatch("([0-9]+)([.,:/])([0-9]+)", digits)):
        return found
    first, sign, second = pair.groups()
    before, after = _whole(first, language), _whole(second, language)
    if sign == "/":
        return _fractions(first, second, language)
    if sign in ".,":
        after_point = _digit_by_digit(second, language) if second[0] == "0" else after
        after_point = [*after_point, *_digit_by_digit(second, language)]
        found += joined(before[:1], _points(language), after_point)
    if sign in ".:" and len(first) <= 2 and len(second) == 2:
        links = ["", *_HOURS.get(language, ())]
        if second == "30" and language in ("es", "it", "pt"):
            after += _HALVES[language]
        found += joined(before, links, after if int(second) else [""])
    return found


def inflected(digits: str, ending: str, language: str) -> list[str]:
    """The ways to say the likes of "1er" and "3.", or none for an ending that makes no ordinal."""
    if ending == ".":
        is_ordinal = language in _ORDINALS_HAVE_DOTS
    else:
        is_ordinal = ending in _ORDINAL_ENDINGS.get(language, "").split()
    if is_ordinal and digits.isdecimal() and len(digits) <= 4:
        return list(_named(int(digits), language, "ordinal"))
    return []


def money(digits: str, currency: str, language: str) -> list[str]:
    """The ways to say a sum."""
    units = names_of(currency, language)
    found = joined(plain(digits, language), units)
    if price := re.fullmatch("([0-9.,]+)[.,]([0-9]{2})", digits):
        whole = plain(price[1], language)
        cents = _named(int(price[2]), language)[:1] if int(price[2]) else ("",)
        links = {"es": ["", "con"], "it": ["", "e"], "pt": ["", "e"]}.get(language, [""])
        found = joined(whole, [*units, ""], links, cents) + found
    return found
