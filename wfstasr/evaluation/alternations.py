"""Transcripts with sclite's alternations, such as `turn { on / up } the { light / @ }`."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets
from wfstasr._core.kernels import kernel
from wfstasr.errors import InputError, LimitError

MAX_WORDS = 10_000  # in one sentence with alternations: it takes four bytes for each pair of words
NO_WORD = ""  # what `@` stands for
_ALTERNATION = re.compile(r"\{[^{}]*(?:/|\s)|(?:^|\s)\{$")
# These are sclite's costs in thousandths. The least one makes a word win a tie against `@`.
_SUBSTITUTION_COST = 4000
_GAP_COST = 3000
_NO_WORD_COST = 1
_NEVER = 1 << 30


class Choices(NamedTuple):
    """The ways to say a sentence. The first and last words are NO_WORD, and mark its ends."""

    words: list[str]
    before: list[list[int]]  # for each word, the earlier ones that it may follow

    @classmethod
    def of(cls, words: list[str]) -> "Choices":
        """Make the only choice of a sentence that has no alternations."""
        return cls([NO_WORD, *words, NO_WORD], [[], *([n] for n in range(len(words) + 1))])

    def first_choice(self) -> list[str]:
        """Return the sentence that takes the first branch of every alternation."""
        places = [len(self.words) - 1]
        while places[-1]:
            places.append(self.before[places[-1]][0])
        return [self.words[place] for place in reversed(places) if self.words[place]]


def has_alternations(text: str) -> bool:
    """Look for an alternation. Braces with no slash, as in `{breath}`, are part of a word."""
    return "/" in text and _ALTERNATION.search(text) is not None


def parse_choices(text: str, split: Callable[[str], list[str]]) -> Choices:
    """Parse alternations, which may nest. `split` finds the words between braces and slashes."""
    choices = Choices([NO_WORD], [[]])
    last = [0]
    # Each open alternation has the words that come before it, and those that end its branches.
    opened: list[tuple[list[int], list[int]]] = []
    pieces = re.findall(r"\{[^\s{}/]+\}|[{}]|[^{}]+", text)
    for piece in pieces:
        if piece == "{":
            opened.append((last, []))
        elif piece == "}":
            if not opened:
                raise InputError("a '}' has no '{'; write an alternation as { one / other }")
            last = list(dict.fromkeys(opened.pop()[1] + last))
        else:
            for number, branch in enumerate(piece.split("/") if opened else [piece]):
                if number:
                    opened[-1][1].extend(last)
                    last = opened[-1][0]
                for word in split(branch):
                    choices.words.append(NO_WORD if opened and word == "@" else word)
                    choices.before.append(last)
                    last = [len(choices.words) - 1]
    if opened:
        raise InputError("a '{' has no '}'; write an alternation as { one / other }")
    choices.words.append(NO_WORD)
    choices.before.append(last)
    return choices


class _ChoiceArrays(NamedTuple):
    """The `Choices` of a sentence, in the form that the kernel reads."""

    words: Array  # 0 is NO_WORD
    gap_costs: Array
    first: Array  # where each word's part of `before` begins
    before: Array


def _as_arrays(choices: Choices, numbers: dict[str, int]) -> _ChoiceArrays:
    if len(choices.words) - 2 > MAX_WORDS:
        raise LimitError(f"an utterance with alternations has over {MAX_WORDS:,} words; split it")
    words = np.array([numbers.setdefault(word, len(numbers)) for word in choices.words])
    return _ChoiceArrays(
        words,
        np.where(words > 0, _GAP_COST, _NO_WORD_COST),
        offsets(np.array(list(map(len, choices.before)))),
        np.array([place for places in choices.before for place in places]),
    )


@kernel
def _fill_costs(said: _ChoiceArrays, heard: _ChoiceArrays, costs: Array) -> None:
    """Find the cost of the best alignment that ends with each word said and each word heard."""
    for i in range(len(said.words)):
        for j in range(len(heard.words)):
            best = _NEVER if i or j else 0
            for k in range(heard.first[j], heard.first[j + 1]):
                best = min(best, costs[i, heard.before[k]] + heard.gap_costs[j])
            pair_cost = 0 if said.words[i] == heard.words[j] else _SUBSTITUTION_COST
            for h in range(said.first[i], said.first[i + 1]):
                best = min(best, costs[said.before[h], j] + said.gap_costs[i])
                if said.words[i] and heard.words[j]:
                    for k in range(heard.first[j], heard.first[j + 1]):
                        best = min(best, costs[said.before[h], heard.before[k]] + pair_cost)
            costs[i, j] = best


def align_choices(said: Choices, heard: Choices) -> tuple[list[str], list[str], str]:
    """Return the choices that agree best, and their edits. Ties are broken as in edits.py."""
    numbers = {NO_WORD: 0}
    rows = _as_arrays(said, numbers)
    columns = _as_arrays(heard, numbers)
    costs = np.zeros((len(said.words), len(heard.words)), np.int32)
    _fill_costs(rows, columns, costs)
    ends = ((i, j) for i in said.before[-1] for j in heard.before[-1])
    i, j = min(ends, key=costs.__getitem__)
    steps = []
    while i or j:
        pair_cost = 0 if said.words[i] == heard.words[j] else _SUBSTITUTION_COST
        moves = []
        if said.words[i] and heard.words[j]:
            moves += [(h, k, pair_cost) for h in said.before[i] for k in heard.before[j]]
        moves += [(i, k, columns.gap_costs[j]) for k in heard.before[j]]
        moves += [(h, j, rows.gap_costs[i]) for h in said.before[i]]
        h, k = next((h, k) for h, k, cost in moves if costs[h, k] + cost == costs[i, j])
        steps.append((said.words[i] if h != i else NO_WORD, heard.words[j] if k != j else NO_WORD))
        i, j = h, k
    steps = [step for step in reversed(steps) if any(step)]
    edits = "".join(_edit(*step) for step in steps)
    return [word for word, _ in steps if word], [word for _, word in steps if word], edits


def _edit(said: str, heard: str) -> str:
    if said and heard:
        return "C" if said == heard else "S"
    return "D" if said else "I"
