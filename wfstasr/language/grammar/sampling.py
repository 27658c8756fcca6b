"""Random sentences of a grammar, and its perplexity."""

import math
import random
from collections.abc import Iterator
from itertools import accumulate, islice

from wfstasr._core.arrays import require
from wfstasr.language.grammar.fragments import END, GARBAGE_WORD
from wfstasr.language.grammar.grammar import Grammar

_MOST_STEPS = 20_000


def _walks(grammar: Grammar, seed: int | None) -> Iterator[tuple[list[str], float]]:
    """Yield random sentences without end, each with its cost."""
    require(
        grammar.can_match(), "the grammar matches no sentence; fill its slots, or enable a rule"
    )
    fst, chooser = grammar.unmerged_acceptor(), random.Random(seed)
    words = fst.output_symbols or []
    choices = {}
    while True:
        state = fst.start
        sentence = list[str]()
        cost = 0.0
        for _ in range(_MOST_STEPS):
            if state not in choices:
                arcs = fst.arcs[fst.first[state] : fst.first[state + 1]].tolist()
                weights = [weight for _, _, weight, _ in arcs]
                least = min(weights)
                sums = list(accumulate(math.exp(least - weight) for weight in weights))
                choices[state] = arcs, least, sums
            arcs, least, sums = choices[state]
            word, _, weight, state = chooser.choices(arcs, cum_weights=sums)[0]
            cost += weight - least + math.log(sums[-1])
            if word and not (words[word] == GARBAGE_WORD and sentence[-1:] == [GARBAGE_WORD]):
                sentence.append(words[word])
            if state == END:
                break
        require(
            state == END,
            f"a sentence did not end within {_MOST_STEPS:,} steps; make its repeats less likely",
        )
        yield sentence, cost


def sample(grammar: Grammar, count: int, *, seed: int | None = None) -> list[str]:
    """Draw random sentences from a grammar, according to its weights.

    Args:
        grammar: The grammar.
        count: How many sentences to draw. They may repeat.
        seed: A number that makes the draw repeatable.

    Returns:
        The sentences.

    Raises:
        InputError: If the grammar matches nothing, or a sentence does not come to an end.

    Example:
        >>> from wfstasr.grammar import Grammar, sample
        >>> sorted(set(sample(Grammar.from_phrases(["yes", "no"]), 50, seed=1)))
        ['no', 'yes']
    """
    require(count >= 0, "the count cannot be negative")
    return [" ".join(words) for words, _ in islice(_walks(grammar, seed), count)]


def perplexity(grammar: Grammar, sentences: int = 2000) -> float:
    """Estimate how many choices a grammar leaves at each word or sentence end.

    Args:
        grammar: The grammar.
        sentences: How many random sentences to estimate from. The seed is fixed.

    Returns:
        The perplexity.

    Raises:
        InputError: As for `sample`.
    """
    walks = list(islice(_walks(grammar, 0), sentences))
    return math.exp(sum(cost for _, cost in walks) / sum(len(words) + 1 for words, _ in walks))
