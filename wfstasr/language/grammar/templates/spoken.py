"""The words for what templates write: they are made for text, and have digits and signs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product

from wfstasr._core.words import pattern, plain_words
from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.templates.slots import with_output
from wfstasr.language.grammar.tree import Node
from wfstasr.language.written import spoken_forms

MAX_NUMBERS = 20_000  # in one range
_MOST_FORMS = 3  # of one written word
_COLLOQUIAL_WEIGHT = 0.1
_WRITTEN = re.compile(r"[\d%°$£€&]")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"


def _bare_words(text: str) -> list[str]:
    """Split text without its punctuation. Scripts without spaces have a word for each sign."""
    if not text.isascii():
        text = pattern(_UNSPACED).sub(r" \g<0> ", text)
    words = (re.sub(r"^-+(?!\d)|-+$", "", word) for word in plain_words(text))
    return [word for word in words if any(map(str.isalnum, word)) or _WRITTEN.search(word)]


def _forms(word: str, language: str) -> list[str]:
    forms = spoken_forms(word, (language,)) if _WRITTEN.search(word) else ()
    return [" ".join(_bare_words(form.replace("-", " "))) for form in forms] or [word]


def said(text: str, language: str) -> Node:
    """Make a node of the words of a text, with its digits and signs spelled out."""
    items = []
    for word in _bare_words(text):
        forms = _forms(word, language)
        forms = [form for form in forms if not _WRITTEN.search(form)][:_MOST_FORMS] or forms[:1]
        if len(forms) == 1:
            items.append(tree.as_node(forms[0]))
        else:
            weights = [1.0] + [_COLLOQUIAL_WEIGHT] * (len(forms) - 1)
            items.append(tree.one_of(*forms, weights=weights))
    return tree.sequence(*items)


def _readings(names: Sequence[str], language: str) -> dict[str, float]:
    """Weigh a number's names. English has some that the formats' own libraries leave out."""
    readings = {" ".join(_bare_words(name.replace("-", " "))): 1.0 for name in names}
    if re.split("[-_]", language)[0] == "en":
        for name in list(readings):
            short = name.replace(" and ", " ")
            long = re.sub(r"(hundred|thousand) (?!thousand|point|\w+ hundred)", r"\1 and ", short)
            for each in (short, long, re.sub("^one (?=hundred|thousand)", "a ", long)):
                readings.setdefault(each, _COLLOQUIAL_WEIGHT)
    return readings


def whole_numbers(first: int, last: int, step: int, place: str, each: int = 1) -> range:
    """Check a range in which `each` numbers stand for every whole one."""
    if first > last or step < 1:
        raise InputError(f"{place}: a range must go from low to high, by a step of 1 or more")
    if ((last - first) // step + 1) * each > MAX_NUMBERS or max(-first, last) >= 10**12:
        raise LimitError(
            f"{place}: a range may have {MAX_NUMBERS:,} numbers of up to 12 digits; "
            "narrow it, or give it a larger step"
        )
    return range(first, last + 1, step)


def number_choice(
    values: Mapping[float, float], names_of: Callable[[float], Sequence[str]], language: str
) -> Node:
    """Make a choice among the numbers that are the keys of `values`. Each puts out its value."""
    options, weights = [], []
    for number, value in values.items():
        readings = _readings(names_of(number), language)
        for words, weight in readings.items():
            options.append(with_output(tree.as_node(words), [value]))
            weights.append(weight / sum(readings.values()))
    return tree.one_of(*options, weights=weights)


def typed_forms(sentence: str, language: str) -> Iterator[list[str]]:
    """Yield the words that a typed sentence may stand for, the likeliest first."""
    choices = []
    for word in _bare_words(sentence):
        forms = _forms(word, language)
        forms += [word.replace("-", " "), word.replace("'", "' "), word.replace("'", " '")]
        choices.append(list(dict.fromkeys(forms)))
    varied = [number for number, forms in enumerate(choices) if len(forms) > 1]
    # Those with the fewest words in another form than their first come first.
    for count in range(len(varied) + 1):
        for changed in combinations(varied, count):
            for picks in product(*(choices[number][1:] for number in changed)):
                picked = dict(zip(changed, picks))
                yield " ".join(picked.get(n, forms[0]) for n, forms in enumerate(choices)).split()
