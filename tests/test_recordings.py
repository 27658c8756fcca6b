"""Containers, other kinds of input, channels, and long files."""

import io
import json
import signal
import socket
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr.cli.output import Batch
from wfstasr.decoding.session import Session
from wfstasr.features.pieces import pieces_of
from wfstasr.formats.audio import Audio

SPEECH, RATE = soundfile.read(KITCHEN, dtype="float32")
QUIET = np.zeros(len(SPEECH), np.float32)
CALL = np.array([np.append(SPEECH, QUIET), np.append(QUIET, SPEECH / 2)]).T


@pytest.fixture(scope="module")
def asr():
    return wfstasr.Recognizer(lm=HOME_LM)


def encoded(path, codec="aac", samples=SPEECH, with_video=False, delay=0, **options):
    with av.open(path, "w", options=options) as container:
        sound = samples is not None and container.add_stream(codec, 48000, layout="mono")
        if with_video:
            video = container.add_stream("mpeg4", 5, width=16, height=16)
            container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")) + video.encode())
        if sound:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.rate, frame.pts = RATE, delay * RATE
            container.mux(sound.encode(frame) + sound.encode())
    return path


def test_a_folders_memos_and_videos_are_heard(asr, tmp_path):
    encoded(tmp_path / "a.m4a")
    encoded(tmp_path / "b.MP4", with_video=True)
    encoded(tmp_path / "c.webm", "libopus")
    encoded(tmp_path / "d.mkv", with_video=True, delay=2)
    encoded(tmp_path / "e.mp4", samples=None, with_video=True)
    *heard, mute = asr.decode_all(tmp_path)
    assert [result.text for result in heard] == [KITCHEN_TEXT] * 4
    assert heard[3].words[-1].start == pytest.approx(heard[0].words[-1].start + 2, abs=0.1)
    assert "e.mp4: there is no sound in it" in mute.error


def test_a_container_that_is_cut_short_is_refused(asr, tmp_path):
    data = encoded(
        tmp_path / "a.m4a", samples=np.tile(SPEECH, 3), movflags="faststart"
    ).read_bytes()
    for size in (30, len(data) // 2):
        with pytest.raises(wfstasr.InputError, match=r"cut short|damaged"):
            asr.decode(data[:size])


def test_a_title_in_another_encoding_does_no_harm(asr, tmp_path):
    data = encoded(tmp_path / "a.m4a").read_bytes()
    assert b"Lavf" in data
    assert asr.decode(data.replace(b"Lavf", b"\xff\xe9\xfe\xe8")).text == KITCHEN_TEXT


def test_a_playlist_opens_no_other_file_or_url(asr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encoded(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for target in (
            "other.ts",
            tmp_path / "other.ts",
            f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts",
        ):
            for name, text in {
                "a.m3u8": f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n",
                "a.mp4": f"ffconcat version 1.0\nfile '{target}'\n",
            }.items():
                (tmp_path / name).write_text(text)
                with pytest.raises(wfstasr.InputError):
                    asr.decode(name)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_open_files_bytes_and_arrays_are_inputs(asr):
    data = KITCHEN.read_bytes()
    sources = [io.BytesIO(data), data, SPEECH, np.array([SPEECH, SPEECH]), b"rubbish", 3]
    results = list(asr.decode_all(sources, sample_rate=RATE, jobs=2))
    assert [result.id for result in results] == list("012345")
    assert [result.text for result in results[:4]] == [KITCHEN_TEXT] * 4
    assert "cannot read" in results[4].error and "must be a path" in results[5].error
    with KITCHEN.open("rb") as file:
        assert asr.decode(file).text == KITCHEN_TEXT
    assert [result.text for result in asr.decode_all(SPEECH, sample_rate=RATE)] == [KITCHEN_TEXT]


def test_tensors_of_any_float_type_are_inputs(asr):
    torch = extra("torch")
    for kind in (torch.bfloat16, torch.float16, torch.float64):
        tensor = torch.tensor(SPEECH[None], dtype=kind, requires_grad=True)
        assert asr.decode(tensor, sample_rate=RATE).text == KITCHEN_TEXT


def test_a_dash_is_standard_input(tmp_path):
    command = [sys.executable, "-m", "wfstasr", "decode", "-", "--lm", HOME_LM]
    done = subprocess.run(
        command, input=encoded(tmp_path / "a.m4a").read_bytes(), capture_output=True
    )
    assert done.stdout.decode() == f"stdin {KITCHEN_TEXT}\n"


@pytest.mark.parametrize("other", ["same", "opposite", "faint", "late", "silent", "hiss", "noisy"])
def test_channels_with_the_same_sound_are_heard_as_one(asr, other):
    hiss = np.random.default_rng(0).normal(0, 0.003, len(SPEECH))
    second = {
        "same": SPEECH,
        "opposite": -SPEECH,
        "faint": SPEECH / 50,
        "late": np.roll(SPEECH, 40),
        "silent": QUIET,
        "hiss": hiss,
        "noisy": SPEECH + hiss,
    }[other]
    result = asr.decode(np.array([second, SPEECH]), sample_rate=RATE)
    assert result.text == KITCHEN_TEXT and {word.channel for word in result.words} == {None}


@pytest.mark.parametrize("leak", [0, 0.05])
def test_a_calls_channels_are_heard_apart(asr, leak):
    result = asr.decode(CALL @ np.array([[1, leak], [leak, 1]]), sample_rate=RATE)
    assert result.text == f"{KITCHEN_TEXT} {KITCHEN_TEXT}"
    assert [word.channel for word in result.words] == [0] * 7 + [1] * 7


def test_every_format_has_the_channel_and_the_option_overrides(cli, tmp_path):
    soundfile.write(tmp_path / "call.wav", CALL, RATE)

    def output(*options):
        return cli("decode", tmp_path / "call.wav", "--lm", HOME_LM, *options)[1]

    assert [line.split()[1] for line in output("--format", "ctm").splitlines()] == ["1"] * 7 + [
        "2"
    ] * 7
    assert 'name = "channel 1 - words"' in output("--format", "textgrid")
    assert f"[channel 1] {KITCHEN_TEXT}" in output("--format", "srt")
    assert f"<v channel 0>{KITCHEN_TEXT}" in output("--format", "vtt")
    for choice, channels in {"1": [1] * 7, "mix": [None] * 14, "each": [0] * 7 + [1] * 7}.items():
        words = json.loads(output("--format", "json", "--channel", choice))["words"]
        assert [word["channel"] for word in words] == channels
    assert (
        "it has no channel 2"
        in cli("decode", tmp_path / "call.wav", "--lm", HOME_LM, "--channel", 2)[2][0]
    )


@given(st.integers(0, 300_000), st.integers(500, 90_000), st.sampled_from([0.01, 0.03, 0.08]))
def test_pieces_cover_the_audio_however_it_is_read(length, block, frame_seconds):
    samples = np.random.default_rng(0).normal(size=length).astype(np.float32)
    audio = Audio(lambda: (samples[n : n + block] for n in range(0, length, block)), 1000)
    pieces = list(pieces_of(audio, frame_seconds))
    assert (np.concatenate([piece.audio.samples for piece in pieces]) == samples).all()
    whole = pieces_of(Audio(lambda: iter([samples]), 1000), frame_seconds)
    assert [piece.offset for piece in pieces] == [piece.offset for piece in whole]
    starts = np.cumsum([0] + [piece.audio.length for piece in pieces[:-1]])
    assert [round(1000 * frame_seconds * piece.offset) for piece in pieces] == starts.tolist()


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.wav"
    soundfile.write(path, np.tile(np.append(SPEECH, QUIET), 30), RATE)
    return path


def test_jobs_share_a_long_file_and_change_no_word(asr, long):
    segments = []
    (one,), (two,) = asr.decode_all(long), asr.decode_all(long, jobs=2, on_segment=segments.append)
    assert one == two == asr.decode(long) and segments == one.segments
    assert one.text == " ".join([KITCHEN_TEXT] * 30)
    assert one.words[-1].start == pytest.approx(
        one.words[6].start + 58 * len(SPEECH) / RATE, abs=0.05
    )


def stopping_at(count, monkeypatch):
    add, seen = Batch.add_segment, []

    def add_segment(batch, segment):
        add(batch, segment)
        seen.append(segment)
        if len(seen) == count:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Batch, "add_segment", add_segment)


@pytest.mark.parametrize("format", ["text", "ctm", "srt", "vtt", "json"])
def test_segments_are_printed_as_they_finish(cli, long, format, monkeypatch):
    command = "decode", long, "--lm", HOME_LM, "--format", format
    whole = cli(*command)[1]
    result = wfstasr.Recognizer(lm=HOME_LM).decode(long)
    assert format in ("json", "ctm") or whole == result.as_format(format)
    stopping_at(3, monkeypatch)
    status, start, _ = cli(*command)
    assert status == 130
    if format == "json":
        assert json.loads(start)["words"] == json.loads(whole)["words"][:21]
    else:
        assert start.count("kitchen") == 3 and whole.startswith(start.rstrip("\n"))


@pytest.mark.parametrize("format", ["json", "textgrid"])
def test_a_stopped_long_file_is_resumed_from_its_last_segment(
    cli, long, tmp_path, format, monkeypatch
):
    command = "decode", long, "--grammar", "lights", "--format", format
    whole = cli(*command)[1]
    with monkeypatch.context() as patch:
        stopping_at(25, patch)
        assert cli(*command, "--output-file", tmp_path / "out")[0] == 130
    finish, finished = Session.finish, []
    monkeypatch.setattr(Session, "finish", lambda *each: finished.append(1) or finish(*each))
    assert cli(*command, "--output-file", tmp_path / "out", "--resume")[0] == 0
    assert (tmp_path / "out").read_text() == whole and 5 <= len(finished) < 20
