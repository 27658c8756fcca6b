"""The nnet3 family: Kaldi's neural models, and Vosk's folders of them."""

from wfstasr.acoustic.families import Family
from wfstasr.acoustic.nnet3.loading import load_nnet3

FAMILY = Family("a Vosk folder or its zip", load_nnet3)

__all__ = ["FAMILY"]
