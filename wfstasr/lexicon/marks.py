"""Marks in transcripts, such as `[noise]`, `<unk>` and `!SIL`, which stand for no word."""

import re
from collections.abc import Sequence

import numpy as np

from wfstasr.acoustic.hmm.hmms import NO_HMM
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import EDGE, Place, placed
from wfstasr.lexicon.lexicon import Lexicon

SILENCE_PHONES = ("sil", "<sil>", "sp", "pau")
NOISE_PHONES = ("spn", "nsn", "noise", "<noise>")

_MARK = re.compile(r"<.+>|\[.+\]|\+\+.+\+\+|![A-Z_]+|!sil")
_SILENCE = re.compile(r"\W+(sil|silence|sp|pau|pause|s)\W*", re.IGNORECASE)


def is_mark(word: str) -> bool:
    return _MARK.fullmatch(word) is not None


def is_silence(mark: str) -> bool:
    return _SILENCE.fullmatch(mark) is not None


def mark_lexicon(marks: Sequence[str], model: AcousticModel) -> Lexicon:
    """Each mark as the model's silence or, unless it means silence, as any of its noises too."""
    pauses = model.pauses.phones.tolist()
    named = [n for n, name in enumerate(model.phones) if name.lower() in NOISE_PHONES]
    phones = [phone for phone in dict.fromkeys(pauses + named) if _can_be_word(phone, model)]
    rows = [
        (mark, [phone], 1.0)
        for mark in marks
        for phone in (phones[:1] if is_silence(mark) else phones)
    ]
    return Lexicon.from_pronunciations(rows, model.phones)


def _can_be_word(phone: int, model: AcousticModel) -> bool:
    if model.tokens:  # a CTC model writes nothing for a noise
        return False
    alone, edge = np.array([placed(phone, Place.SINGLE)]), np.array([EDGE])
    return bool(model.triphones.lookup(edge, alone, edge)[0] != NO_HMM)
