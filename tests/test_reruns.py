"""A command can be run again or resumed, and still takes no one else's file for its own."""

import gzip
import os
import shutil
from pathlib import Path

import pytest
from conftest import KITCHEN, KITCHEN_TEXT, ROOT

from wfstasr.acoustic.folders import read_settings, require_writable
from wfstasr.cli.journal import Journal
from wfstasr.errors import InputError
from wfstasr.formats.record import recording

LINE = f"a {KITCHEN_TEXT}\n"


@pytest.fixture
def decode(cli, tmp_path, monkeypatch, home_graph):
    monkeypatch.chdir(tmp_path)
    shutil.copy(KITCHEN, "a.wav")
    return lambda arguments: cli("decode", *arguments.split(), "--graph", home_graph)


def test_results_beside_the_recording_are_replaced_until_someone_edits_them(decode):
    try:
        os.setxattr("a.wav", "user.test", b"")
    except (AttributeError, OSError):
        pytest.skip("this file system has no attributes")
    assert [decode("a.wav --output-file a.txt")[0] for _ in range(2)] == [0, 0]
    assert Path("a.txt").read_text() == LINE
    Path("a.txt").write_text("a corrected text\n")
    assert decode("a.wav --output-file a.txt")[0] == 2
    assert Path("a.txt").read_text() == "a corrected text\n"


def test_results_are_compressed_as_their_name_says(decode):
    assert [decode("a.wav --output-file heard.gz")[0] for _ in range(2)] == [0, 0]
    assert gzip.decompress(Path("heard.gz").read_bytes()).decode() == LINE


def test_a_dash_is_standard_output(decode):
    assert decode("a.wav --output-file -")[:2] == (0, LINE)


def test_a_pipe_gets_the_results(decode):
    reading, writing = os.pipe()
    status = decode(f"a.wav --output-file /dev/fd/{writing}")[0]
    os.close(writing)
    with os.fdopen(reading) as stream:
        assert (status, stream.read()) == (0, LINE)


def test_a_folder_is_written_though_its_parent_cannot_be(decode, monkeypatch, tmp_path):
    Path("out").mkdir()
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != tmp_path)
    Path(".out.journal").mkdir()  # this blocks the usual place, even for root
    assert decode("a.wav -o out")[0] == 0
    assert list(Path("out").iterdir()) == [Path("out/a.txt")]


def test_lattices_can_be_written_again_after_a_failure_or_a_clearing(decode):
    assert decode("typo.wav --lattices out")[0] == 2
    assert not Path("out/words.txt").exists()
    assert decode("a.wav --lattices out")[0] == 0
    Path("out/a.lat").unlink()
    assert decode("a.wav --lattices out --lattice-format openfst")[0] == 0
    assert decode("a.wav --lattices out")[0] == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("table.txt", "<eps> 0\nlamp 1\n"),
        ("tokens.txt", "<blk> 0\na 1\n"),
        ("hand.TextGrid", 'File type = "ooTextFile"\n'),
        ("film.srt", "1\n00:00:00,000 --> 00:00:01,000\nhello\n"),
        ("cmudict-0.7b", "A  AH0\nAB  AE1 B\n"),
        ("my-lexicon.csv", "lamp,L AE M P\r\n"),
        ("notes.html", "<p>mine</p>"),
    ],
)
def test_text_results_replace_no_text_of_another_kind(decode, name, text):
    Path(name).write_bytes(text.encode())
    assert decode(f"a.wav --output-file {name}")[0] == 2
    assert Path(name).read_bytes() == text.encode()


@pytest.mark.parametrize("output", ["--output-file a.srt", "--output-file new-lexicon", "-o out"])
def test_the_format_can_be_corrected_and_used_again(decode, output):
    for format in ("text", "srt", "srt"):
        assert decode(f"a.wav {output} --format {format}")[0] == 0


@pytest.mark.parametrize("changed", ["a.wav", "a.txt", "out/a.ctm"])
def test_a_batch_is_not_resumed_past_a_result_that_is_stale_or_gone(
    cli, decode, monkeypatch, changed
):
    monkeypatch.setattr(Journal, "remove", lambda journal: None)  # as if the run were stopped
    Path("a.txt").write_text(KITCHEN_TEXT)
    command = "align", "a.wav", "-o", "out", "--resume"
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    if changed.startswith("out"):
        Path(changed).unlink()
    else:
        os.utime(changed, ns=(0, Path(".out.journal").stat().st_mtime_ns + 1))
    status, _, (message,) = cli(*command)
    assert status == 2 and changed in message and "leave out --resume" in message


def test_a_model_that_would_be_replaced_is_not_called_damaged(decode):
    shutil.copytree(ROOT / "tests/data/stored/model", "model")
    with recording(), pytest.raises(InputError, match=r"json: this file is an input too[^)]*$"):
        require_writable("model")
        read_settings(Path("model"))
