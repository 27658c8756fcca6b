"""Models that write text by a script, for testing the beam over hypotheses without a network."""

import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import wfstasr
from wfstasr.acoustic.prediction import (
    FRAME_SECONDS,
    RATE,
    Moves,
    Prediction,
    Predictor,
    sample_features,
)
from wfstasr.acoustic.text import TEXT_DEFAULTS, TextUnits, letter_tokens

SLOT_SECONDS = 0.2
WEIGHTS = Path(tempfile.mkdtemp(), "confidence.json")
_WORD = {"bias": 2, "log of the cost": -0.5, "worst token": -1, "tokens a word": 0}
_SENTENCE = dict.fromkeys(_WORD, 0) | {"bias": 5, "excess": -2}
_SENTENCE |= {"letters that differ": -3}
WEIGHTS.write_text(json.dumps({"word": _WORD, "sentence": _SENTENCE}))


@dataclass(frozen=True, eq=False)
class ScriptedUnits(TextUnits):
    weights_file = WEIGHTS


class _Slots(Prediction):
    """A transducer with one step for each slot of the script. Its state is the tokens so far."""

    start, size = (), 1

    def __init__(self, table, calls):
        self._table, self._calls, self.length = table, calls, len(table)

    def extend(self, states, tokens):
        return [(*state, token) for state, token in zip(states, tokens)]

    def moves(self, states, position):
        self._calls.append(len(states))
        ones = np.ones(len(states), int)
        return Moves(np.tile(self._table[position], (len(states), 1)), ones, ones)

    def times(self, state, tokens, positions, steps):
        return SLOT_SECONDS * np.column_stack([positions, positions + 1])


class Scripted(Predictor):
    """Each slot is a piece, or a mapping from pieces to probabilities, where "" is the blank."""

    blank = 0

    def __init__(self, slots, more_pieces=()):
        slots = [slot if isinstance(slot, dict) else {slot: 1} for slot in slots]
        letters = [*" abcdefghijklmnopqrstuvwxyz", *more_pieces]
        names = list(dict.fromkeys(["", *(piece for slot in slots for piece in slot), *letters]))
        self._pieces = [name if isinstance(name, bytes) else name.encode() for name in names]
        self.table = np.log([[slot.get(name, 1e-7) for name in names] for slot in slots])
        self.calls, self.windows = [], []

    @property
    def pieces(self):
        return self._pieces

    def begin(self, samples):
        self.windows.append(len(samples) / RATE)
        return _Slots(self.table, self.calls)


def scripted_model(slots, languages=("en",), more_pieces=(), denoises=False):
    units = ScriptedUnits(letter_tokens(), list(languages))
    scorer = Scripted(slots, more_pieces)
    features = replace(sample_features(), denoises=denoises)
    return wfstasr.AcousticModel(units, features, scorer, FRAME_SECONDS, TEXT_DEFAULTS, "scripted")


def sound(seconds):
    """Noise that swells and fades like syllables."""
    time = np.arange(round(seconds * RATE)) / RATE
    return 0.1 * np.random.default_rng(0).standard_normal(len(time)) * np.sin(4 * np.pi * time) ** 2


def heard(slots, languages=("en",), hotwords=None, **arguments):
    asr = wfstasr.Recognizer(model=scripted_model(slots, languages), **arguments)
    return asr.decode(sound(SLOT_SECONDS * len(slots)), sample_rate=RATE, hotwords=hotwords)
