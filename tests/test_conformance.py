"""What every family of models must do. A new family joins by adding one entry to CASES."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import exports
import numpy as np
import pytest
import soundfile
import talkers
from conftest import KITCHEN, KITCHEN_TEXT, ROOT, extra
from scripted import sound
from spelling import LETTERS, said
from tiny_whisper import scripted_whisper

import wfstasr

STORED = ROOT / "tests/data/stored"
HOP = 320  # samples in a frame of the CTC network


@dataclass
class Case:
    """A model, and an utterance for it. The last word of `text` is not said earlier in it."""

    model: wfstasr.AcousticModel
    source: np.ndarray
    text: str
    wrong: str  # a sentence of other words that the model can say
    given_as: dict  # what tells `decode`, `stream` and `align` what the source is
    build: dict = field(default_factory=dict)  # further arguments of `build_graph`

    def lm(self, *sentences):
        return wfstasr.ngram.train([*(sentences or [self.text]), self.wrong], order=2, raw=True)

    def recognizer(self, **arguments):
        return wfstasr.Recognizer(model=self.model, **self.build, **arguments)

    def decode(self, asr, **arguments):
        return asr.decode(self.source, **self.given_as, **arguments)

    def streamed(self, asr, pieces):
        with asr.stream(**self.given_as) as stream:
            chunks = np.array_split(self.source, pieces)
            return [result for chunk in chunks for result in stream.feed(chunk)] + stream.finish()


def of_audio(model, path, text, wrong, **build):
    samples, rate = soundfile.read(path)
    return Case(model, samples, text, wrong, {"sample_rate": rate}, build)


def in_english(model):
    return of_audio(model, KITCHEN, KITCHEN_TEXT, "play some music")


def in_the_tiny_language(model, lexicon):
    wrong = [word for word in lexicon.words if word.isalpha() and word[-2:] != "me"]
    assert len(wrong) >= 2
    return of_audio(model, STORED / "said.wav", "sume ame", " ".join(wrong[:2]), lexicon=lexicon)


def adapted_gmm(folder):
    model = wfstasr.load_model(STORED / "model")
    return in_the_tiny_language(model, wfstasr.Pronunciations(model=model).lexicon)


def hybrid(folder):
    extra("onnxruntime")
    graph = wfstasr.Graph.load(STORED / "network.onnx-graph")
    return in_the_tiny_language(graph.model, graph.lexicon)


def chain(folder):
    extra("onnxruntime")
    model = wfstasr.load_model(STORED / "v2/chain")
    return in_the_tiny_language(model, wfstasr.Pronunciations(model=model).lexicon)


def templates(folder):
    data = talkers.examples(talkers.WORDS)
    model = wfstasr.train_templates(data, folder / "model", sample_rate=talkers.RATE).model
    return Case(
        model, talkers.said("sume ame", 9), "sume ame", "masi isa", {"sample_rate": talkers.RATE}
    )


def combination(folder):
    english = wfstasr.load_model()
    return in_english(wfstasr.combined_model([english, english], [3, 1]))


def of_letters(model, source, given_as):
    return Case(model, source, "open the door", "fix my sink", given_as, {"unknown_cost": math.inf})


def ctc_with_a_network(folder):
    """The network reads a frame's letter from where in the frame there is a click."""
    onnx, _ = extra("onnx"), extra("onnxruntime")
    helper = onnx.helper
    nodes = [
        helper.make_node("Unsqueeze", ["x", "axis"], ["channel"]),
        helper.make_node("Conv", ["channel", "w"], ["columns"], strides=[HOP]),
        helper.make_node("Transpose", ["columns"], ["y"], perm=[0, 2, 1]),
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, "samples"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, "frames", len(LETTERS)])
    weights = 0.5 * np.eye(len(LETTERS), HOP, dtype=np.float32)[:, None]
    constants = [
        onnx.numpy_helper.from_array(weights, "w"),
        onnx.numpy_helper.from_array(np.array([1]), "axis"),
    ]
    graph = helper.make_graph(nodes, "clicks", [x], [y], constants)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(network, folder / "clicks.onnx")
    samples = 0.5 * np.eye(HOP)[said("open the door", gap=3).argmax(axis=1)].ravel()
    model = wfstasr.ctc_model(LETTERS, folder / "clicks.onnx")
    return of_letters(model, samples, {"sample_rate": 16000})


def ctc_from_scores(folder):
    return of_letters(wfstasr.ctc_model(LETTERS), said("open the door", gap=3), {"scores": True})


def of_tones(export):
    """The networks read each letter from the pitch of a tone."""
    source = exports.tones("open the door")
    return of_letters(wfstasr.load_model(export), source, {"sample_rate": 16000})


def whisper(folder):
    model = wfstasr.load_model(scripted_whisper(folder, [" open", " the", " door"]), denoise=False)
    return of_letters(model, sound(1), {"sample_rate": 16000})


CASES: dict[str, Callable[[Path], Case]] = {
    "Sphinx GMM": lambda folder: in_english(wfstasr.load_model()),
    "adapted GMM": adapted_gmm,
    "hybrid": hybrid,
    "chain": chain,
    "templates": templates,
    "combination": combination,
    "CTC with a network": ctc_with_a_network,
    "CTC from scores": ctc_from_scores,
    "Whisper": whisper,
    "exported CTC": lambda folder: of_tones(exports.icefall_ctc(folder, hears_tones=True)),
    "transducer": lambda folder: of_tones(exports.icefall_transducer(folder, hears_tones=True)),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    return CASES[request.param](tmp_path_factory.mktemp("family"))


@pytest.fixture(scope="module")
def asr(case):
    return case.recognizer(lm=case.lm(), nbest=3)


@pytest.fixture(scope="module")
def result(case, asr):
    return case.decode(asr)


def times(result):
    return [time for word in result.words for time in (word.start, word.end)]


def test_decode(case, asr, result):
    assert result.text == case.text
    assert result.reached_final and result.accepted and not result.warning
    assert times(result) == sorted(times(result))
    assert 0 <= times(result)[0] < times(result)[-1] <= result.duration
    parts = result.graph_cost + result.acoustic_cost / asr.options.lm_weight
    assert result.cost == pytest.approx(parts, abs=1e-2)


def test_grammar(case, asr):
    *first, last = case.text.split()
    rule = f"public <order> = {' '.join(first)} {last} {{thing}} | {case.wrong};"
    result = case.decode(asr, grammar=f"#JSGF V1.0; grammar g; {rule}")
    assert (result.text, result.rule, result.slots) == (case.text, "order", {"thing": last})
    assert result.confidence >= asr.options.threshold


def test_rejection(case, asr):
    result = case.decode(asr, grammar=[case.wrong])
    assert not result.accepted and result.words == [] and result.rule is None


def test_a_hotword_that_the_lm_lacks(case, asr):
    *first, last = case.text.split()
    lm = case.lm(" ".join(first))
    assert last not in case.decode(asr, lm=lm).text.split()
    assert case.decode(asr, lm=lm, hotwords=[last]).text == case.text


def test_nbest(case, result):
    texts, costs = [each.text for each in result.nbest], [each.cost for each in result.nbest]
    assert texts[0] == case.text and len(set(texts)) == len(texts) <= 3
    assert costs == sorted(costs) and costs[0] == pytest.approx(result.cost, abs=1e-2)


def test_confidence(result):
    assert all(0.5 < word.confidence <= 1 for word in result.words)


def test_stream(case, asr, result):
    (whole,), (chunked,) = case.streamed(asr, 1), case.streamed(asr, 23)
    assert whole.text == chunked.text == case.text
    assert times(whole) == times(chunked) == pytest.approx(times(result), abs=0.1)
    assert whole.cost == pytest.approx(chunked.cost, abs=0.05)


def test_align(case, result):
    aligner = wfstasr.Aligner(model=case.model, lexicon=case.build.get("lexicon"))
    aligned = aligner.align(case.source, case.text, **case.given_as)
    assert aligned.text == case.text
    assert times(aligned) == pytest.approx(times(result), abs=0.061)
    with pytest.raises(wfstasr.InputError, match="does not fit"):
        aligner.align(case.source, " ".join([case.wrong] * 4), **case.given_as)


def test_save_and_load(case, asr, result, tmp_path):
    asr.graph.save(tmp_path / "graph")
    again = case.decode(wfstasr.Recognizer(graph=tmp_path / "graph", nbest=3))
    assert (again.text, times(again)) == (result.text, times(result))
    assert again.cost == pytest.approx(result.cost, abs=1e-2)
