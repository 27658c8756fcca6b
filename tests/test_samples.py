"""Files in each released version of each of our formats must keep opening, and keep their meaning."""

import importlib
import re

import numpy as np
import pytest
from conftest import ROOT, extra

import wfstasr
from wfstasr._core.storable import declared_layout, dtype_in_file

SAMPLES = ROOT / "tests/data/stored"
NEWER = SAMPLES / "v2"
AUDIO, SAID = SAMPLES / "said.wav", (SAMPLES / "said.txt").read_text()

in_each_version = pytest.mark.parametrize("folder", [SAMPLES, NEWER], ids=["v1", "v2"])


@in_each_version
@pytest.mark.parametrize("name", ["static", "lazy", "grammar", "packed"])
def test_a_graph(folder, name):
    asr = wfstasr.Recognizer(graph=folder / f"{name}.graph", threshold=0)
    result = asr.decode(AUDIO)
    assert result.text == SAID and asr.graph.model.adaptation.warps.shape == (18, 12, 13)
    assert bool(result.tags) == bool(asr.graph.rules) == (name == "grammar")
    assert bool(asr.graph.added) == (not asr.graph.is_static) == (name == "lazy")


@in_each_version
def test_a_graph_with_a_network(folder):
    extra("onnxruntime")
    assert wfstasr.Recognizer(graph=folder / "network.onnx-graph").decode(AUDIO).text == SAID


@in_each_version
def test_a_ctc_graph(folder):
    scores = 20 * np.eye(9)[[2, 5, 3, 1, 8, 0, 8, 4]]
    asr = wfstasr.Recognizer(graph=folder / "ctc.graph")
    assert asr.decode(scores, scores=True).text == "ame xxi"


def test_a_graph_with_slots():
    asr = wfstasr.Recognizer(graph=NEWER / "slots.graph")
    assert asr.decode(AUDIO).slots == {"name": "sume"}
    asr.fill("name", {"sume": "another value"})
    assert asr.decode(AUDIO).slots == {"name": "another value"}


def test_a_graph_with_dictation():
    result = wfstasr.Recognizer(graph=NEWER / "dictation.graph", threshold=0).decode(AUDIO)
    assert (result.text, result.rule, result.slots) == (SAID, "note", {"text": "ame"})


@pytest.mark.parametrize("name", ["imported", "combined"])
def test_a_graph_from_kaldi_or_with_two_models(name):
    assert wfstasr.Recognizer(graph=NEWER / f"{name}.graph").decode(AUDIO).text == SAID


def test_a_graph_with_an_nnet3_network_and_ivectors():
    assert wfstasr.Recognizer(graph=NEWER / "nnet3.graph").decode(AUDIO).text == SAID


@pytest.mark.parametrize("name", ["model", "enrolled", "v2/enrolled"])
def test_a_model(name):
    assert wfstasr.Aligner(model=SAMPLES / name).align(AUDIO, SAID).text == SAID
    asr = wfstasr.Recognizer(graph=SAMPLES / "static.graph", model=SAMPLES / name)
    assert asr.decode(AUDIO).text == SAID


def test_a_chain_model():
    extra("onnxruntime")
    assert wfstasr.Aligner(model=NEWER / "chain").align(AUDIO, SAID).text == SAID


def test_a_model_of_templates():
    assert wfstasr.Recognizer(model=NEWER / "templates", threshold=0).decode(AUDIO).text == SAID


def test_voices():
    recordings = AUDIO, ROOT / "examples/kitchen.wav"
    identities = wfstasr.identify_voices(recordings, SAMPLES / "two.voices")
    assert [each.speaker for each in identities] == ["tiny", "cook"]


def test_a_g2p_model():
    model = wfstasr.G2P.load(SAMPLES / "tiny.g2p")
    ((phones, _),) = model.predict(["masi"])[0]
    assert [model.phone_names[n] for n in phones] == [*"masi"]


def declared_names():
    """A line for each storable class and each dtype of records, with the names that files have."""
    lines = set()
    for path in (ROOT / "wfstasr").rglob("*.py"):
        source = path.read_text("utf-8")
        if "storable" not in source:
            continue
        module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for value in vars(module).values():
            if isinstance(value, type) and (layout := declared_layout(value)):
                lines.add(" ".join(["class", f"{layout.name}:", *layout.fields]))
        for name in re.findall(r"(\w+) = storable_records\(", source):
            columns = dtype_in_file(getattr(module, name)).descr
            lines.add(" ".join(["records:", *(f"{column}{kind}" for column, kind in columns)]))
    return sorted(lines)


def test_the_stored_names_are_those_listed():
    """Add a new class or field to the list. Any other change needs a new version and an upgrade."""
    assert declared_names() == (SAMPLES / "names.txt").read_text().splitlines()
