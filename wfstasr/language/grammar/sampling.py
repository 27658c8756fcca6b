"""Random sentences of a grammar, and its perplexity."""

import math
import random
from collections.abc import Iterator
from itertools import accumulate, islice

from wfstasr._core.arrays import require
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.grammar.networks import END, GARBAGE_WORD

_MOST_STEPS = 20_000


def _walks(grammar: Grammar, seed: int | None) -> Iterator[tuple[list[str], float]]:
    """Sentences with their costs."""
    require(
        grammar.can_match(), "the grammar matches no sentence; fill its slots, or enable a rule"
    )
    fst, chooser = grammar.acceptor(), random.Random(seed)
    words, choices = fst.output_symbols or [], {}
    while True:
        state, sentence, cost = fst.start, list[str](), 0.0
        for _ in range(_MOST_STEPS):
            if state not in choices:
                arcs = fst.arcs[fst.first[state] : fst.first[state + 1]].tolist()
                least = min(arc[2] for arc in arcs)
                choices[state] = (
                    arcs,
                    least,
                    list(accumulate(math.exp(least - arc[2]) for arc in arcs)),
                )
            arcs, least, sums = choices[state]
            word, _, weight, state = chooser.choices(arcs, cum_weights=sums)[0]
            cost += weight - least + math.log(sums[-1])
            sentence += [words[word]] * bool(
                word and not (words[word] == GARBAGE_WORD and sentence[-1:] == [GARBAGE_WORD])
            )
            if state == END:
                break
        require(
            state == END,
            f"a sentence did not end within {_MOST_STEPS:,} steps; make its repeats less likely",
        )
        yield sentence, cost


def sample(grammar: Grammar, count: int, *, seed: int | None = None) -> list[str]:
    require(count >= 0, "the count cannot be negative")
    return [" ".join(words) for words, _ in islice(_walks(grammar, seed), count)]


def perplexity(grammar: Grammar, sentences: int = 2000) -> float:
    """Per word and sentence end, estimated from random sentences."""
    walks = list(islice(_walks(grammar, 0), sentences))
    return math.exp(sum(cost for _, cost in walks) / sum(len(words) + 1 for words, _ in walks))
