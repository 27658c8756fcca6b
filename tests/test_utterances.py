"""Which utterances the inputs hold, and what each is called."""

import gzip
import io
import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT

import wfstasr
from wfstasr.formats import matrices, record
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Inputs, input_files
from wfstasr.results.result import Result, Word


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def recording(mark, format="WAV"):
    """The length of a recording tells which one it is."""
    soundfile.write(stream := io.BytesIO(), np.full(mark, 0.5), 8000, format=format)
    return stream.getvalue()


def mark_of(utterance):
    try:
        value = utterance.load()
        return len(value if isinstance(value, np.ndarray) else value.samples)
    except (wfstasr.InputError, OSError) as error:
        return str(error)


def marks(*sources):
    utterances = list(Inputs().utterances(sources))
    assert len({utterance.id for utterance in utterances}) == len(utterances)
    return {utterance.id: mark_of(utterance) for utterance in utterances}


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        (["a/x.wav", "b/x.wav", "b/y.wav"], ["a/x", "b/x", "y"]),
        (["x.wav", "x.flac", "in/x.wav"], ["x.wav", "x.flac", "in/x"]),
        (["a b.wav", "a_b.wav", "c d.wav"], ["a%20b", "a_b", "c_d"]),
        (["a b/x.wav", "a_b/x.wav"], ["a%20b/x", "a_b/x"]),
        ([os.fsdecode(b"caf\xe9.wav"), "café.wav"], ["caf%E9", "café"]),
    ],
)
def test_ids_are_unique_in_any_order(files, ids):
    for mark, name in enumerate(files, 1):
        write(name, recording(mark, Path(name).suffix[1:]))
    for order in itertools.permutations(files):
        assert marks(*order) == {id: mark for mark, id in enumerate(ids, 1)}


def test_a_folder_with_clashing_names_and_a_repeated_argument():
    write("d/x.wav", recording(1))
    write("d/x.flac", recording(2, "FLAC"))
    write("d/y.wav", recording(3))
    write("d/y#2.wav", recording(4))
    expected = {"x.wav": 1, "x.flac": 2, "y": 3, "y#2": 4, "y#3": 3}
    assert marks("d", "d/y.wav") == marks("./d/../d/y.wav", "d") == expected


def test_keys_that_clash_gain_their_folder_or_archive():
    for mark, folder in enumerate(("dev", "test"), 1):
        write(f"{folder}/a.wav", recording(mark))
        write(f"{folder}/wav.scp", f"u a.wav\n{folder} a.wav\n")
        write(f"{folder}/text", f"u said in {folder}\n")
    write("w.ark", b"u " + recording(3) + b"v " + recording(4) + b"v " + recording(5))
    np.savez("n.npz", **{"u": np.zeros((6, 2)), "k l": np.zeros((7, 2))})
    expected = {"dev/u": 1, "dev": 1, "test/u": 2, "test": 2, "w.ark/u": 3, "v": 4, "v#2": 5}
    for order in itertools.permutations(["dev", "test", "w.ark", "n.npz"]):
        assert marks(*order) == expected | {"n.npz/u": 6, "k_l": 7}
        utterances = {each.id: each for each in Inputs().utterances(order)}
        said = Transcripts(list(order))
        assert said.words(utterances["dev/u"]) == ["said", "in", "dev"]
        assert said.words(utterances["test/u"]) == ["said", "in", "test"]
        with pytest.raises(wfstasr.InputError, match="no transcript"):
            said.words(utterances["w.ark/u"])


def test_alignment_takes_each_file_s_own_transcript(english):
    write("a/x.wav", KITCHEN.read_bytes())
    write("b/x.wav", KITCHEN.read_bytes())
    texts = {"a/x": KITCHEN_TEXT, "b/x": KITCHEN_TEXT.replace("light", "lights")}
    results = wfstasr.Aligner(model=english).align_all(["b/x.wav", "a/x.wav"], texts)
    assert {result.id: result.text for result in results} == texts


def test_a_name_that_is_not_utf8_does_not_lose_the_batch(cli, home_graph):
    write(os.fsdecode(b"d/caf\xe9.wav"), KITCHEN.read_bytes())
    write(os.fsdecode(b"d/th\xe9.wav"), "not audio")
    status, _, (message,) = cli("decode", "d", "--graph", home_graph, "--output-file", "out")
    assert status == 2 and "th%E9.wav" in message
    assert Path("out").read_text() == f"caf%E9 {KITCHEN_TEXT}\n"


@pytest.mark.parametrize(("id", "field"), [("a b", "a_b"), ("", "utterance")])
def test_ctm_has_its_fields_whatever_the_id(id, field):
    result = Result(id, [Word("on", 0.0, 0.5, 0.0, (), ())])
    assert result.as_format("ctm").split()[:5] == [field, "1", "0.00", "0.50", "on"]


def test_a_path_that_names_two_files_is_refused(monkeypatch):
    for mark, folder in enumerate(("train", "test"), 1):
        write(f"{folder}/wav/a.wav", recording(mark))
        write(f"{folder}/wav/copy.wav", recording(3))
        write(f"{folder}/wav.scp", "a wav/a.wav\ncopy wav/copy.wav\n")
    monkeypatch.chdir("train")
    found = marks("../test")
    assert "wav.scp:1: wav/a.wav names two different files" in found["a"] and found["copy"] == 3
    assert marks(".") == {"a": 1, "copy": 3}


def test_linked_folders_are_followed_once():
    write("d/own/a.wav", recording(1))
    write("far/b.wav", recording(2))
    write("beside.wav", recording(3))
    links = {"d/alias": "own", "d/linked": "../far", "far/back": "../d", "d/up": ".."}
    for link, target in (links | {"d/gone": "../unmounted"}).items():
        Path(link).symlink_to(target)
    found = marks("d")
    assert "No such file" in found.pop("gone")
    assert found == {"own/a": 1, "linked/b": 2}
    assert Path("d/linked/b.wav") in set(input_files(["d"]))


def test_segments_choose_a_channel_as_in_kaldi(peer):
    samples = np.random.default_rng(0).integers(-9999, 9999, (8000, 2), np.int16)
    soundfile.write("call.wav", samples, 8000)
    write("wav.scp", "call call.wav\n")
    write("segments", "A call 0.25 0.75 0\nB call 0.5 -1 1\n")
    peer("extract-segments scp:wav.scp segments ark,scp:cut.ark,cut.scp")
    for kaldi in ("cut.ark", "cut.scp"):
        pairs = list(zip(Inputs().utterances(["."]), Inputs().utterances([kaldi]), strict=True))
        for ours, theirs in pairs:
            np.testing.assert_array_equal(ours.load().samples, theirs.load().samples)


def test_channels_and_bad_channels():
    soundfile.write("call.wav", np.full((800, 2), [0.25, 0.5]), 8000)
    write("wav.scp", "call call.wav\n")
    write("segments", "a call 0 -1 0\nb call 0 -1 1\nc call 0 -1\nd call 0 -1 2\ne call 0 -1 B\n")
    *good, absent, odd = Inputs().utterances(["."])
    assert [each.load().samples[0] for each in good] == [0.25, 0.5, 0.375]
    assert "no channel 2" in mark_of(absent) and "segments:5" in mark_of(odd)


@pytest.mark.parametrize(("table", "share"), [("a.wav ann\n", "any"), ("a ann\n", "1")])
def test_utterances_that_utt2spk_misses_are_reported_once(caplog, table, share):
    write("a.wav", recording(1))
    write("b.wav", recording(2))
    write("utt2spk", table)
    inputs = Inputs()
    assert len([*inputs.utterances(["."]), *inputs.utterances(["."])]) == 4
    (message,) = caplog.messages
    assert f"utt2spk: it has no speaker for {share} of the 2" in message


def test_wave_archives(monkeypatch):
    archive = b"a " + recording(800) + b"b " + recording(1600)
    write("d/wav.ark", archive)
    write("wav.ark.gz", gzip.compress(archive))
    write("cut.ark", archive[:-10])
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(archive)))
    for source in ("d/wav.ark", "ark:wav.ark.gz", "ark:-"):
        assert marks(source) == {"a": 800, "b": 1600}
    assert "cut short" in marks("cut.ark")["cut.ark"]
    write("d/wav.scp", f"a wav.ark:2\nb wav.ark:{archive.rindex(b'RIFF')}\n")
    write("d/segments", "one a 0.05 -1\ntwo b 0 0.15\n")
    assert marks("d") == {"one": 400, "two": 1200}


def test_files_are_recorded_each_time_that_they_are_read():
    write("a.wav", recording(1))
    write("b.ark", "b [ 1 ]")
    write("c.ark.gz", gzip.compress(b"c [ 1 ]"))
    np.savez("d.npz", np.ones((1, 1)))
    np.save("priors.npy", np.ones(2))
    sources = ["a.wav", "b.ark", "c.ark.gz", "d.npz"]
    for _ in range(2):
        with record.recording() as read:
            marks(*sources)
            matrices.read_vector("priors.npy")
        assert {path.name for path in read.paths} == {*sources, "priors.npy"}


def test_a_table_on_standard_input(monkeypatch):
    write("a b.wav", recording(5))
    table = io.BytesIO("\ufeff# list\r\n\r\nx\ta b.wav\r\n".encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(table))
    assert marks("scp,p:-") == {"x": 5}


def test_a_line_that_names_a_whole_archive():
    write("two.ark", "a [ 1 2 ]\nb [ 1 2\n 3 4 ]\n")
    write("one.ark", b"other " + recording(3))
    write("bare.ark", " [ 1\n 2\n 3\n 4 ]\n")
    np.savez("n.npz", e=np.zeros((5, 2)), f=np.zeros((6, 2)))
    write("t.scp", "b two.ark\na two.ark\nc one.ark\nd bare.ark\nf n.npz\nlost two.ark\n")
    found = marks("t.scp")
    assert "t.scp:6: two.ark is an archive with no entry 'lost'" in found.pop("lost")
    assert found == {"a": 1, "b": 2, "c": 3, "d": 4, "f": 6}


def test_the_files_that_inputs_would_read_are_listed(tmp_path):
    read = {"loose/a.wav", "loose/a.lab", "loose/in/b.npy", "loose/utt2spk", "one.wav", "one.txt"}
    read |= {"data/wav.scp", "data/feats.scp", "data/segments", "data/text", "data/c.wav"}
    read |= {"audio/d.wav", "f.ark", "g.ark", "list", "e.wav"}
    for name in read | {"loose/notes.txt", "data/unlisted.wav"}:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "data/wav.scp").write_text("c c.wav\nd audio/d.wav\nx touch ran |\ny lost.wav\n")
    (tmp_path / "data/feats.scp").write_text("c f.ark:12[0:3]\n")
    (tmp_path / "list").write_text("e e.wav\n")
    os.mkfifo("pipe.scp")
    sources = ["loose", "one.wav", "data", "ark:g.ark", "scp:list", "scp:-", "pipe.scp", "lost"]
    assert set(map(str, input_files(sources))) == read
