"""Hugging Face models are prepared once, and then give what Transformers gives."""

import json

import numpy as np
import pytest
from conftest import KITCHEN, extra

PIECES = ["<unk>", "▁a", "▁b", "c", "▁", "<pad>"]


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
    from wfstasr.acoustic.conformer import LogMel
    from wfstasr.acoustic.ctc import parakeet
    from wfstasr.acoustic.preparation import ModelFiles, prepare

    model, extractor = tiny_parakeet(tmp_path, **settings)
    files = ModelFiles(str(tmp_path))
    import soundfile

    speech = soundfile.read(KITCHEN, dtype="float32")[0]
    for precision, tolerance in [("float32", 1e-3), ("int8", 0.15)]:
        network = prepare(files, "x", precision, parakeet.build).session("network")
        for length in (1280, 12_800, 20_001):
            ours = network.run(None, {"features": LogMel.of(files)(speech[-length:])})[0]
            assert ours.shape[1] == -(-(length // 160) // 8)
            theirs = logits_of(model, extractor, speech[-length:])[:, : ours.shape[1]]
            np.testing.assert_allclose(ours, theirs, atol=tolerance)
