"""HMMs of phones in their contexts: the units that the GMM, hybrid and nnet3 families share."""

from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying, distinct_rows
from wfstasr.acoustic.hmm.kaldi import (
    Contexts,
    contexts_of,
    distinct_hmms,
    has_chain_states,
    kaldi_units,
    most_states,
    pdf_table,
)
from wfstasr.acoustic.hmm.units import ChainUnits, HmmUnits, hmm_units

__all__ = [
    "NO_HMM",
    "ChainUnits",
    "Contexts",
    "HmmUnits",
    "Hmms",
    "Tying",
    "contexts_of",
    "distinct_hmms",
    "distinct_rows",
    "has_chain_states",
    "hmm_units",
    "kaldi_units",
    "most_states",
    "pdf_table",
]
