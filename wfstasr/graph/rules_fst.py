"""L with phonological rules applied, within words and across them.

The rules rewrite the phones of the prefix tree, whose ε arcs become word boundaries. Then the
surface phones are given their places in the word, and the whole is determinized. Its hubs are the
states after a boundary: one for each thing that the rules need to remember there.
"""

import numpy as np
import pynini
import pywrapfst

from wfstasr._core.arrays import records, require
from wfstasr._core.flat_fst import ARC, FlatFst, loopless_states
from wfstasr.acoustic.phones import Place, base_of, placed
from wfstasr.formats.openfst import Fst, from_pynini, fst_arcs
from wfstasr.lexicon.rewriting import BEFORE_PAUSE, BEFORE_WORD, FIRST_PHONE, cascade
from wfstasr.lexicon.rules import RuleSet

_START, _WORD_START, _IN_WORD, _WORD_END, _PAUSE_START, _PAUSE_END = range(6)


def _placer(phone_count: int, pauses: list[int]) -> pynini.Fst:
    """Make a transducer that gives phones their places, and allows no word without phones.

    The placed phones are numbered after the boundaries.
    """
    moves = [
        (_WORD_START, Place.BEGIN, _IN_WORD),
        (_WORD_START, Place.SINGLE, _WORD_END),
        (_IN_WORD, Place.INTERNAL, _IN_WORD),
        (_IN_WORD, Place.END, _WORD_END),
    ]
    fst = pynini.Fst()
    fst.add_states(6)
    for phone in range(phone_count):  # whatever a rule inserts beside a pause is dropped
        heard = FIRST_PHONE + placed(phone, Place.PAUSE) if phone in pauses else 0
        fst.add_arc(
            _PAUSE_START,
            pynini.Arc(FIRST_PHONE + phone, heard, 0, _PAUSE_END if heard else _PAUSE_START),
        )
        fst.add_arc(_PAUSE_END, pynini.Arc(FIRST_PHONE + phone, 0, 0, _PAUSE_END))
    for source, place, target in moves:
        for phone in range(phone_count):
            fst.add_arc(
                source,
                pynini.Arc(FIRST_PHONE + phone, FIRST_PHONE + placed(phone, place), 0, target),
            )
    for source in (_START, _WORD_END, _PAUSE_END):
        fst.add_arc(source, pynini.Arc(BEFORE_WORD, BEFORE_WORD, 0, _WORD_START))
        fst.add_arc(source, pynini.Arc(BEFORE_PAUSE, BEFORE_PAUSE, 0, _PAUSE_START))
    return fst.set_start(_START).set_final(_WORD_START)


def with_rules(tree: FlatFst, pause_hub: int, rules: RuleSet) -> FlatFst:
    """Apply the rules to an L whose labels are all on its ε arcs. So are those of the result."""
    arcs = tree.arcs[:-1]
    boundary = np.where(arcs["next"] == pause_hub, BEFORE_PAUSE, BEFORE_WORD)
    output = np.where(
        arcs["phone_state"], FIRST_PHONE + base_of(arcs["phone_state"].astype(np.int64)), boundary
    )
    plain = fst_arcs(
        len(arcs), input=arcs["label"], output=output, cost=arcs["cost"], next=arcs["next"]
    )
    underlying = Fst.from_arcs(tree.start, tree.sources, plain, tree.final).to_pynini()
    pauses = base_of(arcs["phone_state"][tree.sources == pause_hub].astype(np.int64)).tolist()
    rewriter = pynini.compose(cascade(rules), _placer(len(rules.phone_names), pauses)).arcsort(
        "ilabel"
    )
    surface = pynini.compose(underlying, rewriter).rmepsilon()
    require(surface.num_states(), "the rules leave no way to say anything")
    pairs = pywrapfst.EncodeMapper(surface.arc_type(), encode_labels=True)
    fst = from_pynini(pynini.determinize(surface.encode(pairs), delta=1e-4).decode(pairs))
    phone_states = np.maximum(fst.arcs["output"] - FIRST_PHONE, 0)
    arcs = records(
        ARC,
        len(phone_states),
        next=fst.arcs["next"],
        cost=fst.arcs["cost"],
        label=fst.arcs["input"],
        phone_state=phone_states,
    )
    return FlatFst.from_arcs(
        fst.sources, arcs, loopless_states(len(fst.final)), fst.start, fst.final
    )
