"""Damaged graphs are refused before a kernel reads them, and outputs are written whole."""

import copy
import struct

import pytest
import xxhash
from conftest import KITCHEN
from hypothesis import given
from hypothesis import strategies as st

import wfstasr
from wfstasr.formats import stored
from wfstasr.formats.openfst import decode_fst
from wfstasr.formats.outputs import write_atomically
from wfstasr.graph.graph import FORMAT


def resealed(data):
    return data[:-8] + xxhash.xxh3_64_digest(data[:-8])


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:-3000] + b"\xff" + data[-2999:], "damaged"),
        (lambda data: b"", "not a wfstasr graph"),
        (lambda data: KITCHEN.read_bytes(), "not a wfstasr graph"),
        (lambda data: resealed(data[:24] + struct.pack("<I", 99) + data[28:]), "upgrade wfstasr"),
        (lambda data: resealed(data.replace(b'"Network"', b'"Popen__"')), "damaged"),
    ],
)
def test_a_corrupt_graph_gets_one_message(cli, home_graph, tmp_path, damage, complaint):
    (tmp_path / "bad").write_bytes(damage(home_graph.read_bytes()))
    status, out, messages = cli("decode", KITCHEN, "--graph", tmp_path / "bad")
    assert (status, out, len(messages)) == (2, "", 1)
    assert complaint in messages[0] and str(tmp_path / "bad") in messages[0]


@pytest.mark.parametrize(
    ("table", "field"),
    [
        ("arcs", "next"),
        ("arcs", "pdf"),
        ("arcs", "label"),
        ("states", "first"),
        ("states", "emitting"),
        ("states", "loop_pdf"),
    ],
)
def test_an_index_out_of_range_is_refused_even_under_a_good_checksum(
    home_graph, tmp_path, table, field
):
    graph = copy.deepcopy(wfstasr.Graph.load(home_graph))
    getattr(graph.hclg.whole(), table)[field][3] = 60000
    stored.save(tmp_path / "bad", graph, FORMAT)
    with pytest.raises(wfstasr.InputError, match="out of range"):
        wfstasr.Graph.load(tmp_path / "bad")


@pytest.fixture(scope="module")
def fst_bytes(home_graph):
    return wfstasr.Graph.load(home_graph).to_fst().write_to_string()


@given(place=st.integers(0, 700), value=st.integers(0, 255), length=st.integers(0, 2000))
def test_a_mangled_openfst_file_is_an_input_error(fst_bytes, place, value, length):
    with pytest.raises(wfstasr.InputError, match="cannot read this FST"):
        decode_fst((fst_bytes[:place] + bytes([value]) + fst_bytes[place + 1 :])[:length], "x")


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(tmp_path / "out") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]
