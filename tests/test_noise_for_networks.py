"""Noise and other voices, for CTC models and for models that write text."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scripted import RATE, scripted_model

import wfstasr
from wfstasr.acoustic.voiced_stretches import voiced_only

TOKENS = ["<blank>", "|", *"abcdefghijklmnopqrstuvwxyz"]
MENU = "#JSGF V1.0; grammar g; public <o> = a large (latte | mocha) {drink} [with cream {milk}];"
PAUSE = "_" * 20


def scores_for(text):
    """A blank follows each letter. "_" is a blank, and so is a capital, whose letter comes next."""
    rows = np.full((2 * len(text), len(TOKENS)), -15.0)
    rows[1::2, 0] = 0
    for row, letter in zip(rows[::2], text.replace(" ", "|")):
        row[0 if letter == "_" or letter.isupper() else TOKENS.index(letter)] = 0
        if letter.isupper():
            row[TOKENS.index(letter.lower())] = -1.5
    return rows


def heard(text, grammar=MENU):
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(TOKENS), grammar=grammar)
    return asr.decode(scores_for(text), scores=True)


def test_a_faint_optional_word_is_kept():
    result = heard("a large latte WITH CREAM")
    assert result.guess == "a large latte with cream"
    assert result.acoustic_cost == pytest.approx(9 * 1.5, abs=0.01)  # the bonuses are no part of it


def test_an_optional_word_is_not_made_up():
    assert heard(f"a large latte{PAUSE}").text == "a large latte"


def test_a_command_is_heard_among_other_voices():
    result = heard(f"so then we went {PAUSE}a large mocha {PAUSE}to the market")
    assert (result.text, result.slots) == ("a large mocha", {"drink": "mocha"})


def test_a_word_is_not_taken_from_the_middle_of_a_sentence():
    assert heard(f"{PAUSE}yes{PAUSE}", ["yes", "no"]).accepted
    assert not heard("i said yes to him", ["yes", "no"]).accepted


def test_a_doubtful_slot_lowers_the_confidence():
    grammar = "#JSGF V1.0; grammar g; public <o> = a large latte for (tim | tom) {name};"
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(TOKENS), grammar=grammar, threshold=0)
    sure, rival = scores_for("a large latte for tim"), scores_for("a large latte for tom")
    doubtful = asr.decode(np.maximum(sure, rival - 0.2), scores=True)
    assert doubtful.confidence < asr.decode(sure, scores=True).confidence - 0.03
    assert [each.value for each in doubtful.choices["name"]] == ["tim", "tom"]


def noise(kind, seconds=3):
    time = np.arange(seconds * RATE) / RATE
    hiss = np.random.default_rng(0).standard_normal(len(time))
    return {
        "silence": 0 * time,
        "hiss": 0.1 * hiss,
        "hum": 0.2 * np.sin(2 * np.pi * 100 * time) + 0.002 * hiss,
        "clicks": hiss * (0.002 + 0.3 * np.exp(-(time % 0.35) / 0.005)),
    }[kind].astype(np.float32)


@pytest.fixture(scope="module")
def speech():
    samples, rate = soundfile.read("examples/kitchen.wav", dtype="float32")
    assert rate == RATE
    return samples


@pytest.mark.parametrize("kind", ["silence", "hiss", "hum", "clicks"])
def test_noise_alone_is_not_encoded(kind):
    model = scripted_model([" Thank", " you"], denoises=True)
    assert wfstasr.Recognizer(model=model).decode(noise(kind), sample_rate=RATE).text == ""
    assert not model.scorer.windows


def test_clicks_do_not_hold_an_endpoint_back(speech):
    asr = wfstasr.Recognizer(model=scripted_model([" Thank", " you"], denoises=True))
    with asr.stream(sample_rate=RATE) as stream:
        results = stream.feed(np.append(speech, noise("clicks")))
        assert [each.text for each in results + stream.finish() if each.text] == ["Thank you"]
    assert results[0].text == "Thank you"


def test_a_ctc_network_is_spared_noise_alone(speech):
    def always_a(batch):
        return np.tile(5.0 * (np.arange(len(TOKENS)) == 2), (1, batch.shape[1] // 320, 1))

    own = wfstasr.ctc_model(TOKENS, always_a)
    model = replace(own, features=replace(own.features, denoises=True))

    def best_tokens(model, samples):
        frames = samples[: len(samples) // 320 * 320].reshape(-1, 320)
        rows = voiced_only(model, model.scorer).within(frames, 0, len(frames))
        return set(rows.argmax(axis=1).tolist())

    assert best_tokens(model, noise("hiss")) == {0}
    assert best_tokens(model, speech) == best_tokens(own, noise("hiss")) == {2}
