"""Files in each released version of each of our formats must keep opening, and keep their meaning."""

import numpy as np
import pytest
from conftest import ROOT, extra

import wfstasr

SAMPLES = ROOT / "tests/data/stored"
AUDIO, SAID = SAMPLES / "said.wav", (SAMPLES / "said.txt").read_text()


@pytest.mark.parametrize("name", ["static", "lazy", "grammar", "packed"])
def test_a_graph(name):
    asr = wfstasr.Recognizer(graph=SAMPLES / f"{name}.graph", threshold=0)
    result = asr.decode(AUDIO)
    assert result.text == SAID and asr.graph.model.adaptation.warps.shape == (18, 12, 13)
    assert bool(result.tags) == bool(asr.graph.rules) == (name == "grammar")
    assert bool(asr.graph.added) == (not asr.graph.is_static) == (name == "lazy")


def test_a_graph_with_a_network():
    extra("onnxruntime")
    assert wfstasr.Recognizer(graph=SAMPLES / "network.onnx-graph").decode(AUDIO).text == SAID


def test_a_ctc_graph():
    scores = 20 * np.eye(9)[[2, 5, 3, 1, 8, 0, 8, 4]]
    assert (
        wfstasr.Recognizer(graph=SAMPLES / "ctc.graph").decode(scores, scores=True).text
        == "ame xxi"
    )


@pytest.mark.parametrize("name", ["model", "enrolled"])
def test_a_model(name):
    assert wfstasr.Aligner(model=SAMPLES / name).align(AUDIO, SAID).text == SAID
    asr = wfstasr.Recognizer(graph=SAMPLES / "static.graph", model=SAMPLES / name)
    assert asr.decode(AUDIO).text == SAID


def test_a_g2p_model():
    model = wfstasr.G2P.load(SAMPLES / "tiny.g2p")
    ((phones, _),) = model.predict(["masi"])[0]
    assert [model.phone_names[n] for n in phones] == [*"masi"]
