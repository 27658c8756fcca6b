"""Every kind of input, and what happens when one is bad."""

import json
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from conftest import KITCHEN, KITCHEN_TEXT

import wfstasr
from wfstasr.formats.audio import read_audio

SAMPLES, RATE = soundfile.read(KITCHEN, dtype="float32")


@pytest.fixture(scope="module")
def recognizer(home_graph):
    return wfstasr.Recognizer(graph=home_graph)


@pytest.fixture(scope="module")
def cepstra(english):
    return english.features.frontend(read_audio(KITCHEN))


@pytest.fixture
def decode(cli, home_graph):
    return lambda *arguments: cli("decode", "--graph", home_graph, *arguments)


def ark(**matrices):
    return b"".join(
        f"{key} ".encode()
        + b"\0BFM "
        + struct.pack("<bibi", 4, len(m), 4, m.shape[1])
        + m.astype("<f4").tobytes()
        for key, m in matrices.items()
    )


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 44100, 2, "PCM_24"),
        ("a.wav", 48000, 6, "FLOAT"),
        ("a.WAV", 16000, 1, "ULAW"),
        ("a.flac", 22050, 1, "PCM_16"),
        ("a.ogg", 32000, 2, "VORBIS"),
        ("a.mp3", 44100, 1, "MPEG_LAYER_III"),
    ],
)
def test_audio_of_any_rate_depth_and_channel_count(
    recognizer, tmp_path, name, rate, channels, subtype
):
    samples = np.zeros((len(soxr.resample(SAMPLES, RATE, rate)), channels))
    samples[:, -1] = 0.9 * soxr.resample(SAMPLES, RATE, rate)
    soundfile.write(tmp_path / name, samples, rate, subtype)
    assert recognizer.decode(tmp_path / name).text == KITCHEN_TEXT
    assert recognizer.decode(samples, sample_rate=rate).text == KITCHEN_TEXT


@pytest.mark.parametrize(
    ("riff", "data"),
    [(0, 0), (36, 0), (2**32 - 1,) * 2, (2**31 - 1,) * 2, (0x7FFFF024, 0x7FFFF000)],
)
def test_a_wav_with_a_placeholder_length(tmp_path, riff, data):
    wav = KITCHEN.read_bytes()
    (tmp_path / "a.wav").write_bytes(
        b"RIFF" + struct.pack("<I", riff) + wav[8:40] + struct.pack("<I", data) + wav[44:]
    )
    np.testing.assert_array_equal(read_audio(tmp_path / "a.wav").samples, SAMPLES)


def test_feature_files_and_arrays_give_the_result_of_the_audio(
    recognizer, english, cepstra, tmp_path
):
    np.save(tmp_path / "raw.npy", cepstra.astype(float))
    np.savez(tmp_path / "both.npz", raw=cepstra, final=english.features(cepstra))
    (tmp_path / "binary.ark").write_bytes(ark(binary=cepstra))
    rows = "\r\n".join(" ".join(map(str, row)) for row in cepstra)
    (tmp_path / "text.ark").write_bytes(f"\ufefftext  [\r\n{rows} ]\r\n".encode())
    (tmp_path / "plain.htk").write_bytes(
        struct.pack(">iihH", len(cepstra), 10**5, 52, 6) + cepstra.astype(">f4").tobytes()
    )
    scale, bias = np.full(13, 200, ">f4"), np.full(13, 5, ">f4")
    (tmp_path / "packed.mfc").write_bytes(
        struct.pack(">iihH", len(cepstra) + 4, 10**5, 26, 0o2006)
        + scale.tobytes()
        + bias.tobytes()
        + np.round(cepstra * 200 - 5).astype(">i2").tobytes()
    )
    from_audio = recognizer.decode(KITCHEN)
    results = [*recognizer.decode_all(tmp_path), recognizer.decode(cepstra)]
    results.append(recognizer.decode(english.scorer(english.features(cepstra)), scores=True))
    assert [r.id for r in results[:7]] == [
        "binary",
        "both.npz/raw",
        "final",
        "packed",
        "plain",
        "raw",
        "text",
    ]
    for result in results:
        # Final features and scores are past the point where the voice network has its say.
        like = results[-1] if result.id == "final" or result is results[-1] else from_audio
        assert result.text == KITCHEN_TEXT
        assert result.cost == pytest.approx(like.cost, rel=1e-4)


def test_a_data_folder_with_segments(decode, tmp_path):
    seconds = len(SAMPLES) / RATE
    soundfile.write(tmp_path / "long one.wav", np.tile(SAMPLES, 2), RATE)
    (tmp_path / "wav.scp").write_text("\ufeff# recordings\r\nrec\tlong one.wav \r\n\r\n")
    (tmp_path / "segments").write_text(
        f"a rec 0 {seconds}\nlost other 0 1\nlate rec 60 61\nodd rec 2 1\nb rec {seconds} -1\n"
    )
    status, out, messages = decode(tmp_path)
    assert (status, out) == (2, f"a {KITCHEN_TEXT}\nb {KITCHEN_TEXT}\n")
    assert len(messages) == 3
    assert (
        "segments:2" in messages[0] and "before 60" in messages[1] and "segments:4" in messages[2]
    )


def test_commands_run_only_with_the_flag(decode, tmp_path):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/ran && cat {KITCHEN} |\nb {KITCHEN}\n")
    status, out, messages = decode(tmp_path)
    assert (status, out) == (2, f"b {KITCHEN_TEXT}\n") and not (tmp_path / "ran").exists()
    assert "wav.scp:1" in messages[0] and "--allow-commands" in messages[0]
    assert decode(tmp_path, "--allow-commands")[:2] == (0, f"a {KITCHEN_TEXT}\nb {KITCHEN_TEXT}\n")


@pytest.mark.parametrize("jobs", [1, 3])
def test_bad_utterances_are_named_and_the_rest_decode(decode, cepstra, tmp_path, jobs):
    broken = cepstra.copy()
    broken[7, 2] = np.nan
    data = ark(first=cepstra, wide=np.zeros((5, 20)), nan=broken, second=cepstra, cut=cepstra)
    (tmp_path / "f.ark").write_bytes(data[:-100])
    (tmp_path / "noise.wav").write_text("not audio")
    np.save(tmp_path / "pickle.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "empty").mkdir()
    inputs = [
        tmp_path / name for name in ("f.ark", "noise.wav", "absent.wav", "pickle.npy", "empty")
    ]
    status, out, messages = decode(*inputs, KITCHEN, "--jobs", jobs)
    assert status == 2
    assert out == "".join(f"{id} {KITCHEN_TEXT}\n" for id in ("first", "second", "kitchen"))
    expected = [
        "wide: the features have dimension 20",
        "nan: frame 7 has NaN",
        "cut short",
        "as audio",
        "No such file",
        "pickles",
        "no audio",
    ]
    assert len(messages) == len(expected)
    for message, part in zip(messages, expected):
        assert message.startswith("wfstasr: error:") and part in message


def test_scores_of_the_wrong_width_give_both_numbers(recognizer):
    with pytest.raises(wfstasr.InputError, match=r"13 columns.*5126 pdfs"):
        recognizer.decode(np.zeros((4, 13)), scores=True)


@pytest.mark.parametrize("samples", [0, 100])
def test_audio_shorter_than_a_frame_gives_an_empty_result_with_the_reason(
    decode, tmp_path, samples
):
    soundfile.write(tmp_path / "blip.wav", SAMPLES[:samples], RATE)
    status, out, messages = decode(tmp_path / "blip.wav", "--format", "json")
    assert status == 0 and json.loads(out)["text"] == ""
    assert "shorter than one frame" in json.loads(out)["warning"] and "shorter" in messages[0]


def test_files_of_one_name_in_different_folders_keep_apart(decode, tmp_path):
    for folder in ("ann", "bo b"):
        (tmp_path / folder).mkdir()
        shutil.copy(KITCHEN, tmp_path / folder)
    assert [line.split()[0] for line in decode(tmp_path)[1].splitlines()] == [
        "ann/kitchen",
        "bo_b/kitchen",
    ]


def test_output_formats(decode):
    fields = json.loads(decode(KITCHEN, "--format", "json")[1])
    assert {"id", "text", "accepted", "tags", "words"} <= set(fields)
    assert {"word", "start", "end", "confidence"} <= set(fields["words"][0])
    rows = [line.split() for line in decode(KITCHEN, "--format", "ctm")[1].splitlines()]
    assert [(float(row[2]), row[4]) for row in rows] == [
        (w["start"], w["word"]) for w in fields["words"]
    ]


def test_an_archive_on_standard_input(home_graph, cepstra):
    command = [sys.executable, "-m", "wfstasr", "decode", "ark:-", "--graph", home_graph]
    done = subprocess.run(command, input=ark(piped=cepstra), capture_output=True, check=True)
    assert done.stdout.decode() == f"piped {KITCHEN_TEXT}\n"


@pytest.mark.parametrize(
    "option", [("--beam", "0"), ("--beam", "nan"), ("--lm-weight", "0"), ("--jobs", "0")]
)
def test_senseless_options_are_refused(decode, option):
    status, out, messages = decode(KITCHEN, *option)
    assert (status, out) == (2, "") and "must be" in messages[0]
