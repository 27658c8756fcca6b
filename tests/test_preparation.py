"""Hugging Face models are prepared once, and then give what Transformers gives."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, extra

import wfstasr
from wfstasr.acoustic.preparation import Builder, open_session, sessions
from wfstasr.acoustic.preparation.builder import quantized
from wfstasr.acoustic.preparation.tracing import add_traced

SPEECH = soundfile.read(KITCHEN, dtype="float32")[0]
PIECES = ["<unk>", "▁a", "▁b", "c", "▁", "<pad>"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("WFSTASR_CACHE", str(folder))
    return folder


def tiny_parakeet(folder, dtype="float32", shard="1GB", **settings):
    """Save a random Parakeet CTC model, and return it with its feature extractor."""
    torch, transformers = extra("torch"), extra("transformers")
    extra("onnx"), extra("onnxruntime")
    torch.manual_seed(0)
    encoder = {
        "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2,
        "intermediate_size": 48, "subsampling_conv_channels": 8, "num_mel_bins": 80,
    } | settings  # fmt: skip
    config = transformers.ParakeetCTCConfig(
        vocab_size=len(PIECES), pad_token_id=len(PIECES) - 1, encoder_config=encoder
    )
    model = transformers.ParakeetForCTC(config).eval()
    for name, tensor in model.state_dict().items():  # biases and norms would begin as 0 and 1
        if tensor.is_floating_point():
            tensor += (
                (0.5 * torch.rand_like(tensor))
                if "_var" in name
                else 0.15 * torch.randn_like(tensor)
            )
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    model = transformers.ParakeetForCTC.from_pretrained(folder, dtype=torch.float32).eval()
    extractor = transformers.ParakeetFeatureExtractor(feature_size=encoder["num_mel_bins"])
    extractor.save_pretrained(folder)
    vocabulary = {piece: column for column, piece in enumerate(PIECES[:-1])}
    added = [{"id": len(vocabulary), "content": "<pad>"}]
    (folder / "tokenizer.json").write_text(
        json.dumps({"model": {"vocab": vocabulary}, "added_tokens": added})
    )
    return model, extractor


def logits_of(model, extractor, samples):
    with extra("torch").no_grad():
        return model(**extractor(samples, sampling_rate=16000, return_tensors="pt")).logits.numpy()


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": "bfloat16"},
        {"dtype": "float16", "shard": "20KB"},
        {"attention_bias": False, "convolution_bias": False, "num_mel_bins": 128, "scale_input": False},
    ],
)  # fmt: skip
def test_parakeet_gives_the_logits_of_transformers(tmp_path, settings):
    model, extractor = tiny_parakeet(tmp_path, **settings)
    for precision, tolerance in [("float32", 1e-3), ("int8", 0.15)]:
        loaded = wfstasr.load_model(tmp_path, precision=precision)
        assert loaded.frame_seconds == 0.08
        for length in (1280, 12_800, 20_001):
            ours = loaded.scorer.network(SPEECH[None, -length:])
            assert ours.shape[1] == -(-(length // 160) // 8)
            theirs = logits_of(model, extractor, SPEECH[-length:])[:, : ours.shape[1]]
            np.testing.assert_allclose(ours, theirs, atol=tolerance)


def test_parakeet_takes_more_audio_than_its_table_of_positions_covers(tmp_path):
    tiny_parakeet(tmp_path)
    logits = wfstasr.load_model(tmp_path).scorer.network(np.resize(SPEECH, (1, 800 * 1280)))
    assert logits.shape == (1, 800, len(PIECES)) and np.isfinite(logits).all()


def tiny_kin(folder, kind):
    torch, transformers = extra("torch"), extra("transformers")
    extra("onnx"), extra("onnxruntime")
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=4, hidden_size=32, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=32, num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=1,
        initializer_range=0.15,
    )  # fmt: skip
    extractor = transformers.SeamlessM4TFeatureExtractor()
    if kind != "wav2vec2-bert":
        config.conv_dim = [4] * len(config.conv_dim)
        extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=kind != "hubert")
    model = transformers.AutoModelForCTC.from_config(config).eval()
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    (folder / "vocab.json").write_text('{"<pad>": 0, "|": 1, "a": 2, "b": 3}')
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "Wav2Vec2CTCTokenizer"}')
    return model, extractor


@pytest.mark.parametrize(
    "kind", ["wav2vec2", "hubert", "wavlm", "data2vec-audio", "wav2vec2-bert", "wav2vec2-conformer"]
)
def test_the_kin_of_wav2vec2_give_the_logits_of_transformers(tmp_path, kind, own_cache):
    samples = SPEECH[-24_880:]
    theirs = logits_of(*tiny_kin(tmp_path, kind), samples)
    for precision, tolerance in [("float32", 2e-3), ("int8", 0.2)]:
        ours = wfstasr.load_model(tmp_path, precision=precision).scorer.network(samples[None])
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assert len(list(own_cache.glob("*/network.onnx"))) == 2


def test_a_model_that_cannot_be_traced_runs_in_pytorch(tmp_path, monkeypatch):
    theirs = logits_of(*tiny_kin(tmp_path, "wav2vec2"), SPEECH)
    monkeypatch.setattr(extra("torch").onnx, "export", lambda *_, **__: 1 / 0)
    ours = wfstasr.load_model(tmp_path).scorer.network(SPEECH[None])
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_decoding_imports_no_pytorch_and_nor_does_preparing_parakeet(tmp_path):
    tiny_parakeet(tmp_path / "one")
    tiny_kin(tmp_path / "two", "wav2vec2")
    wfstasr.build_graph(model=tmp_path / "two", grammar=["a", "b"]).save(tmp_path / "graph")
    program = (
        "import sys, wfstasr\n"
        f"wfstasr.Recognizer(model={str(tmp_path / 'one')!r}).decode({str(KITCHEN)!r})\n"
        f"wfstasr.Recognizer(graph={str(tmp_path / 'graph')!r}).decode({str(KITCHEN)!r})\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_int8_products_are_exact_where_pairs_of_them_could_saturate(tmp_path):
    extra("onnx"), extra("onnxruntime")
    weight = np.ones((40, 64), np.float32) * np.linspace(-1, 1, 40, dtype=np.float32)[:, None]
    net = Builder(tmp_path / "data", "int8")
    net.output(net.linear(net.input("x", ["row", 64]), weight), "y")
    net.save("n")
    (product,) = open_session(tmp_path / "n.onnx").run(None, {"x": np.ones((5, 64), np.float32)})
    np.testing.assert_allclose(product[0], weight.sum(axis=1), rtol=0.01)
    rounded, _ = quantized(np.random.default_rng(0).standard_normal((300, 64), np.float32))
    assert np.abs(rounded[::2].astype(int) + rounded[1::2]).max() * 255 < 2**15


def test_a_trace_with_its_weights_in_other_files_is_copied_whole(tmp_path):
    """PyTorch writes a model of over 2 GB like this."""
    onnx = extra("onnx")
    extra("onnxruntime")
    weight, offset, rows = np.random.default_rng(0).standard_normal((3, 40, 40), np.float32)
    nodes = [
        onnx.helper.make_node("Constant", [], ["c"], value=onnx.numpy_helper.from_array(offset)),
        onnx.helper.make_node("MatMul", ["input", "w"], ["product"]),
        onnx.helper.make_node("Add", ["product", "c"], ["traced"]),
    ]
    ends = [[onnx.helper.make_tensor_value_info(n, 1, [1, "t", 40])] for n in ("input", "traced")]
    graph = onnx.helper.make_graph(nodes, "g", *ends, [onnx.numpy_helper.from_array(weight, "w")])
    path = tmp_path / "trace/t.onnx"
    path.parent.mkdir()
    onnx.save(
        onnx.helper.make_model(graph), path, save_as_external_data=True, convert_attribute=True
    )
    net = Builder(tmp_path / "data", "float32")
    add_traced(net, path)
    net.save("n")
    shutil.rmtree(path.parent)
    (result,) = open_session(tmp_path / "n.onnx").run(None, {"input": rows[None]})
    np.testing.assert_allclose(result[0], rows @ weight + offset, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_precision_is_float32_only_where_a_gpu_works(monkeypatch):
    runtime = extra("onnxruntime")
    monkeypatch.setattr(sessions, "_gpus", sessions._gpus.__wrapped__)
    for provider, precision in [("AbsentExecutionProvider", "int8"), (sessions._CPU, "float32")]:
        monkeypatch.setattr(sessions, "_GPUS", (provider,))
        monkeypatch.setattr(runtime, "get_available_providers", lambda p=provider: [p])
        assert sessions.chosen_precision(None) == precision


def test_a_model_is_prepared_again_only_when_its_content_changes(tmp_path, cli):
    tiny_parakeet(tmp_path / "model")
    shutil.copytree(tmp_path / "model", tmp_path / "copy")
    assert "preparing" in "".join(cli("decode", KITCHEN, "--model", tmp_path / "model")[2])
    assert "preparing" not in "".join(cli("decode", KITCHEN, "--model", tmp_path / "copy")[2])
    tiny_parakeet(tmp_path / "copy", dtype="float16")
    cli("decode", KITCHEN, "--model", tmp_path / "copy", "--precision", "float32")
    wfstasr.load_model(tmp_path / "copy", precision="int8")
    networks = [entry.source for entry in wfstasr.cache.entries() if entry.kind == "network"]
    assert sorted(networks) == ["copy.float32", "copy.int8", "model.int8"]
    cli("cache", "clear")
    assert not list(wfstasr.cache.folder().iterdir())


def test_an_interrupted_preparation_leaves_nothing(own_cache):
    def fill(folder):
        (folder / "half").write_text("written")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        wfstasr.cache.cached_folder("model", fill, "key")
    assert not list(own_cache.rglob("half")) and not wfstasr.cache.entries()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stand in for the hub, which has the model in tmp_path/origin. Lists the files asked for."""
    library = extra("huggingface_hub")
    repository = tmp_path / "hub/models--some--model"
    snapshot = repository / "snapshots" / ("a" * 40)
    asked = []

    def download(name, file, revision=None):
        asked.append(file)
        if name != "some/model":
            raise library.errors.LocalEntryNotFoundError("no connection")
        if not (tmp_path / "origin" / file).exists():
            raise library.errors.EntryNotFoundError(file)
        snapshot.mkdir(parents=True, exist_ok=True)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(snapshot.name)
        return shutil.copy(tmp_path / "origin" / file, snapshot)

    monkeypatch.setattr(library, "hf_hub_download", download)
    monkeypatch.setattr(library.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return asked


def test_a_model_on_the_hub_is_fetched_once(tmp_path, hub):
    tiny_parakeet(tmp_path / "origin", shard="20KB")
    wfstasr.load_model("some/model")
    assert all(file.endswith((".json", ".txt", ".safetensors")) for file in hub)
    hub.clear()
    wfstasr.load_model("some/model", precision="float32")
    assert not hub


@pytest.mark.parametrize("status", [404, 503])
def test_a_mirrors_plain_answer_tells_a_missing_file_from_a_failure(
    tmp_path, hub, monkeypatch, status
):
    library = extra("huggingface_hub")
    download, answer = library.hf_hub_download, OSError(status)
    answer.response = SimpleNamespace(status_code=status)

    def mirrored(*arguments, **options):
        try:
            return download(*arguments, **options)
        except library.errors.EntryNotFoundError:
            raise library.errors.LocalEntryNotFoundError("not in the cache") from answer

    monkeypatch.setattr(library, "hf_hub_download", mirrored)
    tiny_parakeet(tmp_path / "origin")
    if status == 404:
        assert wfstasr.load_model("some/model").name == "model"
    else:
        with pytest.raises(wfstasr.InputError, match="cannot be fetched"):
            wfstasr.load_model("some/model")


def test_messages_tell_an_absent_model_from_an_unsupported_one(tmp_path, hub):
    with pytest.raises(wfstasr.InputError, match=r"other/model: .* cannot be fetched"):
        wfstasr.load_model("other/model")
    (tmp_path / "origin").mkdir()
    (tmp_path / "origin/config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(wfstasr.InputError, match=r"not supported.*'bert'"):
        wfstasr.load_model("some/model")
    assert "model.safetensors" not in hub


@pytest.mark.parametrize(
    "file, change, message",
    [
        ("model.safetensors", lambda data: data[:-99], "cut short"),
        ("model.safetensors", lambda data: b"version https://git-lfs", "LFS"),
        ("config.json", lambda data: data[:-9], "not whole JSON"),
        ("config.json", lambda data: data.replace(b'"silu"', b'"tanh"'), "not supported.*tanh"),
        ("config.json", lambda data: data.replace(b'layers": 2', b'layers": 3'), "lack.*layers.2"),
    ],
)
def test_a_damaged_model_is_named(tmp_path, file, change, message):
    tiny_parakeet(tmp_path)
    (tmp_path / file).write_bytes(change((tmp_path / file).read_bytes()))
    with pytest.raises(wfstasr.InputError, match=message):
        wfstasr.load_model(tmp_path)
    assert not wfstasr.cache.entries()


def test_short_names_are_listed_and_yield_to_a_folder(tmp_path, cli, monkeypatch):
    status, table, _ = cli("models")
    assert status == 0 and re.search(r"parakeet +2,440 MB +English +CC-BY-4.0 +nvidia/", table)
    assert wfstasr.load_model("english").name == "en-us"
    with pytest.raises(wfstasr.InputError, match=r"one of the names english, .*parakeet"):
        wfstasr.load_model("parrakeet")
    tiny_parakeet(tmp_path / "english")
    monkeypatch.chdir(tmp_path)
    assert wfstasr.load_model("english").pdf_count == len(PIECES)
