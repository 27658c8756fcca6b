"""A recording of 61 s is cut into segments. Its result must still be like that of one of 59 s."""

import json

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT, ROOT

import wfstasr
from wfstasr.acoustic.adaptation import Adaptation

STORED = ROOT / "tests/data/stored"
SAID, RATE = soundfile.read(STORED / "said.wav")
GRAMMAR = "#JSGF V1.0; grammar g; public <order> = sume ame {thing} | ame;"


@pytest.fixture(scope="module")
def model():
    """This model adapts to speakers, and is small enough for minutes of speech."""
    return wfstasr.load_model(STORED / "model")


def padded(speech, seconds):
    """The speech, and then the noise of its own first moments."""
    level = SAID[: RATE // 20].std()
    noise = level * np.random.default_rng(0).standard_normal(seconds * RATE - len(speech))
    return np.append(speech, noise)


def repeated(seconds):
    """The sentence again and again, and its words."""
    once = padded(SAID, 2)
    return np.tile(once, seconds // 2), " ".join(["sume ame"] * (seconds // 2))


@pytest.fixture(scope="module")
def kitchen():
    """The English sentence, followed by faint noise up to 59 s and to 61 s."""
    speech, rate = soundfile.read(KITCHEN)
    noise = 1e-4 * np.random.default_rng(0).standard_normal(61 * rate)
    return [np.append(speech, noise)[: seconds * rate] for seconds in (59, 61)]


def test_a_command_keeps_its_rule_slots_confidence_and_alternatives(kitchen):
    asr = wfstasr.Recognizer(grammar="lights", nbest=2, lattices=True)
    short, long = (asr.decode(samples, sample_rate=16000) for samples in kitchen)
    assert long.segments and not short.segments
    assert long.text == short.text == KITCHEN_TEXT
    assert (long.rule, long.slots, long.accepted) == (short.rule, short.slots, True)
    assert long.rule and long.confidence == pytest.approx(short.confidence, abs=0.2)
    assert long.nbest[0].text == short.nbest[0].text and long.lattice
    assert long.duration == pytest.approx(short.duration + 2)
    keys = [set(json.loads(result.as_format("json"))) for result in (short, long)]
    assert keys[0] <= keys[1]


@pytest.mark.parametrize("is_grammar", [True, False])
def test_silence(model, is_grammar):
    source = {"grammar": GRAMMAR} if is_grammar else {"lm": wfstasr.ngram.train(["sume ame"])}
    asr = wfstasr.Recognizer(model=model, nbest=1, **source)
    short, long = (asr.decode(np.zeros(n * RATE), sample_rate=RATE) for n in (59, 61))
    assert (long.text, long.accepted, long.rule) == (short.text, short.accepted, short.rule)
    assert (long.confidence is None) == (short.confidence is None)
    assert [each.text for each in long.nbest] == [long.guess]


def test_a_rejected_noise_is_not_among_the_alternatives(model):
    asr = wfstasr.Recognizer(model=model, grammar=GRAMMAR, nbest=2, lattices=True)
    samples = np.append(padded(SAID, 30), padded(SAID[::-1], 31))
    result = asr.decode(samples, sample_rate=RATE)
    first, *others = (segment.accepted for segment in result.segments)
    assert first and others and not any(others)
    assert result.text == result.nbest[0].text == result.lattice.nbest(1)[0].text == "sume ame"


def test_a_sentence_that_is_cut_short_keeps_its_warning(model):
    asr = wfstasr.Recognizer(model=model, grammar=[" ".join(["sume ame"] * 500)], threshold=0)
    for seconds in (58, 62):
        result = asr.decode(repeated(seconds)[0], sample_rate=RATE)
        assert result.warning and not result.reached_final


def test_tune_counts_the_errors_that_decode_makes(model, tmp_path, monkeypatch):
    monkeypatch.setattr("wfstasr.tasks.tuning._BEAM_FACTORS", (0.5,))
    monkeypatch.setattr("wfstasr.tasks.tuning._STEPS", ((0.2, 1.0),))
    samples, text = repeated(62)
    noise = np.random.default_rng(0).standard_normal(len(samples))
    soundfile.write(tmp_path / "long.wav", samples + 2.5 * samples.std() * noise, RATE)
    words = [word for word in wfstasr.Pronunciations(model=model).lexicon.words if word.isalpha()]
    asr = wfstasr.Recognizer(model=model, lm=wfstasr.ngram.train(words, order=1))
    tuning = wfstasr.tune(asr, tmp_path / "long.wav", {"long": text})
    assert tuning.start.score.errors > 0
    for trial in (tuning.start, tuning.best, *tuning.beams):
        asr.options = trial.options
        heard = asr.decode(tmp_path / "long.wav")
        assert trial.score == wfstasr.score({"long": text}, {"long": heard.text})


@pytest.mark.parametrize("seconds", [10, 62])
def test_align_adapts_as_decode_does(model, monkeypatch, seconds):
    samples, text = repeated(seconds)
    aligner = wfstasr.Aligner(model=model)
    adapted = aligner.align(samples, text, sample_rate=RATE)
    map_for = Adaptation.map_for
    monkeypatch.setattr(Adaptation, "map_for", lambda self, heard: map_for(self, []))
    plain = aligner.align(samples, text, sample_rate=RATE)
    assert adapted.text == text and adapted.acoustic_cost < plain.acoustic_cost - 100


def test_the_flags_of_the_endpoint_rules_cut_a_long_recording(model, cli, tmp_path):
    soundfile.write(tmp_path / "long.wav", repeated(62)[0], RATE)
    wfstasr.build_graph(model=model, lm=wfstasr.ngram.train(["sume ame"])).save(tmp_path / "graph")
    arguments = "decode", tmp_path / "long.wav", "--graph", tmp_path / "graph", "--format", "json"
    slow = "--pause", 50, "--long-seconds", 50, "--longest-seconds", 20
    assert len(json.loads(cli(*arguments, *slow)[1])["segments"]) == 4
    status, _, (message,) = cli(*arguments, "--idle-seconds", 0)
    assert status == 2 and "above 0" in message
