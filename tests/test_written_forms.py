"""Written forms, such as "12oz", against the words that say them."""

import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from num2words import CONVERTER_CLASSES, num2words
from scripted import heard

from wfstasr.acoustic.letters import word_letters
from wfstasr.language.written import is_read_by_letters, may_have_forms, spoken_forms

SAID = {
    "en": """105: one hundred five, one hundred and five, a hundred and five, one oh five, one zero five
        1984.: nineteen eighty four, nineteen hundred and eighty four
        2005: two thousand and five, twenty oh five
        1,250,000: one million two hundred and fifty thousand
        21st: twenty first
        '80s: eighties
        3.14: three point one four, three point fourteen
        .5: point five, zero point five
        2.5: two and a half
        -4°F: minus four degrees, negative four degrees fahrenheit
        1/2: a half, one half, and a half, half
        ¾: three quarters, three fourths
        1½: one and a half
        7:30: seven thirty, half past seven
        7:05: seven oh five
        12:45: quarter to one
        7:00: seven, seven o'clock
        7.30pm: seven thirty p m, seven thirty pm
        a.m.: a m
        3/14/2015: march fourteenth twenty fifteen
        50%,: fifty percent, fifty per cent
        $5.50: five dollars and fifty cents, five fifty, five dollars fifty
        $1: a dollar, one dollar
        £0.99: ninety nine pence
        $5M: five million dollars
        (12oz): twelve ounce, twelve ounces
        6in: six inches
        oz.: ounce, ounces
        km/h: kilometers per hour
        Dr.: doctor, drive
        Jan.: january
        R&B: r and b
        OK!: okay
        MP3: mp three
        #1: number one
        x.com: x dot com""",
    "fr": """21: vingt et un, vingt et une
        70: soixante-dix, septante
        80%: quatre-vingts pour cent, quatre-vingts pourcent
        1re: première
        7h30: sept heures trente
        1h: une heure
        19,5°C: dix-neuf virgule cinq degrés
        5,50€: cinq euros cinquante
        -3: moins trois""",
    "es": """1: uno, un, una
        21: veintiún, veintiuna
        100%: cien por ciento
        1.200: mil doscientos, mil doscientas
        3º: tercero, tercer, tres grados
        7:30: siete y media""",
    "de": """1: eins, ein, eine
        100: einhundert, hundert
        3.: drei, dritte, dritten
        %: Prozent""",
    "pt-BR": "16: dezesseis, dezasseis",
    "ru": "2: два, две",
    "kk": "2: екі",
    "ja": "２１: 二十一",
}
CASES = [
    (language, *line.strip().split(": "))
    for language, lines in SAID.items()
    for line in lines.splitlines()
]


@pytest.mark.parametrize(("language", "chunk", "ways"), CASES)
def test_a_chunk_has_its_spoken_forms(language, chunk, ways):
    found = set(map(word_letters, spoken_forms(chunk, (language,))))
    assert [way for way in ways.split(", ") if word_letters(way) not in found] == []
    assert all(may_have_forms(chunk[:end], (language,)) for end in range(1, len(chunk)))


@given(st.integers(0, 10**12))
def test_english_cardinals_and_ordinals_agree_with_num2words(number):
    for chunk, kind in ((f"{number:,}", "cardinal"), (f"{number}th", "ordinal")):
        found = map(word_letters, spoken_forms(chunk, ("en",)))
        assert word_letters(num2words(number, to=kind)) in found


@pytest.mark.parametrize("word", ["hello", "Hello,", "in", "no", "don't", "-", "", "9" * 5000])
def test_other_chunks_have_none(word):
    assert spoken_forms(word, ("en", "fr")) == ()


@given(st.text("0159.,:/-$€%°'shm ½²٣&", max_size=32) | st.text(max_size=8))
def test_any_chunk_has_few_forms_in_any_language(chunk):
    languages = ("xx", *CONVERTER_CLASSES)
    assert len(spoken_forms(chunk, languages)) <= 64 * len(languages)
    assert is_read_by_letters(chunk) or spoken_forms(chunk, ("xx",))


def test_only_digits_wait_for_num2words():
    program = (
        "import sys; from wfstasr.language.written import spoken_forms;"
        "assert spoken_forms('km', ('en', 'fr')) and spoken_forms('12', ('en',));"
        "assert 'num2words' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("slots", "sentence", "language"),
    [
        ([" 12", " o", "z", "."], "twelve ounce", "en"),
        ([" Twelve", " ounces"], "12 oz", "en"),
        ([" 1", " 1", "/", "2", " cups"], "one and a half cups", "en"),
        ([" On", "/", "off"], "on off", "en"),
        ([" OK", ",", " $", "5"], "okay five dollars", "en"),
        ([" À", " 50", " %"], "à 50 pourcent", "fr"),
        ([" 2", ",", "5"], "2.5", "xx"),
    ],
)
def test_a_grammar_hears_them(slots, sentence, language):
    assert heard(slots, [language], grammar=[sentence, "stop"]).text == sentence


@pytest.mark.parametrize(
    ("slots", "right", "wrong"),
    [
        ([" 2", ".", "5"], "2.5", "25"),
        ([" 25"], "25", "2.5"),
        ([" -", "5"], "-5", "5"),
        ([" 5", "%"], "five percent", "five"),
        ([" 5"], "5", "$5"),
        ([" 1/2"], "half", "12"),
    ],
)
def test_signs_make_another_number(slots, right, wrong):
    assert heard(slots, grammar=[wrong, right]).text == right
    assert not heard(slots, grammar=[wrong]).accepted


@pytest.mark.parametrize(
    ("slots", "sentence"),
    [
        ([" Ice", "cream", " please"], "ice cream please"),
        ([" Icecream", "."], "ice cream"),
        ([" Ice", " cream", " please"], "icecream please"),
        ([" e", "-", "mail"], "email"),
        ([" B", "BC"], "b b c"),
    ],
)
def test_a_grammar_ignores_spaces(slots, sentence):
    result = heard(slots, grammar=[sentence, "stop"])
    assert result.text == sentence
    assert all(a.start < a.end <= b.start for a, b in pairwise(result.words))


@pytest.mark.parametrize("written", ["ice cream", "icecream"])
def test_the_exact_spacing_wins(written):
    assert heard([" " + written], grammar=["ice cream", "icecream"]).text == written


@pytest.mark.parametrize(
    ("slots", "sentence"), [([" 1", " 5"], "15"), ([" 125"], "12 5"), ([" bad"], "b a d")]
)
def test_spaces_count_in_numbers_and_spelling(slots, sentence):
    assert not heard(slots, ["xx"], grammar=[sentence]).accepted
