"""Whisper models that are small enough to write in a test: a random one, and one with a script."""

import json

import numpy as np
from conftest import extra

WIDTH, HEADS, LAYERS, FRAMES, PLACES = 64, 2, 2, 150, 48
TOKEN_FRAMES = 15  # how long each token of a script lasts
WORDS = ["open", "Open", "the", "door", "fix", "my", "sink", "ouvre"]
MARKS = "endoftext startoftranscript en fr translate transcribe startofprev nospeech notimestamps"
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = [*map(chr, _PRINTABLE), *(chr(256 + n) for n in range(256 - len(_PRINTABLE)))]
MERGES = list(dict.fromkeys((f"Ġ{w[:n]}", w[n]) for w in WORDS for n in range(len(w))))
NAMES = [*_BYTES, *map("".join, MERGES), *(f"<|{mark}|>" for mark in MARKS.split())]
END = NAMES.index("<|endoftext|>")


def token(text):
    return NAMES.index(text.replace(" ", "Ġ"))


def _shapes(bands):
    shapes = {
        "encoder.conv1": (WIDTH, bands, 3),
        "encoder.conv2": (WIDTH, WIDTH, 3),
        "encoder.embed_positions": (FRAMES, WIDTH),
        "decoder.embed_positions": (PLACES, WIDTH),
        "decoder.embed_tokens": (len(NAMES), WIDTH),
    }
    for part, kinds in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
        shapes[f"{part}.layer_norm"] = (WIDTH,)
        for layer in (f"{part}.layers.{number}" for number in range(LAYERS)):
            shapes[f"{layer}.final_layer_norm"] = (WIDTH,)
            shapes[f"{layer}.fc1"] = (2 * WIDTH, WIDTH)
            shapes[f"{layer}.fc2"] = (WIDTH, 2 * WIDTH)
            for kind in kinds:
                shapes[f"{layer}.{kind}_attn_layer_norm"] = (WIDTH,)
                for name in ("q", "k", "v", "out"):
                    shapes[f"{layer}.{kind}_attn.{name}_proj"] = (WIDTH, WIDTH)
    return shapes


def _weights(bands, spread):
    random, weights = np.random.default_rng(0), {}
    for name, shape in _shapes(bands).items():
        weights[f"model.{name}.weight"] = random.normal(float("norm" in name), spread, shape)
        if "embed" not in name and "k_proj" not in name:
            weights[f"model.{name}.bias"] = random.normal(0, spread / 4, shape[0])
    return weights


def _write(folder, weights, bands, is_multilingual=True, **generation):
    extra("onnx"), extra("onnxruntime")
    config = {
        "model_type": "whisper", "d_model": WIDTH, "num_mel_bins": bands, "vocab_size": len(NAMES),
        "max_source_positions": FRAMES, "max_target_positions": PLACES, "pad_token_id": END,
        "bos_token_id": END, "eos_token_id": END, "decoder_start_token_id": END + 1,
        "tie_word_embeddings": "proj_out.weight" not in weights,
    }  # fmt: skip
    for part in ("encoder", "decoder"):
        config[f"{part}_layers"] = LAYERS
        config[f"{part}_attention_heads"] = HEADS
        config[f"{part}_ffn_dim"] = 2 * WIDTH
    files = {
        "config": config,
        "generation_config": {"is_multilingual": is_multilingual, **generation},
        "vocab": {name: n for n, name in enumerate(NAMES[: END + 1])},
        "added_tokens": {name: n for n, name in enumerate(NAMES) if n > END},
    }
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    lines = ["#version: 0.2", *map(" ".join, MERGES)]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", "utf-8")
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, weight in weights.items():
        place = [len(data), len(data) + 4 * weight.size]
        header[name] = {"dtype": "F32", "shape": weight.shape, "data_offsets": place}
        data += weight.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def random_whisper(folder, bands=80, **settings):
    return _write(folder, _weights(bands, 0.3), bands, **settings)


def scripted_whisper(folder, script, opening=None, is_stuck=False, **settings):
    """A model that writes a script whatever it hears, and looks at each token's frames in turn.

    Each slot of the script is a piece, or pieces with their logits. `opening` has the logits from
    which the language and the lack of speech are read. A stuck model looks at one place only.
    """
    weights = _weights(80, 0)
    weights["model.decoder.embed_positions.weight"] = np.eye(PLACES, WIDTH)
    weights["model.encoder.embed_positions.weight"] = np.eye(WIDTH)[
        np.arange(FRAMES) // (TOKEN_FRAMES if len(script) < 9 else 3)
    ]
    first = 3 if settings.get("is_multilingual", True) else 1
    slots = {0: opening or {"<|en|>": 20}} | dict(enumerate(script, first))
    logits = np.zeros((len(NAMES), WIDTH))
    logits[END, first + len(script) : PLACES] = 20
    for place, slot in slots.items():
        for piece, logit in (slot if isinstance(slot, dict) else {slot: 20}).items():
            logits[token(piece), place] = logit
    logits[:, -1] = -logits.sum(axis=1)  # this cancels the mean that the last norm takes away
    weights["proj_out.weight"] = logits / np.sqrt(WIDTH)
    attention = f"model.decoder.layers.{LAYERS - 1}.encoder_attn"
    weights[f"{attention}.k_proj.weight"] = np.eye(WIDTH)
    if not is_stuck:
        weights[f"{attention}.q_proj.weight"] = np.eye(WIDTH, k=first)
    return _write(folder, weights, 80, alignment_heads=[[LAYERS - 1, 0]], **settings)
