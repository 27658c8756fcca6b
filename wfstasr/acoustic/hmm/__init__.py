"""HMMs of phones in their contexts: the units that the GMM and hybrid families share."""

from wfstasr.acoustic.hmm.hmms import NO_HMM, Hmms, Tying, distinct_rows
from wfstasr.acoustic.hmm.units import HmmUnits, hmm_units

__all__ = ["NO_HMM", "HmmUnits", "Hmms", "Tying", "distinct_rows", "hmm_units"]
