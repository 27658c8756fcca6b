"""The way back: a transducer from English as it is said to numbers as they are written."""

from functools import cache
from typing import Any

from wfstasr.language.written import numbers
from wfstasr.language.written.english import MINUS, MONTHS
from wfstasr.language.written.signs import names_of

Fst = Any  # pynini has no types, and is imported only when this is used

_SMALL = {*numbers.UNITS[:10], "first", "second", "third", "fourth", "fifth", "sixth", "seventh"}
_SMALL |= {"eighth", "ninth"}  # alone, these stay words
_UNITS = "oz lb kg g mg ml km cm mm mph".split()
_GROUPS = ("billion", "million", "thousand")
MOST_WORDS = 20


def _named(low: int, high: int, digits: int = 0) -> Fst:
    import pynini

    pairs = []
    for number in range(low, high + 1):
        name = " ".join(numbers.cardinal(number))
        with_and = name.replace("hundred ", "hundred and ")
        ways = {name, with_and, with_and.replace("one hundred", "a hundred")}
        pairs += [(way, f"{number:0{digits}}") for way in ways]
    return pynini.string_map(pairs)


def _cardinals() -> Fst:
    """Whole numbers below a trillion, with a comma before each group of three."""
    from pynini import cross, union

    first, later = _named(1, 999), _named(1, 999, 3)
    rest = union(cross(" ", ",") + later, cross(" and ", ",") + later, cross("", ",000"))
    whole = first | cross("zero", "0")
    for scale in reversed(_GROUPS):
        name = cross(f" {scale}", "")
        whole |= (first | cross("a", "1")) + name + rest
        rest = (cross(" ", ",") + later + name | cross("", ",000")) + rest
    return whole.optimize()


def _ordinals(high: int) -> Fst:
    import pynini

    pairs = []
    for number in range(1, high + 1):
        *before, last = numbers.cardinal(number)
        name = numbers.ordinal_of(last)
        pairs.append((" ".join([*before, name]), f"{number}{name[-2:]}"))
    return pynini.string_map(pairs)


def _signs(symbols: list[str], written: str = "{}") -> Fst:
    """The names of some signs or units, each after a space."""
    import pynini

    pairs = [
        (f" {name}", written.format(each)) for each in symbols for name in names_of(each, "en")
    ]
    return pynini.string_map([pair for pair in pairs if pair[0] not in (" pound", " pounds")])


def _money(amount: Fst, whole: Fst) -> Fst:
    from pynini import cross, union

    coins = union(cross(" cents", ""), cross(" cent", ""), "")
    cents = (cross(" and ", ".") + _named(1, 99, 2) + _signs(["¢"], "")) | (
        cross(" ", ".") + _named(10, 99) + coins
    )
    large = _named(1, 999) + union(" million", " billion", " trillion")
    sums = [
        cross("", sign)
        + ((amount | large) + _signs([sign], "") | whole + _signs([sign], "") + cents)
        for sign in "$€"
    ]
    return union(*sums)


@cache
def _transducer() -> Fst:
    """Where two rules take the same words, the shorter writing wins."""
    from pynini import accep, closure, cross, union

    whole, digit = _cardinals(), _named(0, 9) | cross("oh", "0")
    decimal = whole + cross(" point", ".") + closure(cross(" ", "") + digit, 1)
    sign = closure(union(*(cross(f"{word} ", "-") for word in MINUS)), 0, 1)
    amount = whole | decimal
    measure = _signs(["%", "°"]) | _signs(_UNITS, " {}")
    measure |= cross(" degrees celsius", "°C") | cross(" degrees fahrenheit", "°F")
    last_two = _named(10, 99) | cross("oh ", "0") + _named(1, 9)
    year = _named(13, 20) + cross(" ", "") + last_two
    any_year = year | cross("two thousand", "20") + union(
        cross(" ", ""), cross(" and ", "")
    ) + _named(1, 99, 2)
    half_day = union(
        *(
            cross(f" {a}{gap}m{dot}", f" {a}.m.")
            for a in "ap"
            for gap, dot in ((" ", ""), (". ", "."), (".", "."))
        )
    )
    minutes = cross(" ", ":") + (_named(10, 59) | cross("oh ", "0") + _named(1, 9))
    time = _named(1, 12) + (closure(minutes, 0, 1) + half_day | accep(" o'clock"))
    month = union(*(cross(name, name.capitalize()) for name in MONTHS))
    date = month + union(" ", cross(" the ", " ")) + _ordinals(31)
    date += closure(cross(" ", ", ") + any_year, 0, 1)
    rules = sign + amount + closure(measure, 0, 1), _money(amount, whole), _ordinals(999)
    return union(*rules, year, time, date).optimize().arcsort("ilabel")


@cache
def _vocabulary() -> frozenset[str]:
    """The words that can begin what the transducer takes."""
    names = [*numbers.UNITS, *numbers.TENS]
    return frozenset([*names, *map(numbers.ordinal_of, names), *MONTHS, *MINUS, "a"])


def _written(phrase: str) -> str | None:
    import pynini

    lattice = pynini.accep(pynini.escape(phrase)) @ _transducer()
    found = list(lattice.paths().ostrings()) if lattice.num_states() else []
    return min(found, key=lambda text: (len(text), text.count("0")), default=None)


def written_form(words: list[str]) -> tuple[int, str] | None:
    """How many of the first words, in lower case, are written as one form, and that form."""
    if words[0] not in _vocabulary():
        return None
    for count in range(min(len(words), MOST_WORDS), 0, -1):
        if written := _written(" ".join(words[:count])):
            return None if count == 1 and words[0] in _SMALL else (count, written)
    return None
