"""English names for numbers."""

import re

UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
).split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
SCALES = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth"}
_ORDINALS |= {"nine": "ninth", "twelve": "twelfth"}
MOST_DIGITS = 15  # longer numbers are read digit by digit


def cardinal(number: int) -> list[str]:
    for name, size in SCALES.items():
        if number >= size:
            return [
                *cardinal(number // size),
                name,
                *(cardinal(number % size) if number % size else []),
            ]
    if number < 20:
        return [UNITS[number]]
    return [TENS[number // 10 - 2], *([UNITS[number % 10]] if number % 10 else [])]


def ordinal_of(word: str) -> str:
    return _ORDINALS.get(word) or re.sub("y$", "ie", word) + "th"


def plural_of(word: str) -> str:
    return re.sub("y$", "ie", word) + ("es" if word == "six" else "s")


def digit_names(text: str) -> list[str]:
    return [UNITS[int(digit)] for digit in text]


def last_two(number: int) -> list[str]:
    return ["oh", *cardinal(number)] if number < 10 else cardinal(number)


def whole_readings(text: str) -> list[list[str]]:
    digits = text.replace(",", "")
    if len(digits) > MOST_DIGITS or (int(digits[0]) == 0 and len(digits) > 1):
        return [
            digit_names(digits),
            ["oh" if word == "zero" else word for word in digit_names(digits)],
        ]
    number = int(digits)
    readings = [cardinal(number)]
    if 100 < number < 10_000 and number % 1000 and "," not in text:  # as years and models are read
        pair = [
            *cardinal(number // 100),
            *(last_two(number % 100) if number % 100 else ["hundred"]),
        ]
        readings.insert(0 if 1100 <= number < 2100 and not 2000 < number < 2010 else 1, pair)
    if number > 100 and number % 100:
        readings.append([*cardinal(number - number % 100), "and", *cardinal(number % 100)])
    if len(digits) > 2 and "," not in text:
        readings.append(digit_names(digits))
    return readings
