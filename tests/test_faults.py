"""What fuzzing found, and machines that lack memory, space or the right to write."""

import io
import os
import resource
import shutil
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xxhash
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, ROOT, need

import wfstasr
from wfstasr.acoustic.english import english_folder, english_lm
from wfstasr.formats import stored
from wfstasr.graph.graph import FORMAT

SAMPLES = ROOT / "tests/data/stored"
SIGNALLING_NAN = struct.pack("<I", 0x7FA00000)


def npy():
    stream = io.BytesIO()
    np.save(stream, np.ones((3, 13)))
    return stream.getvalue()


def npz(offset, value):
    """With a field of its zip directory changed."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.npy", npy())
    data = bytearray(stream.getvalue())
    data[data.index(b"PK\1\2") + offset] = value
    return data


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.npy", npy().replace(b"}", b"(")), ("a.npz", npz(10, 99)), ("a.npz", npz(6, 255))],
    ids=["open header", "unknown compression", "future zip"],
)
def test_a_mangled_numpy_file(name, content, home_graph, cli, tmp_path):
    (tmp_path / name).write_bytes(content)
    status, _, (message,) = cli("decode", tmp_path / name, "--graph", home_graph)
    assert status == 2 and "not a whole NumPy file" in message


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("value", [struct.pack("<f", 3e38), SIGNALLING_NAN], ids=["huge", "NaN"])
@pytest.mark.parametrize(
    ("name", "offset"),
    [("final.mat", -4), ("final.mdl", -15), ("warps.npy", -4), ("means", -8), ("variances", -8)],
)
def test_a_number_in_a_model_that_arithmetic_cannot_bear(name, offset, value, tmp_path):
    source = SAMPLES / "model" if "." in name else english_folder() / "en-us"
    path = shutil.copytree(source, tmp_path / "model") / name
    data = path.read_bytes()
    path.write_bytes(data[:offset] + value + data[len(data) + offset + 4 :])
    with pytest.raises(wfstasr.InputError, match=r"model.*NaN, infinite or enormous"):
        wfstasr.load_model(path.parent)


def test_a_sphinx_lm_with_a_weight_that_is_no_number(tmp_path):
    data, at = english_lm().read_bytes(), 36 + 3 * 4 * 65536 + 120
    (tmp_path / "lm").write_bytes(data[:at] + SIGNALLING_NAN + data[at + 4 :])
    with pytest.raises(wfstasr.InputError, match="NaN"):
        wfstasr.ngram.read(tmp_path / "lm")


@pytest.mark.parametrize(
    "text", ["0" * 300_000 + "x", "a" + "\n" * 300_000 + "b"], ids=["0", "lines"]
)
def test_long_runs_in_a_grammar_do_not_make_its_patterns_hang(text, tmp_path):
    (tmp_path / "phrases").write_text(text)
    assert wfstasr.Grammar.read(tmp_path / "phrases").match(text.split()[0])


def test_a_compressed_matrix_whose_range_is_no_number(home_graph, cli, tmp_path):
    header = struct.pack("<ffii", 0, np.inf, 3, 13)
    (tmp_path / "a.ark").write_bytes(b"a \0BCM3 " + header + bytes(39))
    status, _, (message,) = cli("decode", tmp_path / "a.ark", "--graph", home_graph)
    assert status == 2 and "a.ark: at byte" in message


def test_a_variance_that_makes_its_mean_enormous(tmp_path):
    path = shutil.copytree(SAMPLES / "model", tmp_path / "model") / "final.mdl"
    path.write_bytes(path.read_bytes()[:-15] + struct.pack("<f", 1e-20) + b"</DiagGMM> ")
    with pytest.raises(wfstasr.InputError, match="some means are"):
        wfstasr.load_model(path.parent)


def test_a_graph_whose_frames_have_no_length(tmp_path):
    data = (SAMPLES / "ctc.graph").read_bytes()[:-8].replace(b'seconds":0.02', b'seconds": NaN')
    (tmp_path / "graph").write_bytes(data + xxhash.xxh3_64_digest(data))
    with pytest.raises(wfstasr.InputError, match="a frame must be"):
        wfstasr.Graph.load(tmp_path / "graph")


@pytest.mark.parametrize(("field", "value"), [("emitting", 76), ("first", 0), ("phone_state", 0)])
def test_arcs_that_are_not_where_or_what_their_state_says(field, value, tmp_path):
    graph = wfstasr.Graph.load(SAMPLES / "ctc.graph")
    hcl = graph.hclg.parts.own_hcl.hcl
    state = np.flatnonzero(hcl.states["emitting"])[3]
    (hcl.arcs[hcl.states["first"][state]] if field == "phone_state" else hcl.states[state])[
        field
    ] = value
    stored.save(tmp_path / "graph", graph, FORMAT)
    with pytest.raises(wfstasr.InputError, match="out of range"):
        wfstasr.Graph.load(tmp_path / "graph")


def test_a_sphinx_model_with_thousands_of_phones(tmp_path):
    source = Path("/usr/share/pocketsphinx/test/data/an4_ci_cont")
    need(source.exists(), "pocketsphinx-testdata is not installed")
    path = shutil.copytree(source, tmp_path / "model") / "mdef"
    text = path.read_text()
    path.write_text(text + text.splitlines(keepends=True)[-1] * 9000)
    with pytest.raises(wfstasr.InputError, match="check its mdef"):
        wfstasr.load_model(path.parent)


def test_a_build_that_memory_cannot_hold_stops_at_once(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("wfstasr._core.memory.available_bytes", lambda: 500e6)
    status, _, messages = cli("build", "--static", "-o", tmp_path / "graph")
    assert status == 2 and "500 MB are free; use a lazy graph" in messages[-1]
    (tmp_path / "lm").write_text("\\data\\\nngram 1=5\nngram 2=400000000\n\n\\1-grams:\n")
    status, _, (message,) = cli("build", "--lm", tmp_path / "lm", "-o", tmp_path / "graph")
    assert status == 2 and "prune it" in message and not (tmp_path / "graph").exists()


def run(*arguments, before=None, **environment):
    command = [sys.executable, "-m", "wfstasr", *map(str, arguments)]
    return subprocess.run(
        command,
        env=os.environ | environment,
        preexec_fn=before,
        capture_output=True,
        text=True,
        cwd="/",
    )


def test_without_space_the_old_graph_stays_and_one_message_says_why(home_graph, tmp_path):
    graph = shutil.copy(home_graph, tmp_path / "graph")
    done = run(
        "build", "--lm", HOME_LM, "-o", graph,
        before=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        WFSTASR_CACHE=str(tmp_path / "cache"),
    )  # fmt: skip
    assert done.returncode == 2 and done.stderr.count("error") == 1 and str(graph) in done.stderr
    assert graph.read_bytes() == home_graph.read_bytes() and not list(tmp_path.rglob("*.partial"))


def test_an_install_and_a_home_that_cannot_be_written(home_graph, tmp_path):
    """Files stand where its folders would go, which stops even root."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(ROOT / "wfstasr", tmp_path / "wfstasr", ignore=ignored)
    for folder in [package, *filter(os.path.isdir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "WFSTASR_CACHE"], str(tmp_path / "home"))
    done = run("decode", KITCHEN, "--graph", home_graph, PYTHONPATH=str(tmp_path), **places)
    assert (done.returncode, done.stdout) == (0, f"kitchen {KITCHEN_TEXT}\n")
    assert "compiling" in done.stderr


def test_what_a_killed_write_left_is_removed_later(home_graph, tmp_path):
    old, busy = (tmp_path / f".graph.{token}.partial" for token in ("0123abcd", "4567abcd"))
    old.touch(), busy.touch()
    os.utime(old, (0, 0))
    wfstasr.Graph.load(home_graph).save(tmp_path / "graph")
    assert (old.exists(), busy.exists()) == (False, True)


def test_a_packed_graph_is_smaller_and_the_same(home_graph, tmp_path, monkeypatch):
    monkeypatch.setattr("wfstasr.graph.packing.FEWEST_ARCS", 0)
    monkeypatch.setattr("wfstasr.graph.packing._BLOCK", 100)
    graph = wfstasr.Graph.load(home_graph)
    graph.save(tmp_path / "packed")
    before, after = graph.hclg.whole(), wfstasr.Graph.load(tmp_path / "packed").hclg.whole()
    assert (before.states == after.states).all() and (before.arcs == after.arcs).all()
    assert (tmp_path / "packed").stat().st_size < home_graph.stat().st_size
