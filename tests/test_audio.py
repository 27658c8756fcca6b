"""Recordings that are cut short, have no length, are too long, or are on the wrong scale."""

import struct

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT

import wfstasr
from wfstasr.errors import LimitError
from wfstasr.formats.audio import Audio, read_audio

PCM, RATE = soundfile.read(KITCHEN, dtype="int16")
SAMPLES = PCM / np.float32(32768)


def flac_with_length(path, frames):
    """The length is the low 36 bits of the eight bytes at 18, and 0 means that it is unknown."""
    soundfile.write(path, PCM, RATE)
    data = bytearray(path.read_bytes())
    struct.pack_into(">Q", data, 18, struct.unpack_from(">Q", data, 18)[0] - len(PCM) + frames)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC"])
def test_a_recording_that_is_cut_short(tmp_path, format):
    path = tmp_path / "a"
    soundfile.write(path, PCM, RATE, format=format)
    np.testing.assert_array_equal(read_audio(path).samples, SAMPLES)
    path.write_bytes(path.read_bytes()[:-8000])
    with pytest.raises(wfstasr.InputError, match="cut short"):
        list(read_audio(path).blocks())
    np.testing.assert_array_equal(read_audio(path, 0.5, 1).samples, SAMPLES[RATE // 2 : RATE])


def test_a_wav_that_is_only_a_header_is_cut_short():
    with pytest.raises(wfstasr.InputError, match="cut short"):
        read_audio(KITCHEN.read_bytes()[:44])


@pytest.mark.parametrize(("riff", "data"), [(44, 44), (9000, 0)])
def test_lengths_that_are_wrong_without_loss(riff, data):
    wav = bytearray(KITCHEN.read_bytes())
    struct.pack_into("<I", wav, 4, len(wav) - 8 + riff)
    struct.pack_into("<I", wav, 40, len(wav) - 44 + data)
    np.testing.assert_array_equal(read_audio(bytes(wav)).samples, SAMPLES)


def test_flac_that_was_written_to_a_pipe(tmp_path):
    path = flac_with_length(tmp_path / "a.flac", 0)
    np.testing.assert_array_equal(read_audio(path).samples, SAMPLES)
    np.testing.assert_array_equal(read_audio(path, 1, 60).samples, SAMPLES[RATE:])
    with pytest.raises(wfstasr.InputError, match=r"ends at 2\.35 s"):
        list(read_audio(path, 5).blocks())


def test_flac_that_is_cut_between_frames(tmp_path):
    with pytest.raises(wfstasr.InputError, match="cut short"):
        list(read_audio(flac_with_length(tmp_path / "a.flac", 2 * len(PCM))).blocks())


def test_a_part_of_a_gsm_recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", PCM, 8000, "GSM610")
    whole = soundfile.read(tmp_path / "a.wav", dtype="float32")[0]
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav", 1, 2).samples, whole[8000:16000])


def test_a_long_recording_is_refused_before_any_sample_is_read(tmp_path):
    path = flac_with_length(tmp_path / "a.flac", 25 * 3600 * RATE)
    with pytest.raises(LimitError, match="24 hours"):
        read_audio(path)
    assert len(read_audio(path, 0, 1).samples) == RATE
    with pytest.raises(LimitError, match="24 hours"):
        Audio.from_array(np.broadcast_to(np.int16(0), 25 * 3600 * RATE), RATE)


@pytest.mark.parametrize(
    ("samples", "subtype", "cause"),
    [
        (PCM.astype(np.int32), "PCM_32", "stored as int32"),
        (SAMPLES / 32768, "FLOAT", "divided by 32768 twice"),
        (PCM.astype(np.float32), "FLOAT", "divide them by 32768"),
        (PCM * 65536.0, "DOUBLE", "divide them by 2147483648"),
    ],
)
def test_samples_on_the_wrong_scale(home_graph, tmp_path, samples, subtype, cause):
    recognizer = wfstasr.Recognizer(graph=home_graph)
    soundfile.write(tmp_path / "a.wav", samples, RATE, subtype)
    with pytest.raises(wfstasr.InputError, match=cause):
        recognizer.decode(samples, sample_rate=RATE)
    with pytest.raises(wfstasr.InputError, match=cause):
        recognizer.decode(tmp_path / "a.wav")
    stream = recognizer.stream(sample_rate=RATE)
    with pytest.raises(wfstasr.InputError, match=cause):
        stream.feed(samples)
        stream.finish()


@pytest.mark.parametrize(
    "samples",
    [PCM.astype(np.int32) << 16, PCM.astype(np.int32) << 8, SAMPLES / SAMPLES.std(), SAMPLES / 100],
)
def test_loud_and_quiet_audio_is_decoded(home_graph, samples):
    recognizer = wfstasr.Recognizer(graph=home_graph)
    assert recognizer.decode(samples, sample_rate=RATE).text == KITCHEN_TEXT


def test_silence_is_not_taken_for_the_wrong_scale():
    noise = np.random.default_rng(0).normal(0, 1, RATE)
    for samples in (noise * 0, noise * 1e-6, noise.astype("i2"), (noise * 9).astype("i4") << 8):
        assert len(Audio.from_array(samples, RATE).samples) == RATE
