"""Networks as scorers. A network that computes a GMM's scores must decode as the GMM does."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import HOME_LM, KITCHEN, KITCHEN_TEXT, extra, need
from spelling import LETTERS, said

import wfstasr
from wfstasr.acoustic.frames import utterance_of
from wfstasr.acoustic.hearing import Hearing


@pytest.fixture(scope="module")
def english():
    """The voice network would add its own part to the scores that these tests compare."""
    return wfstasr.load_model(denoise=False)


def scores_of(model, source=KITCHEN):
    return Hearing(model).unadapted(utterance_of(source, model)).all_scores()


def times(model):
    result = wfstasr.Recognizer(model=model, lm=HOME_LM, lm_weight=7.5).decode(KITCHEN)
    assert result.text == KITCHEN_TEXT
    return [word.start for word in result.words]


LAYOUTS = {  # of a network with a context of (6, 2) that subsamples by 3
    "spliced": lambda x: x[:, 6 * 39 : 7 * 39],
    "valid": lambda x: x[0, 6:-2:3],
    "valid, at the full rate": lambda x: x[0, 6:-2],
    "padded": lambda x: x[0, ::3],
    "padded, at the full rate": lambda x: x[0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_posteriors_over_priors_with_context_and_subsampling(english, layout):
    counts = np.random.default_rng(0).integers(1, 1000, english.pdf_count)
    model = wfstasr.hybrid_model(
        english,
        lambda batch: english.scorer(LAYOUTS[layout](batch)) + np.log(counts),
        priors=counts,
        context=(6, 2),
        subsampling=3,
        spliced=layout == "spliced",
    )
    ours, truth = scores_of(model), scores_of(english)
    difference = ours - truth[::3].repeat(3, axis=0)[: len(truth)]
    assert np.ptp(difference, axis=1).max() < 1e-2
    assert times(model) == pytest.approx(times(english), abs=0.061)
    assert wfstasr.Aligner(model=model).align(KITCHEN, KITCHEN_TEXT).text == KITCHEN_TEXT


def test_how_a_stream_is_cut_changes_no_score(english):
    def smoothed(batch):
        return english.scorer((batch[0, :-2] + 4 * batch[0, 1:-1] + batch[0, 2:]) / 6)

    model = wfstasr.hybrid_model(english, smoothed, context=(1, 1), output="log-likelihoods")
    asr, (samples, rate) = wfstasr.Recognizer(model=model, lm=HOME_LM), soundfile.read(KITCHEN)
    outcomes = []
    for pieces in (1, 57):
        stream = asr.stream(rate)
        results = [r for chunk in np.array_split(samples, pieces) for r in stream.feed(chunk)]
        outcomes.append([(r.text, r.duration, round(r.cost, 1)) for r in results + stream.finish()])
    assert outcomes[0] == outcomes[1] and outcomes[0][0][0] == KITCHEN_TEXT


def test_a_chain_model_runs_at_a_third_of_the_rate(english):
    chain = dataclasses.replace(english, frame_seconds=0.03)
    model = wfstasr.hybrid_model(chain, lambda batch: english.scorer(batch[0]))
    assert model.frame_seconds == pytest.approx(0.03)
    assert scores_of(model) == pytest.approx(scores_of(english)[::3], abs=1e-3)


@pytest.mark.parametrize("rule", ["product", "sum"])
def test_combining_streams(english, rule):
    noise = np.random.default_rng(0).standard_normal((13, english.pdf_count)) / 20
    priors = np.arange(1.0, english.pdf_count + 1)
    network = wfstasr.hybrid_model(english, lambda x: x @ noise, priors=priors, features="base")
    model = wfstasr.combined_model([english, network], [3, 1], rule)
    a, b, logs = scores_of(english), scores_of(network), np.log(priors / priors.sum())
    posterior = a + logs - np.logaddexp.reduce(a + logs, axis=1, keepdims=True)
    summed = np.log(0.75 * np.exp(posterior) + 0.25 * np.exp(b + logs)) - logs
    expected = 0.75 * a + 0.25 * b if rule == "product" else summed
    assert np.abs(scores_of(model) - expected).max() < 0.02


@pytest.mark.parametrize(
    ("network", "options", "complaint"),
    [
        (lambda x: x, {"priors": np.ones(5126)}, "has 39 outputs, but there are 5126 pdfs"),
        (lambda x: x, {"priors": [1, 2]}, "2 priors, but 5126 pdfs"),
        (lambda x: x, {}, "need priors"),
        (lambda x: x[:, 5:], {"output": "log-likelihoods"}, "does not fit a context"),
        (
            lambda x: np.full((x.shape[1], 5126), 1 / 5126),
            {"priors": np.ones(5126)},
            "are probabilities",
        ),
    ],
)
def test_a_network_that_does_not_fit_is_refused(english, network, options, complaint):
    with pytest.raises(wfstasr.InputError, match=complaint):
        wfstasr.hybrid_model(english, network, **options)


def test_pytorch_and_onnx_agree_and_only_onnx_is_saved(english, cli, tmp_path):
    torch, onnx, _ = extra("torch"), extra("onnx"), extra("onnxruntime")
    module, helper = torch.nn.Linear(3 * 39, english.pdf_count, bias=False), onnx.helper
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])
        for name, width in (("x", 3 * 39), ("y", english.pdf_count))
    )
    weights = onnx.numpy_helper.from_array(module.weight.detach().numpy().T, "w")
    graph = helper.make_graph([helper.make_node("MatMul", "xw", "y")], "net", [x], [y], [weights])
    version = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=version, ir_version=8), tmp_path / "net.onnx")
    (tmp_path / "priors").write_text(f"[ {' 2' * english.pdf_count} ]\n")
    live = wfstasr.hybrid_model(
        english, module, priors=tmp_path / "priors", context=(1, 1), spliced=True
    )
    with pytest.raises(wfstasr.InputError, match="export the network to ONNX"):
        wfstasr.build_graph(model=live, lm=HOME_LM).save(tmp_path / "graph")
    options = "--network", tmp_path / "net.onnx", "--priors", tmp_path / "priors", "--context", 1, 1
    assert cli("build", *options, "--lm", HOME_LM, "-o", tmp_path / "graph")[0] == 0
    (tmp_path / "net.onnx").write_text("gone")
    saved = wfstasr.load_model(wfstasr.Graph.load(tmp_path / "graph").model, denoise=False)
    assert np.abs(scores_of(saved) - scores_of(live)).max() < 1e-3
    status, _, (message,) = cli("decode", KITCHEN, *options)
    assert status == 2 and "net.onnx: cannot load the network" in message


def test_long_audio_goes_through_a_network_in_windows():
    text = "the zeppelin came in "
    path = np.concatenate([said(text, gap=3), said("", gap=50)] * 40).argmax(axis=1)
    levels = np.stack([path / 30, 0 * path, 0 * path + 1], axis=1)  # which survive normalising
    samples, longest = np.pad(levels, ((0, 0), (0, 317))).ravel(), [0]

    def network(batch):
        frames = batch.reshape(-1, 320)
        longest[0] = max(longest[0], len(frames))
        tokens = np.round(30 * (frames[:, 0] - frames[:, 1]) / (frames[:, 2] - frames[:, 1]))
        return 14 * np.eye(len(LETTERS))[tokens.clip(0, 28).astype(int)]

    result = wfstasr.Recognizer(model=wfstasr.ctc_model(LETTERS, network)).decode(
        samples, sample_rate=16000
    )
    assert result.text == (text.upper() * 40).strip() and len(result.segments) == 40
    last_token_end = 0.02 * (np.flatnonzero(path > 1)[-1] + 1)
    assert result.words[-1].end == pytest.approx(last_token_end + 0.14)
    assert longest[0] < len(path) / 2


def test_a_hugging_face_model_by_name_and_in_a_saved_graph(cli, tmp_path):
    extra("transformers")
    model = "facebook/wav2vec2-base-960h"
    status, _, messages = cli("build", "--model", model, "--lm", HOME_LM, "-o", tmp_path / "graph")
    need("hf download" not in "".join(messages), "the model hub cannot be reached")
    assert status == 0
    output = cli("decode", KITCHEN, "--graph", tmp_path / "graph")
    assert output == (0, f"kitchen {KITCHEN_TEXT}\n", [])
    (tmp_path / "config.json").write_text("{}")
    status, _, (message,) = cli("decode", KITCHEN, "--model", tmp_path)
    assert status == 2 and "not supported" in message


def test_without_torch_scores_decode_and_a_hub_model_says_what_to_install(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    (tmp_path / "tokens").write_text("\n".join(LETTERS))
    np.save(tmp_path / "x.npy", said("hello"))

    def decode(*arguments):
        command = [sys.executable, "-m", "wfstasr", "decode", *arguments]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    assert decode("x.npy", "--scores", "--tokens", "tokens").stdout == "x HELLO\n"
    (tmp_path / "config.json").write_text('{"model_type": "hubert"}')
    (tmp_path / "model.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    extra("onnxruntime")  # without it, that is what the message asks for first
    assert "pip install torch transformers" in decode(KITCHEN, "--model", ".").stderr
