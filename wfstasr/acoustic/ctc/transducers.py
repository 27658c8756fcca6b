"""A CTC model's H, C and L as plain transducers, with a letter's label 1 above its symbol."""

import numpy as np

from wfstasr._core.arrays import Array, join_records
from wfstasr._core.flat_fst import FlatFst
from wfstasr.acoustic.ctc.hl import Letters
from wfstasr.acoustic.tokens import Tokens
from wfstasr.acoustic.units import Parts
from wfstasr.errors import LimitError
from wfstasr.formats.openfst import EPSILON, Fst, fst_arcs

MAX_TOKENS = 5_200  # H has an arc for every pair


def _h(tokens: Tokens, letters: list[str]) -> Fst:
    """Make H, which maps each frame's token to letters, and drops repeats and blanks.

    State t follows the token t. Later states put out the rest of a piece's letters.
    """
    count = len(tokens)
    lengths = np.diff(tokens.first)
    if count > MAX_TOKENS:
        raise LimitError(f"H is built for up to {MAX_TOKENS:,} tokens; export the whole graph")
    owner = np.repeat(np.arange(count), lengths)
    place = np.arange(len(tokens.symbols))
    is_last, is_first = place + 1 == tokens.first[owner + 1], place == tokens.first[owner]
    after = np.where(is_last, owner, count + np.cumsum(~is_last) - 1)  # each letter
    spelling = fst_arcs(len(place), output=1 + tokens.symbols, next=after)
    spelling["input"][is_first] = 1 + owner[is_first]
    heard = np.append(owner[is_first], tokens.blank)
    loops = fst_arcs(len(heard), input=1 + heard, next=heard)
    entries = np.tile(np.append(spelling[is_first], loops[-1:]), len(heard))
    entries[:: len(heard) + 1] = loops
    sources = np.append(heard.repeat(len(heard)), np.roll(after, 1)[~is_first])
    final = np.where(np.arange(count + np.count_nonzero(~is_last)) < count, 0, np.inf)
    arcs = join_records([entries, spelling[~is_first]])
    return Fst.from_arcs(tokens.blank, sources, arcs, final, letters[: 1 + count], letters)


def _c(tokens: Tokens, letters: list[str]) -> Fst:
    """Make C, which changes nothing, because a token does not depend on its neighbours."""
    used = 1 + np.unique(tokens.symbols)
    arcs = fst_arcs(len(used), input=used, output=used)
    return Fst.from_arcs(0, np.zeros_like(used), arcs, np.zeros(1), letters, letters)


def ctc_parts(
    tokens: Tokens, lexicon_fst: FlatFst, outputs: Array, costs: Array, words: list[str]
) -> Parts:
    """See `Units.parts`. The whole cannot be determinized, as any word may be spelled out too."""
    letters = [EPSILON, *tokens.phones]
    made = Letters.of(tokens, lexicon_fst)
    edges = join_records([made.edges, made.epsilons])
    arcs = fst_arcs(len(edges), output=outputs[edges["label"]], next=edges["next"])
    arcs["input"][: len(made.edges)] = 1 + made.edges["symbol"]
    arcs["cost"] = edges["cost"] + costs[edges["label"]]
    spelled = Fst.from_arcs(lexicon_fst.start, edges["source"], arcs, made.final, letters, words)
    return Parts(_h(tokens, letters), _c(tokens, letters), spelled, back_off=None)
