"""Hugging Face's Parakeet transducers give what Transformers gives, without importing it."""

import json
import subprocess
import sys

import exports
import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, extra

import wfstasr
from wfstasr.acoustic.transducer.predictor import piece_of
from wfstasr.acoustic.transducer.timing import find_pauses, token_times

PIECES = ["<unk>", "▁a", "▁B", "c", "▁d", "e", ",", "f", "<blank>"]
BLANK = len(PIECES) - 1
SPEECH = soundfile.read(KITCHEN, dtype="float32")[0][: 24 * 1280]


def tiny_parakeet(folder, kind, pieces=PIECES):
    """Save a random model, and return it with its feature extractor."""
    torch, transformers = extra("torch"), extra("transformers")
    extra("onnx"), extra("onnxruntime")
    torch.manual_seed(0)
    encoder = {
        "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2,
        "intermediate_size": 48, "subsampling_conv_channels": 8,
    }  # fmt: skip
    config = getattr(transformers, f"Parakeet{kind}Config")(
        vocab_size=len(pieces),
        blank_token_id=len(pieces) - 1,
        pad_token_id=0,
        decoder_hidden_size=16,
        encoder_config=encoder,
    )
    model = getattr(transformers, f"ParakeetFor{kind}")(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and "_var" not in name:
            spread = 0.1 if name.startswith("encoder") or "bias" in name else 1
            tensor += spread * torch.randn_like(tensor)
    model.generation_config.decoder_start_token_id = len(pieces) - 1
    model.generation_config.suppress_tokens = [*range(len(pieces), len(model.joint.head.bias))]
    model.save_pretrained(folder)
    extractor = transformers.ParakeetFeatureExtractor()
    extractor.save_pretrained(folder)
    vocabulary = {piece: column for column, piece in enumerate(pieces)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return model, extractor


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tdt")
    tiny_parakeet(folder, "TDT")
    return folder


@pytest.mark.parametrize("kind", ["TDT", "RNNT"])
def test_with_no_g_it_writes_what_transformers_does(tmp_path, kind):
    model, extractor = tiny_parakeet(tmp_path, kind)
    inputs = extractor(SPEECH, sampling_rate=16000, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=500).sequences[0].tolist()
    wanted = "".join(PIECES[token] for token in tokens if 0 < token < BLANK).replace("▁", " ")
    ours = wfstasr.load_model(tmp_path, precision="float32")
    result = wfstasr.Recognizer(model=ours, confidence=False).decode(SPEECH, sample_rate=16000)
    assert len(set(tokens)) >= 3
    assert result.text.split() == wanted.split()


def scores_after_each_token(folder, precision, together):
    prediction = wfstasr.load_model(folder, precision=precision).predictor.begin(SPEECH)
    batches = [range(BLANK)] if together else [[token] for token in range(BLANK)]
    rows = []
    for tokens in batches:
        states = prediction.extend([prediction.start] * len(tokens), list(tokens))
        rows += list(prediction.moves(states, 3).log_probabilities)
    return np.array(rows)


def test_int8_is_close_and_no_hypothesis_changes_anothers_scores(folder):
    together = scores_after_each_token(folder, "int8", True)
    assert together == pytest.approx(scores_after_each_token(folder, "int8", False), abs=1e-5)
    exact = scores_after_each_token(folder, "float32", True)
    assert np.abs(together - exact).mean() < 0.05 * exact.std()


def test_a_saved_graph_decodes_without_pytorch(folder, tmp_path):
    asr = wfstasr.Recognizer(model=folder, lm=wfstasr.ngram.train(["a b", "ace def"], raw=True))
    asr.graph.save(tmp_path / "graph")
    program = (
        "import sys, wfstasr; print(wfstasr.Recognizer(graph=sys.argv[1]).decode(sys.argv[2]).text)"
        "; assert not {'torch', 'transformers', 'onnx'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", program, tmp_path / "graph", KITCHEN]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == asr.decode(KITCHEN).text


def test_languages(folder, tmp_path):
    def languages(model, language=None):
        return wfstasr.load_model(model, language=language).units.written_languages

    assert languages(folder) == ("en",)
    tiny_parakeet(tmp_path, "TDT", ["<|mt|>", *(f"é{n}" for n in range(8191)), "<blank>"])
    assert len(languages(tmp_path)) == 25
    assert languages(tmp_path, "fr-CA") == ("fr",)
    with pytest.raises(wfstasr.InputError, match=r"no language 'ja'.* fr "):
        languages(tmp_path, "ja")


@pytest.mark.parametrize("change", [{"durations": [0, 1]}, {"blank_token_id": "x"}])
def test_a_config_that_does_not_fit_the_weights(tmp_path, change):
    tiny_parakeet(tmp_path, "TDT")
    path = tmp_path / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(wfstasr.InputError, match="not supported"):
        wfstasr.load_model(tmp_path)


def test_pieces():
    names = ["▁é", "<0xC3>", "<|en|>", "<unk>", "<", "7"]
    assert list(map(piece_of, names)) == [" é".encode(), b"\xc3", b"", b"", b"<", b"7"]


def test_words_meet_each_other_or_the_pauses_in_the_audio():
    time = np.arange(3 * 16000) / 16000
    is_loud = ((time > 0.5) & (time < 1.2)) | ((time > 2) & (time < 2.5))
    pauses = find_pauses(is_loud * np.sin(2000 * time))
    pieces = [b" one", b" two", b",", b" th", b"ree", b"."]
    times = token_times(pieces, np.array([0.4, 0.88, 1.5, 1.9, 2.2, 2.8]), pauses)
    one, two, comma, th, ree, _ = times.tolist()
    assert [one[0], two[1], th[0], ree[1]] == pytest.approx([0.5, 1.2, 2, 2.5], abs=0.05)
    assert 0.6 < one[1] == two[0] < 0.9
    assert comma == [two[1], two[1]]


def test_signs_alone_get_times_too():
    assert token_times([b"."], np.array([0.4]), find_pauses(np.zeros(320))).tolist() == [[0, 0]]


def test_an_lm_charges_less_for_each_word_but_a_grammar_does_not(tmp_path):
    model = wfstasr.load_model(exports.icefall_transducer(tmp_path, hears_tones=True))

    def graph_cost(**language):
        asr = wfstasr.Recognizer(model=model, **language)
        return asr.decode(exports.tones("go on"), sample_rate=16000).graph_cost

    assert graph_cost(lm=wfstasr.ngram.train(["go on"], raw=True)) < -3
    assert graph_cost(grammar=["go on"]) >= 0
