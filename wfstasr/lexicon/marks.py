"""Marks in transcripts, such as `[noise]`, `<unk>` and `!SIL`, which stand for no word."""

import re
from collections.abc import Sequence

from wfstasr.acoustic.model import AcousticModel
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
    pauses = model.units.pauses.phones.tolist()
    named = [n for n, name in enumerate(model.phones) if name.lower() in NOISE_PHONES]
    phones = [phone for phone in dict.fromkeys(pauses + named) if model.units.can_be_word(phone)]
    rows = [
        (mark, [phone], 1.0)
        for mark in marks
        for phone in (phones[:1] if is_silence(mark) else phones)
    ]
    return Lexicon.from_pronunciations(rows, model.phones)
