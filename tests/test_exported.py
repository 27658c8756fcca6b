"""Other people's ONNX folders give what onnx-asr and sherpa-onnx give, or a clear message."""

import shutil

import exports
import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, extra

import wfstasr
from wfstasr.acoustic.exported import ExportedNetwork

SPEECH = soundfile.read(KITCHEN, dtype="float32")[0][: 20 * 1280]


def heard(model, samples=SPEECH, **arguments):
    asr = wfstasr.Recognizer(model=model, confidence=False, **arguments)
    return asr.decode(samples, sample_rate=16000).text


def assert_same(ours, theirs):
    assert len(set(ours)) >= 3
    assert ours.split() == theirs.split()


def by_onnx_asr(kind, folder):
    model = extra("onnx_asr").load_model(kind, folder, providers=["CPUExecutionProvider"])
    return model.recognize(SPEECH)


def by_sherpa(recognizer):
    stream = recognizer.create_stream()
    stream.accept_waveform(16000, SPEECH)
    recognizer.decode_stream(stream)
    return stream.result.text


def sherpa_transducer(folder, kind):
    files = [f"{folder}/{name}" for name in ("encoder.onnx", "decoder.onnx", "joiner.onnx")]
    recognizers = extra("sherpa_onnx").OfflineRecognizer
    return recognizers.from_transducer(*files, f"{folder}/tokens.txt", model_type=kind)


@pytest.mark.parametrize("bands", [80, 128])
def test_nemo_ctc_is_heard_as_by_onnx_asr(tmp_path, bands):
    folder = exports.nemo_ctc(tmp_path, bands)
    assert_same(heard(folder), by_onnx_asr("nemo-conformer-ctc", folder))


def test_icefall_ctc_is_heard_as_by_sherpa(tmp_path):
    folder = exports.icefall_ctc(tmp_path)
    exports.write_tokens(folder / "tokens.txt", exports.BLANK_FIRST)
    recognizers = extra("sherpa_onnx").OfflineRecognizer
    peer = recognizers.from_zipformer_ctc(f"{folder}/model.onnx", f"{folder}/tokens.txt")
    assert_same(heard(folder), by_sherpa(peer))


@pytest.mark.parametrize(("kind", "durations"), [("rnnt", 0), ("tdt", 5)])
def test_nemos_decoder_joint_is_heard_as_by_onnx_asr(tmp_path, kind, durations):
    folder = exports.nemo_transducer(tmp_path, durations)
    assert_same(heard(folder), by_onnx_asr(f"nemo-conformer-{kind}", folder))


@pytest.mark.parametrize("durations", [0, 5])
def test_nemos_three_files_are_heard_as_by_sherpa(tmp_path, durations):
    """Its features are only close to NeMo's, so this network does not listen to them."""
    folder = exports.nemo_transducer(tmp_path, durations, is_joined=False, hearing=0)
    assert_same(heard(folder), by_sherpa(sherpa_transducer(folder, "nemo_transducer")))


def test_an_icefall_transducer_is_heard_as_by_sherpa(tmp_path):
    folder = exports.icefall_transducer(tmp_path)
    assert_same(heard(folder), by_sherpa(sherpa_transducer(folder, "transducer")))


@pytest.mark.parametrize("durations", [0, 5])
def test_both_of_nemos_layouts_give_the_same_alternatives(tmp_path, durations):
    def alternatives(is_joined):
        folder = exports.nemo_transducer(tmp_path / str(is_joined), durations, is_joined)
        result = wfstasr.Recognizer(model=folder, nbest=4).decode(SPEECH, sample_rate=16000)
        return [(each.text, round(each.cost, 1)) for each in result.nbest]

    joined = alternatives(True)
    assert len(joined) > 1 and joined == alternatives(False)


def test_features_are_not_normalised_if_the_metadata_says_so(tmp_path):
    plain = wfstasr.load_model(exports.nemo_ctc(tmp_path / "a", normalize_type="NA"))
    usual = wfstasr.load_model(exports.nemo_ctc(tmp_path / "b"))
    assert plain.scorer.encoder.features(SPEECH).mean() < -5
    assert usual.scorer.encoder.features(SPEECH).mean() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("make", [exports.icefall_ctc, exports.icefall_transducer])
def test_a_saved_graph_finds_its_files_or_says_that_they_are_gone(tmp_path, make):
    folder = make(tmp_path / "model", hears_tones=True)
    wfstasr.build_graph(model=folder, grammar=["open up", "shut"]).save(tmp_path / "graph")

    def decoded(samples):
        return wfstasr.Recognizer(graph=tmp_path / "graph").decode(samples, sample_rate=16000)

    assert decoded(exports.tones("open up")).text == "open up"
    assert decoded(np.zeros(100)).text == ""
    shutil.rmtree(folder)
    with pytest.raises(wfstasr.InputError, match="this file is gone"):
        decoded(exports.tones("shut"))


def test_the_files_of_one_export_and_precision_go_together(tmp_path):
    def chosen(model, **arguments):
        networks = wfstasr.load_model(model, **arguments).predictor.networks
        parts = networks.encoder.network, networks.decoder, networks.joiner
        return [part.path.rpartition("-")[2] for part in parts]

    for ending in ("-epoch-9.onnx", "-epoch-9.int8.onnx"):
        exports.icefall_transducer(tmp_path, ending=ending)
    (tmp_path / "decoder-epoch-9.int8.onnx").unlink()
    assert chosen(tmp_path, precision="int8") == ["9.int8.onnx", "9.onnx", "9.int8.onnx"]
    assert chosen(tmp_path, precision="float32") == ["9.onnx"] * 3
    exports.icefall_transducer(tmp_path, ending="-epoch-3.onnx")
    assert chosen(tmp_path / "encoder-epoch-3.onnx") == ["3.onnx"] * 3
    with pytest.raises(wfstasr.InputError, match=r"several models.*encoder-epoch-3\.onnx"):
        chosen(tmp_path)


@pytest.mark.parametrize(("networks", "tokens"), [("am-onnx", "lang"), ("exp", "data/lang_bpe")])
def test_networks_and_tokens_in_folders_of_their_own(tmp_path, networks, tokens):
    exports.icefall_transducer(tmp_path / networks, hears_tones=True)
    (tmp_path / tokens).mkdir(parents=True)
    (tmp_path / networks / "tokens.txt").rename(tmp_path / tokens / "tokens.txt")
    assert heard(tmp_path, exports.tones("hello there")) == "hello there"


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"decode_chunk_len": 32}, "streaming"),
        ({"model_type": "paraformer"}, "'paraformer'"),
        ({"is_giga_am": 1}, "GigaAM"),
        ({"normalize_type": "all_features"}, "all_features"),
    ],
)
def test_other_exports_are_refused_by_name(tmp_path, metadata, reason):
    with pytest.raises(wfstasr.InputError, match=f"not supported.*{reason}"):
        wfstasr.load_model(exports.icefall_ctc(tmp_path, **metadata))


def test_nemos_cache_aware_export_is_refused(tmp_path):
    inputs = "float[N, 80, T] audio_signal, int64[N] length, float[N, 2, 3, 4] cache_last_channel"
    signature = f"({inputs}) => (float[N, 80, T] y)"
    folder = exports.nemo_ctc(tmp_path)
    exports.save(folder / "model.onnx", signature, "y = Identity (audio_signal)", {})
    with pytest.raises(wfstasr.InputError, match="streaming, cache-aware"):
        wfstasr.load_model(folder)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("joiner.onnx", None, "no decoder and joiner"),
        ("tokens.txt", None, "no tokens.txt or vocab.txt"),
        ("tokens.txt", b"<blk> 0\na 1\n", "2 tokens, but the joint has 28"),
        ("tokens.txt", b"a 0\nb 1\n", "none of its tokens is <blk>"),
        ("encoder.onnx", b"", "not a whole ONNX file"),
        ("encoder.onnx", b"\x08\x08\x3a\x7f\x00", "not a whole ONNX file"),
        ("encoder.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_folder(tmp_path, file, content, message):
    path = exports.icefall_transducer(tmp_path) / file
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(wfstasr.InputError, match=message):
        wfstasr.load_model(tmp_path)


def test_int8_products_do_not_saturate_on_any_processor(tmp_path):
    signature = "(uint8[1, 64] x) => (int32[1, 16] y)"
    weights = {"w": np.full((64, 16), 127, np.int8)}
    exports.save(tmp_path / "m.onnx", signature, "y = MatMulInteger (x, w)", weights)
    (products,) = ExportedNetwork(str(tmp_path / "m.onnx"))(np.full((1, 64), 255, np.uint8))
    assert products.min() == 64 * 255 * 127


def with_external_data(folder, location):
    onnx = extra("onnx")
    path = exports.icefall_ctc(folder, hears_tones=True) / "model.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    return folder / "weights"


def test_external_data_beside_the_network(tmp_path):
    weights = with_external_data(tmp_path, "weights")
    assert heard(tmp_path, exports.tones("hello")) == "hello"
    weights.unlink()
    with pytest.raises(wfstasr.InputError, match="weights, which is missing"):
        wfstasr.load_model(tmp_path)


@pytest.mark.parametrize("location", ["../weights", "{tmp_path}/weights", "weights"])
def test_external_data_must_not_lead_outside_the_folder(tmp_path, location):
    weights = with_external_data(tmp_path / "model", location.format(tmp_path=tmp_path))
    weights.symlink_to(weights.rename(tmp_path / "weights"))
    with pytest.raises(wfstasr.InputError, match="leads outside its folder"):
        wfstasr.load_model(tmp_path / "model")
