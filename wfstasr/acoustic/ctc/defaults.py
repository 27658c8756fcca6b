"""The search options that suit a CTC model, which go by the kind of its tokens.

A model of letters hears sounds, and a language model mends its spelling. A model of many word
pieces has learned the language too. A language model then counts the same knowledge twice, and at
the same weight it would turn rare words that were heard right into common ones.
"""

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.tokens import Tokens

FOR_LETTERS = SearchOptions(
    beam=20.0, max_active=1000, min_active=0, lm_weight=0.35, lattice_beam=14, hotword_bonus=15
)
# Costs are divided by the LM weight, so these beams allow the same acoustic differences.
FOR_PIECES = FOR_LETTERS.changed(beam=70.0, lm_weight=0.1, lattice_beam=49, hotword_bonus=70)

_FEWEST_PIECES = 100
_TOKEN_BONUS, _LETTER_BONUS = 1.5, 0.7  # in nats


def letter_counts(tokens: Tokens) -> Array:
    """How many letters each token writes, apart from spaces."""
    return np.diff(np.append(0, np.cumsum(tokens.symbols != tokens.space))[tokens.first])


def has_word_pieces(tokens: Tokens) -> bool:
    """Whether many tokens have several letters, so that the model is likely to know its words."""
    several = int(np.count_nonzero(letter_counts(tokens) > 1))
    return tokens.spells and several >= _FEWEST_PIECES


def defaults_for(tokens: Tokens) -> SearchOptions:
    return FOR_PIECES if has_word_pieces(tokens) else FOR_LETTERS


def cost_scale(tokens: Tokens) -> float:
    """What a cost that suits letters is multiplied by, to weigh as much against these scores."""
    return FOR_LETTERS.lm_weight / defaults_for(tokens).lm_weight


def bonuses_in_grammar(tokens: Tokens) -> Array:
    """What is added to each token's scores within a grammar's sentence.

    A model writes the blank for a word that it heard badly, since it has no one guess at it. A
    grammar has only a few guesses, and without the bonus would lose every such optional word.
    Longer tokens are rarer, so the model holds them back more.
    """
    bonuses = _TOKEN_BONUS + _LETTER_BONUS * letter_counts(tokens)
    bonuses[tokens.blank] = 0
    return bonuses.astype(np.float32)
