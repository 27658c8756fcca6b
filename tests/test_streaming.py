"""Streams, long files and `wfstasr listen`."""

import io
import json
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT
from hypothesis import given, settings
from hypothesis import strategies as st

import wfstasr
from wfstasr.decoding import pacing
from wfstasr.features.extractor import Extractor
from wfstasr.formats.audio import read_audio

SAMPLES, RATE = soundfile.read(KITCHEN, dtype="int16")
TWICE = np.tile(np.append(SAMPLES, np.zeros(RATE, np.int16)), 2)
CUTS = st.lists(st.floats(0, 1), max_size=12)


@pytest.fixture(scope="module")
def asr():
    return wfstasr.Recognizer(lm=HOME_LM)


def fed(stream, array, cuts=()):
    chunks = np.split(array, sorted(int(cut * len(array)) for cut in cuts))
    return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


def timing(results):
    return [(word.word, word.start, word.end) for result in results for word in result.words]


@settings(max_examples=10)
@given(CUTS)
def test_any_chunking_of_final_features_gives_the_batch_result(asr, cuts):
    pipeline = asr.graph.model.features
    frames = pipeline(pipeline.frontend(read_audio(KITCHEN)))
    (streamed,), batch = fed(asr.stream(pause=None), frames, cuts), asr.decode(frames)
    assert timing([streamed]) == timing([batch]) and streamed.cost == pytest.approx(
        batch.cost, abs=0.01
    )


@settings(max_examples=10)
@given(CUTS)
def test_chunking_audio_moves_no_word_or_endpoint(asr, cuts):
    results = fed(asr.stream(RATE), TWICE, cuts)
    assert [result.text for result in results] == [KITCHEN_TEXT] * 2
    assert timing(results) == timing(fed(asr.stream(RATE), TWICE))
    times = [time for _, *both in timing(results) for time in both]
    assert times == sorted(times)


def test_stable_words_are_never_taken_back():
    stream, stable = wfstasr.Recognizer().stream(RATE, pause=None), []
    for chunk in np.array_split(TWICE, 60):
        stream.feed(chunk.tobytes())
        before, stable = stable, [word.word for word in stream.stable]
        assert (
            stable[: len(before)] == before
            and [w.word for w in stream.partial][: len(stable)] == stable
        )
    assert len(stable) > 7 and stream.finish()[0].text.split()[: len(stable)] == stable


def test_a_long_file_is_cut_at_its_silences(asr):
    result = asr.decode(np.tile(TWICE, 10), sample_rate=RATE)
    assert [part.text for part in result.segments] == [KITCHEN_TEXT] * 20
    assert result.words[-1].end == pytest.approx(result.duration - 1.3, abs=0.2)


@pytest.mark.parametrize("noise", [0, 3])
def test_long_silence_around_a_command_changes_nothing(noise):
    padded = np.pad(SAMPLES, 4 * RATE) + noise * np.random.default_rng(0).standard_normal(
        len(SAMPLES) + 8 * RATE
    )
    result = wfstasr.Recognizer(grammar="lights").decode(padded.astype(np.int16), sample_rate=RATE)
    assert result.text == KITCHEN_TEXT


def test_listen_reads_raw_samples_and_refuses_a_file(cli, monkeypatch):
    def listen(data, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli("listen", "-", "--lm", HOME_LM, "--rate", RATE, *options)

    assert listen(TWICE.tobytes())[:2] == (0, f"{KITCHEN_TEXT}\n" * 2)
    lines = list(
        map(json.loads, listen(SAMPLES.tobytes(), "--partial", "--format", "json")[1].splitlines())
    )
    assert lines[0]["partial"] == "turn" and lines[-1]["text"] == KITCHEN_TEXT
    status, _, errors = listen(KITCHEN.read_bytes())
    assert status == 2 and "wfstasr decode" in errors[-1]


def test_ctrl_c_at_a_microphone_keeps_the_open_utterance(cli, monkeypatch):
    class Microphone(io.BytesIO):
        def read(self, frames):
            data = super().read(2 * frames)
            if not data:
                raise KeyboardInterrupt
            return data, False

    mock = types.SimpleNamespace(
        RawInputStream=lambda *_, **__: Microphone(SAMPLES.tobytes()), PortAudioError=OSError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", mock)
    assert cli("listen", "--lm", HOME_LM, "--rate", RATE)[:2] == (130, f"{KITCHEN_TEXT}\n")


def test_ctrl_c_keeps_every_finished_result(home_graph, tmp_path):
    (tmp_path / "wav.scp").write_text("".join(f"u{n:04} {KITCHEN}\n" for n in range(5000)))
    command = [
        sys.executable,
        "-m",
        "wfstasr",
        "decode",
        tmp_path,
        "--graph",
        home_graph,
        "--jobs",
        "2",
        "-q",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        lines = [process.stdout.readline() for _ in range(3)]
        process.send_signal(signal.SIGINT)
        lines += process.stdout.readlines()
        assert process.wait() == 130 and "Traceback" not in process.stderr.read()
    assert lines == [f"u{n:04} {KITCHEN_TEXT}\n" for n in range(len(lines))]


def test_digital_silence_is_not_heard_as_words():
    assert wfstasr.Recognizer().decode(np.pad(SAMPLES, RATE), sample_rate=RATE).text == KITCHEN_TEXT


def test_small_chunks_are_gathered_and_delay_no_result(monkeypatch):
    samples, rate = soundfile.read(KITCHEN, dtype="int16")
    audio = np.tile(np.append(samples, np.zeros(rate, np.int16)), 3)
    asr, size = wfstasr.Recognizer(grammar="lights"), rate // 50
    passes = []
    push = Extractor.push
    monkeypatch.setattr(Extractor, "push", lambda *a: passes.append(1) or push(*a))

    def arrivals():
        with asr.stream(rate) as stream:
            starts = range(0, len(audio), size)
            return [(at, r.text) for at in starts for r in stream.feed(audio[at : at + size])]

    gathered, count = arrivals(), len(passes)
    assert count < len(audio) / size / 10
    monkeypatch.setattr(pacing, "patience", lambda *_: 0)
    for (at, text), (soonest, _) in zip(gathered, arrivals(), strict=True):
        assert text == KITCHEN_TEXT and at - soonest <= 0.06 * rate
    assert len(gathered) == 3
