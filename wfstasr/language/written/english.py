"""All the ways in which English says a number that is written in digits."""

import re

from wfstasr.language.written import numbers
from wfstasr.language.written.signs import after_number, joined, names_of

MINUS = ("minus", "negative")
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_PARTS_OF_A_WHOLE = {2: ["half"], 4: ["quarter", "fourth"]}
MONTHS = (
    "january february march april may june july august september october november december"
).split()
_WHOLE = r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+"


def _digit_by_digit(digits: str) -> list[str]:
    names = " ".join(numbers.digit_names(digits))
    return [names, names.replace("zero", "oh"), names.replace("zero", "o")]


def _amounts(whole: str) -> list[str]:
    """The ways to say a whole number as a quantity, and not as a year or a code."""
    digits = whole.replace(",", "")
    if len(digits) > numbers.MOST_DIGITS:
        return _digit_by_digit(digits)
    number = int(digits)
    plain = " ".join(numbers.cardinal(number))
    with_and = re.sub(r"hundred (?!thousand|[a-z]+illion)", "hundred and ", plain)
    if number > 1000 and 0 < number % 1000 < 100:
        with_and = re.sub(r"(.*(?:thousand|illion)) ", r"\1 and ", with_and)
    found = [plain, with_and]
    if 1000 < number < 10_000 and number // 100 % 10:
        hundreds = [" ".join([*numbers.cardinal(number // 100), "hundred"])]
        rest = [" ".join(numbers.cardinal(number % 100))]
        found += joined(hundreds, ["", "and"], rest) if number % 100 else hundreds
    if number >= 100:
        found += [start + each[4:] for each in found if each[:4] == "one " for start in ("a ", "")]
    return list(dict.fromkeys(found))


def _whole(whole: str) -> list[str]:
    found = [" ".join(words) for words in numbers.whole_readings(whole)] + _amounts(whole)
    if "," not in whole:
        found += _digit_by_digit(whole)
    if len(whole) == 2 and whole[0] == "0" and whole != "00":
        found.append(numbers.UNITS[int(whole)])
    return [*found, "nought"] if whole == "0" else found


def _with_last_word(readings: list[str], ending: str) -> list[str]:
    change = numbers.plural_of if ending.endswith("s") else numbers.ordinal_of
    parts = (reading.rpartition(" ") for reading in readings)
    return [before + space + change(last) for before, space, last in parts]


def _ordinals(whole: str) -> list[str]:
    return _with_last_word(_amounts(whole), "th")


def _decimals(whole: str, fraction: str) -> list[str]:
    before = _amounts(whole) if whole.strip("0") else ["zero", "", "oh", "nought"]
    after = _digit_by_digit(fraction)
    if len(fraction) == 2 and fraction[0] != "0":
        after += _amounts(fraction)
    found = joined(before, ["point"], after)
    if fraction == "5":
        found += joined(before, ["and a half"]) if whole.strip("0") else ["half", "a half"]
    return found


def _times(hours: str, minutes: str) -> list[str]:
    hour, minute = _amounts(hours), int(minutes)
    if not minute:
        return joined(hour, ["", "o'clock", "hundred"])
    found = joined(hour, [" ".join(numbers.last_two(minute))])
    if minute < 10:
        found += joined(hour, _digit_by_digit(minutes))
    nearest = min(minute, 60 - minute)
    spans = {15: ["quarter", "a quarter"], 30: ["half"]}.get(nearest)
    if minute < 60 and int(hours) <= 12 and nearest % 5 == 0:
        to = ["past"] if minute <= 30 else ["to"]
        hour = hour if minute <= 30 else _amounts(str(int(hours) % 12 + 1))
        found += joined(spans or _amounts(str(nearest)), to, hour)
    return found


def _fractions(above: str, below: str) -> list[str]:
    parts = _PARTS_OF_A_WHOLE.get(int(below)) or _ordinals(below)
    if int(above) == 1:  # "and" joins it to a whole number that came before
        found = joined(["one", "an" if parts[0][0] == "e" else "a", ""], parts)
    else:
        found = joined(_amounts(above), [re.sub("f$", "ve", part) + "s" for part in parts])
    between = ["over", "out of", "slash"]
    if len(above + below) > 2:  # "24/7" needs no word between, but "one two" is a way to say 12
        between.append("")
    return found + joined(["and"], found) + joined(_amounts(above), between, _amounts(below))


def _dates(parts: list[str]) -> list[str]:
    """Read a month and a day, in either order, and perhaps a year."""
    found = []
    years = _whole(parts[2])[:2] if len(parts) > 2 else [""]
    for month, day in (parts[:2], parts[1::-1]):
        if 1 <= int(month) <= 12 and 1 <= int(day) <= 31:
            name = [MONTHS[int(month) - 1]]
            found += joined(name, ["", "the"], _ordinals(day), years)
            found += joined(["", "the"], _ordinals(day), ["of"], name, years)
    return found


def plain(digits: str) -> list[str]:
    """The ways to say digits and the signs between them, or none if they make no one number."""
    if re.fullmatch(_WHOLE, digits):
        return _whole(digits)
    found = []
    if decimal := re.fullmatch(rf"({_WHOLE}|)\.([0-9]+)", digits):
        found += _decimals(*decimal.groups())
    if time := re.fullmatch(r"([0-9]{1,2})[.:]([0-9]{2})", digits):
        found += _times(*time.groups())
    if fraction := re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", digits):
        found += _fractions(*fraction.groups())
    if re.fullmatch(r"[0-9]{1,2}/[0-9]{1,2}(/[0-9]{2,4})?", digits):
        found += _dates(digits.split("/"))
    if not found:  # a version, an address or a ratio
        groups = [_whole(group)[0] for group in re.findall("[0-9]+", digits)]
        links = ["", "point", "dot"] if "." in digits else ["", "to"] if ":" in digits else [""]
        found = [f" {link} ".replace("  ", " ").join(groups) for link in links]
    return found


def inflected(digits: str, ending: str) -> list[str]:
    """The ways to say the likes of "21st" and "1980s", or none for another ending."""
    if re.fullmatch(_WHOLE, digits) and ending in ("st", "nd", "rd", "th"):
        return _ordinals(digits)
    if re.fullmatch(_WHOLE, digits) and ending in ("s", "'s"):
        return _with_last_word(_whole(digits)[:2], ending)
    return []


def money(digits: str, currency: str, ending: str) -> list[str]:
    """The ways to say a sum. `ending` may be the letter of a scale, as in "$5M"."""
    units = after_number(names_of(currency, "en"), digits + ending)
    price = re.fullmatch(rf"({_WHOLE})(?:\.([0-9]{{2}}))?", digits)
    if ending or not price:
        return joined(plain(digits), [_SCALES.get(ending, ending)], units)
    whole, cents = _amounts(price[1]), int(price[2] or 0)
    found = joined([*whole, "a"] if price[1] == "1" else whole, units)
    if not cents:
        return found + joined(whole, ["bucks"]) if currency == "$" else found
    small = _amounts(str(cents))
    coins = joined(small, ["pence", "p"] if currency == "£" else ["cents", "cent"])
    found = joined(found, [*small, *coins, *joined(["and"], coins)])
    found += joined(whole, [" ".join(numbers.last_two(cents))]) + joined(plain(digits)[:1], units)
    return found if price[1].strip("0") else coins + found
