"""Dictation of the speech that a grammar rejects."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from exports import tones
from scripted import scripted_model, sound
from spelling import LETTERS, said
from test_conformance import CASES

import wfstasr
from wfstasr.decoding.engine import Engine

MUSIC = ["play some music"]


@pytest.mark.parametrize("family", CASES)
def test_every_family_dictates_what_it_rejects(family, tmp_path):
    case = CASES[family](tmp_path)
    asr = case.recognizer(grammar=[case.wrong], fallback=case.lm())
    for result in [case.decode(asr), *case.streamed(asr, 7)]:
        assert (result.text, result.dictated, result.accepted) == (case.text, True, False)
        assert (result.rule, result.slots) == (None, {})
    command = case.decode(asr, grammar=[case.text])
    assert (command.text, command.dictated, command.accepted) == (case.text, False, True)


def test_the_words_are_dictations_and_the_verdict_is_the_grammars():
    both = wfstasr.Recognizer(grammar=MUSIC, fallback=HOME_LM).decode(KITCHEN)
    rejected = wfstasr.Recognizer(grammar=MUSIC).decode(KITCHEN)
    dictation = wfstasr.Recognizer(lm=HOME_LM).decode(KITCHEN)
    assert (both.words, both.phones) == (dictation.words, dictation.phones)
    assert (both.guess, both.confidence) == (rejected.guess, rejected.confidence)


def test_an_accepted_command_is_searched_once(monkeypatch):
    asr = wfstasr.Recognizer(grammar="lights", fallback=HOME_LM)
    expected = wfstasr.Recognizer(grammar="lights").decode(KITCHEN)
    searched, search = [], Engine.search
    monkeypatch.setattr(Engine, "search", lambda *a: searched.append(a[0].graph) or search(*a))
    assert asr.decode(KITCHEN) == expected
    assert searched == [asr.graph]


def test_an_encoder_runs_once():
    model = scripted_model([" open", " the", " door"])
    asr = wfstasr.Recognizer(model=model, grammar=["fix my sink"], fallback=True)
    assert asr.decode(sound(0.6), sample_rate=16000).text == "open the door"
    with asr.stream(16000) as stream:
        (result,) = stream.feed(np.pad(sound(0.6), 48000)) + stream.finish()
    assert result.dictated and len(model.scorer.windows) == 2


def test_true_means_the_recognizers_own_lm_with_its_new_words():
    lm = wfstasr.ngram.train(["turn on the light in the hall"], order=2, raw=True)
    asr = wfstasr.Recognizer(lm=lm, fallback=True)
    assert not asr.decode(KITCHEN).dictated
    assert "kitchen" not in asr.decode(KITCHEN, grammar=MUSIC).text
    assert asr.decode(KITCHEN, grammar=MUSIC, hotwords=["kitchen"]).text == KITCHEN_TEXT
    asr.add_words(["kitchen"])
    assert asr.decode(KITCHEN, grammar=MUSIC).text == KITCHEN_TEXT


def test_a_stream_copies_the_scores_that_it_keeps():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), grammar=MUSIC, fallback=True)
    buffer, stream = np.zeros((1, len(LETTERS)), np.float32), asr.stream(scores=True)
    for row in said("open the door", gap=3):
        buffer[0] = row
        assert stream.feed(buffer) == []
    assert [result.text.lower() for result in stream.finish()] == ["open the door"]


def test_a_long_recording_keeps_dictation_out_of_its_commands(tmp_path):
    asr = CASES["exported CTC"](tmp_path).recognizer(grammar=MUSIC, fallback=True)
    texts = ["open the door", "play some music", "fix my sink"]
    samples = np.concatenate([np.pad(tones(text), (0, 20 * 16000)) for text in texts])
    result = asr.decode(samples, sample_rate=16000)
    assert (result.accepted, result.dictated, result.text) == (True, False, "play some music")
    assert [part.dictated for part in result.segments] == [True, False, True]
    assert result.as_format("text").lower().strip() == (
        "[dictation] open the door [command] play some music [dictation] fix my sink"
    )
    assert len(result.as_format("ctm").splitlines()) == 9
    assert "sink" in result.as_format("srt").lower()
    other = asr.decode(samples, sample_rate=16000, grammar=["good night"])
    assert (other.accepted, other.dictated, other.text.lower()) == (False, True, " ".join(texts))


def test_a_stream_ends_dictation_at_its_own_pause():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), grammar=MUSIC, fallback=True)
    text = " ".join(["open the door and fix my sink"] * 4)  # for longer than a search stays idle
    stream = asr.stream(scores=True)
    assert stream.feed(said(text, gap=3)) == []
    assert [result.text.lower() for result in stream.feed(said("", gap=100))] == [text]


def test_silence_is_no_dictation():
    asr = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS), grammar=MUSIC, fallback=True)
    result = asr.decode(said("", gap=100), scores=True)
    assert (result.accepted, result.dictated, result.text) == (False, False, "")


def test_workers_dictate_too():
    asr = wfstasr.Recognizer(grammar=MUSIC, fallback=HOME_LM)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (result,) = asr.decode_all(KITCHEN, executor=pool)
    assert (result.text, result.dictated, result.accepted) == (KITCHEN_TEXT, True, False)


def test_the_command_line(cli, tmp_path, monkeypatch):
    (tmp_path / "music.txt").write_text("play some music\n")
    options = ["--grammar", tmp_path / "music.txt", "--fallback-lm", HOME_LM]
    status, out, (message,) = cli("decode", KITCHEN, *options)
    assert (status, out) == (0, f"kitchen [dictation] {KITCHEN_TEXT}\n")
    (tmp_path / "heard").write_text(out)
    assert wfstasr.score({"kitchen": KITCHEN_TEXT}, tmp_path / "heard").wer == 0
    assert "dictated, as no command fits" in message
    fields = json.loads(cli("decode", KITCHEN, *options, "--format", "json")[1])
    assert (fields["text"], fields["dictated"], fields["accepted"]) == (KITCHEN_TEXT, True, False)
    (tmp_path / "raw").write_bytes(soundfile.read(KITCHEN, dtype="int16")[0].tobytes())
    with (tmp_path / "raw").open() as samples:
        monkeypatch.setattr("sys.stdin", samples)
        assert cli("listen", "-", *options)[1] == f"[dictation] {KITCHEN_TEXT}\n"
    status, _, (message,) = cli("decode", KITCHEN, "--fallback")
    assert status == 2 and "--grammar" in message


def test_a_model_without_a_language_model_needs_one(tmp_path):
    case = CASES["hybrid"](tmp_path)
    with pytest.raises(wfstasr.InputError, match="give one as the fallback"):
        case.recognizer(grammar=[case.text], fallback=True)
