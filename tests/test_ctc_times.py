"""The times of a CTC model's words, and the defaults for a model of word pieces."""

import itertools

import numpy as np
import pytest
from conftest import HOME_LM
from spelling import LETTERS, said

import wfstasr
from wfstasr.acoustic.ctc.units import CtcUnits

SYLLABLES = ["".join(pair) for pair in itertools.product("bdfgklmnprst", "aeiou")]
WORDS = ["turn", "on", "the", "light", "night", "door", "open"]
PIECES = [
    *(f"▁{text}" for text in WORDS + SYLLABLES), *SYLLABLES, *"▁abcdefghijklmnopqrstuvwxyz", "<blk>"
]  # fmt: skip
MODEL = wfstasr.ctc_model(PIECES, frame_seconds=0.08)


def peaks(length, frames):
    """Scores with the blank everywhere but at `frames`, each of which has its pieces' logits."""
    logits = np.zeros((length, len(PIECES)))
    logits[:, -1] = 20
    for frame, pieces in frames.items():
        logits[frame, -1] = 0
        for piece, logit in ({pieces: 20} if isinstance(pieces, str) else pieces).items():
            logits[frame, PIECES.index(piece)] = logit
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


# The first two words touch, the third follows after one frame, and the last after a pause.
SCORES = peaks(20, {5: "▁turn", 6: "▁on", 8: "▁the", 14: "▁light"})
TIMES = [(0.3, 0.42), (0.42, 0.567), (0.567, 0.86), (1.02, 1.34)]


def times(words):
    return [(word.start, word.end) for word in words]


def test_words_have_the_times_of_their_sound_however_they_are_found():
    for options in ({}, {"lm": HOME_LM}, {"lm": HOME_LM, "minimum_risk": True}):
        asr = wfstasr.Recognizer(model=MODEL, **options)
        assert times(asr.decode(SCORES, scores=True).words) == TIMES
    stream = asr.stream(scores=True)
    assert stream.feed(SCORES) == [] and times(stream.partial)[:3] == TIMES[:3]
    assert times(stream.finish()[0].words) == TIMES
    aligned = wfstasr.Aligner(model=MODEL).align(SCORES, "turn on the light", scores=True)
    assert times(aligned.words) == TIMES
    assert times(phone for phone in aligned.phones if phone.name != "<blk>") == TIMES


def test_lattices_and_tags_agree_with_the_words():
    asr = wfstasr.Recognizer(model=MODEL, lm=HOME_LM, lattices=True)
    assert times(asr.decode(SCORES, scores=True).lattice.confusion_network()) == TIMES
    grammar = "#JSGF V1.0; grammar g; public <g> = turn on (the light) {what};"
    result = wfstasr.Recognizer(model=MODEL, grammar=grammar).decode(SCORES, scores=True)
    assert times(result.tags) == [(TIMES[2][0], TIMES[3][1])]


def test_a_rival_in_a_closed_gap_has_one_slot():
    scores = peaks(12, {4: "▁open", 5: {"▁the": 19, "<blk>": 20}, 6: "▁door"})
    asr = wfstasr.Recognizer(model=MODEL, lattices=True, lm_weight=1, beam=5)
    result = asr.decode(scores, scores=True)
    slots = [{word for word, _ in slot.words} for slot in result.lattice.confusion_network()]
    assert slots == [{"open"}, {"", "the"}, {"door"}]


@pytest.mark.parametrize("seconds", [0.01, 0.08])
def test_words_at_the_edges_stay_inside_and_keep_a_length(seconds):
    model = wfstasr.ctc_model(PIECES, frame_seconds=seconds)
    scores = peaks(3, {0: "▁open", 1: "▁the", 2: "▁door"})
    words = wfstasr.Recognizer(model=model).decode(scores, scores=True).words
    assert (words[0].start, words[-1].end) == (0, pytest.approx(3 * seconds))
    assert all(word.start < word.end for word in words)
    assert [word.end for word in words[:-1]] == [word.start for word in words[1:]]


def test_confidence_goes_by_the_tokens_alone(monkeypatch):
    scores = peaks(12, {4: "▁the", 5: {"▁light": 19, "▁night": 20}, 7: "▁on"})
    asr = wfstasr.Recognizer(model=MODEL, lm=HOME_LM)
    spread = asr.decode(scores, scores=True).words
    monkeypatch.setattr(CtcUnits, "spread", None)
    plain = asr.decode(scores, scores=True).words
    assert times(plain)[0] == (0.32, 0.4)
    assert [word.confidence for word in spread] == [word.confidence for word in plain]


def test_an_lm_settles_close_calls_but_does_not_overrule_a_model_of_pieces():
    asr = wfstasr.Recognizer(model=MODEL, lm=HOME_LM)

    def heard(last):
        return asr.decode(peaks(9, {1: "▁turn", 3: "▁on", 5: "▁the", **last}), scores=True).text

    assert heard({7: {"▁light": 19.5, "▁night": 20}}) == "turn on the light"
    assert heard({7: {"▁light": 17, "▁night": 20}}) == "turn on the night"


def test_only_words_of_ngrams_get_the_bonus():
    letters = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), lm=HOME_LM)
    cost = letters.decode(said("turn on the light"), scores=True).graph_cost
    with_lm = wfstasr.Recognizer(model=MODEL, lm=HOME_LM).decode(SCORES, scores=True)
    assert with_lm.graph_cost == pytest.approx(cost - 4 * 5, abs=0.01)
    assert wfstasr.Recognizer(model=MODEL).decode(SCORES, scores=True).graph_cost == 0
