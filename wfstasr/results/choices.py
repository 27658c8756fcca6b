"""What the rival sentences of a grammar mean, and how likely each meaning is."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from wfstasr.errors import InputError
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.grammar.parsing import Parse
from wfstasr.language.grammar.tags import Value, meanings
from wfstasr.results.parts import Choice

_KEPT_SENTENCES = 2000
_LEAST_CHOICE = 0.001


class Sense(NamedTuple):
    """What a sentence means. Sentences with the same `key` differ in nothing that is judged."""

    key: Hashable
    slots: dict[str, Value]


def free_words(parse: Parse) -> set[int]:
    """The positions of the words that dictation or garbage took."""
    inner = (child for _, child in parse.walk() if isinstance(child, Parse))
    return {number for each in (parse, *inner) for number in each.free_words}


def sense_of(parse: Parse, words: Sequence[str], is_only_rule: bool) -> Sense:
    """The intent and the slots. Where there is one rule and no tag, the words are the meaning."""
    free = free_words(parse)
    found = meanings(parse, words)
    judged = [
        (each.name, repr(each.value) if free.isdisjoint(range(each.start, each.end)) else "")
        for each in found
    ]
    if is_only_rule and not found:
        return Sense(tuple(word for n, word in enumerate(words) if n not in free), {})
    # The order of different slots means nothing, but that of one name's values does.
    key = parse.rule, *sorted(judged, key=lambda pair: pair[0])
    return Sense(key, {each.name: each.value for each in found})


class Senses:
    """Reads a grammar's sentences, and remembers the last ones, since rivals recur."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.is_only_rule = is_only_rule = len(grammar.active) == 1

        @functools.lru_cache(_KEPT_SENTENCES)
        def of_text(text: str) -> Sense | None:
            words = text.split()
            parse = grammar.parse(words)
            try:
                return sense_of(parse, words, is_only_rule) if parse else None
            except InputError:  # a script that fails on a rival is no fault of the result
                return None

        self.of_text = of_text

    def rivals(self, said: str, own: Sense, sentences: Sequence[tuple[str, float]]) -> "Rivals":
        """Read some sentences, each with its cost, beside the result `said`, which means `own`."""
        read = ((own if text == said else self.of_text(text), cost) for text, cost in sentences)
        costed = [(sense, cost) for sense, cost in read if sense]
        if all(sense.key != own.key for sense, _ in costed):
            costed.append((own, min((cost for _, cost in costed), default=0.0)))
        least = min(cost for _, cost in costed)
        total = sum(math.exp(least - cost) for _, cost in costed)
        return Rivals(own, [(sense, math.exp(least - cost) / total) for sense, cost in costed])


class Rivals(NamedTuple):
    """A result's own sense, and that of each likely sentence with its probability."""

    own: Sense
    sentences: list[tuple[Sense, float]]

    def posteriors(self) -> list[float]:
        """The probability of each meaning, beginning with the result's own."""
        by_key = {self.own.key: 0.0}
        for sense, probability in self.sentences:
            by_key[sense.key] = by_key.get(sense.key, 0.0) + probability
        return list(by_key.values())

    def choices(self) -> dict[str, list[Choice]]:
        """The values of each slot, the likeliest first."""
        senses = [self.own, *(sense for sense, _ in self.sentences)]
        found = {}
        for name in dict.fromkeys(name for sense in senses for name in sense.slots):
            values: dict[str, Choice] = {}
            for sense, probability in self.sentences:
                value = sense.slots.get(name)
                before = values.get(repr(value), Choice(value, 0.0)).probability
                values[repr(value)] = Choice(value, min(before + probability, 1.0))
            likely = [each for each in values.values() if each.probability >= _LEAST_CHOICE]
            if any(each.value is not None for each in likely):
                found[name] = sorted(likely, key=lambda each: -each.probability)
        return found
