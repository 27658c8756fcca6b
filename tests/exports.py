"""Tiny ONNX folders in the layouts of NeMo, icefall, sherpa-onnx and onnx-asr."""

import json

import numpy as np
from conftest import extra

from wfstasr.features.frontend import band_edges

LETTERS = "▁abcdefghijklmnopqrstuvwxyz"
COLUMNS = len(LETTERS) + 1
WIDTH, MEMORY = 12, 6
TONE_BANDS = 24 + 2 * np.arange(len(LETTERS))
BLANK_FIRST, BLANK_LAST = ["<blk>", *LETTERS], [*LETTERS, "<blk>"]


def save(path, signature, body, constants, **metadata):
    onnx = extra("onnx")
    extra("onnxruntime")
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)


def write_tokens(path, names):
    path.write_text("".join(f"{name} {n}\n" for n, name in enumerate(names)), "utf-8")


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def icefall_encoder(path, weights, bias, output, **metadata):
    save(
        path,
        f"(float[N, T, 80] x, int64[N] x_lens) => (float[N, U, {len(bias)}] {output}, "
        f"int64[N] {output}_lens)",
        f"""a = Transpose <perm = [0, 2, 1]> (x)
        b = Conv <strides = [4]> (a, w, bias)
        {output} = Transpose <perm = [0, 2, 1]> (b)
        {output}_lens = Div (x_lens, four)""",
        {"w": weights, "bias": bias, "four": np.array(4)},
        **metadata,
    )


def _hears_tones():
    """A letter's score is the energy of its band in the middle of a frame."""
    weights = np.zeros((COLUMNS, 80, 4))
    weights[1 + np.arange(len(LETTERS)), TONE_BANDS, 2] = 3
    return weights, np.append(-6.0, np.zeros(len(LETTERS)))


def tones(text):
    """Audio that the icefall folders with `hears_tones` take for a text."""
    centres = band_edges(20, 7600, 80)[1:-1][TONE_BANDS]
    time = np.arange(640) / 16000
    hertz = [centres[LETTERS.index(letter)] for letter in text.replace(" ", "▁")]
    sounds = [np.pad(0.3 * np.sin(2 * np.pi * each * time), (0, 640)) for each in hertz]
    return np.pad(np.concatenate(sounds), 6400).astype(np.float32)


def icefall_ctc(folder, hears_tones=False, name="model.onnx", **metadata):
    weights = _hears_tones() if hears_tones else (0.1 * random(COLUMNS, 80, 4), np.zeros(COLUMNS))
    icefall_encoder(
        folder / name, *weights, "log_probs", **{"model_type": "zipformer2_ctc"} | metadata
    )
    write_tokens(folder / "tokens.txt", [*BLANK_FIRST, "#0", "#1"])
    return folder


def icefall_transducer(folder, hears_tones=False, ending=".onnx"):
    weights = _hears_tones() if hears_tones else (0.1 * random(COLUMNS, 80, 4), np.zeros(COLUMNS))
    icefall_encoder(folder / f"encoder{ending}", *weights, "encoder_out", model_type="zipformer2")
    tables = random(2, COLUMNS + 1, COLUMNS) * (0.1 if hears_tones else 3)
    save(
        folder / f"decoder{ending}",
        f"(int64[N, 2] y) => (float[N, {COLUMNS}] decoder_out)",
        """older = Gather <axis = 1> (y, zero)
        newer = Gather <axis = 1> (y, one)
        a = Gather (first, older)
        b = Gather (second, newer)
        decoder_out = Add (a, b)""",
        {"first": tables[0], "second": tables[1], "zero": np.array(0), "one": np.array(1)},
        context_size=2,
        vocab_size=COLUMNS,
    )
    save(
        folder / f"joiner{ending}",
        f"(float[N, {COLUMNS}] encoder_out, float[N, {COLUMNS}] decoder_out) "
        f"=> (float[N, {COLUMNS}] logit)",
        "logit = Add (encoder_out, decoder_out)",
        {},
        joiner_dim=COLUMNS,
    )
    write_tokens(folder / "tokens.txt", BLANK_FIRST)
    return folder


def nemo_ctc(folder, bands=80, **metadata):
    save(
        folder / "model.onnx",
        f"(float[N, {bands}, T] audio_signal, int64[N] length) => (float[N, U, {COLUMNS}] logprobs)",
        """a = Conv <strides = [8], pads = [0, 6]> (audio_signal, w)
        b = Transpose <perm = [0, 2, 1]> (a)
        logprobs = LogSoftmax (b)""",
        {"w": random(COLUMNS, bands, 7)},
        **metadata,
    )
    write_tokens(folder / "vocab.txt", BLANK_LAST)
    config = {"model_type": "nemo-conformer-ctc", "features_size": bands}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def _nemo_encoder(path, hearing, **metadata):
    """Its frames are a fixed table, plus the features as much as `hearing` says."""
    save(
        path,
        "(float[N, 80, T] audio_signal, int64[N] length) "
        f"=> (float[N, {WIDTH}, U] outputs, int64[N] encoded_lengths)",
        """a = Conv <strides = [8]> (audio_signal, w)
        count = Shape <start = 2> (a)
        fixed = Slice (table, zero, count, two)
        outputs = Add (a, fixed)
        encoded_lengths = Div (length, eight)""",
        {
            "w": hearing * random(WIDTH, 80, 8),
            "table": random(1, WIDTH, 400),
            "zero": [0],
            "two": [2],
            "eight": np.array(8),
        },
        **metadata,
    )


_MEMORY_IN = f"float[1, N, {MEMORY}] input_states_1, float[1, N, {MEMORY}] input_states_2"
_MEMORY_OUT = (
    f"int32[N] prednet_lengths, float[1, N, {MEMORY}] output_states_1, "
    f"float[1, N, {MEMORY}] output_states_2"
)
_LSTM = """steps = Transpose (targets)
    embedded = Gather (embedding, steps)
    all, output_states_1, output_states_2 = LSTM <hidden_size = 6> (
        embedded, lstm_w, lstm_r, , , input_states_1, input_states_2)
    projected = MatMul (output_states_1, projection)
    decoder_outputs = Transpose <perm = [1, 2, 0]> (projected)
    prednet_lengths = Identity (target_length)
"""
_JOINT = """sum = Add (encoder_outputs, decoder_outputs)
    rows = Transpose <perm = [0, 2, 1]> (sum)
    product = MatMul (rows, head)
    logits = Add (product, bias)
    outputs = Unsqueeze (logits, one)
"""


def nemo_transducer(folder, durations=0, is_joined=True, hearing=0.05):
    """As NeMo and onnx-asr have it, or else in the three files of sherpa-onnx."""
    lstm = {
        "embedding": random(COLUMNS, 5),
        "lstm_w": random(1, 4 * MEMORY, 5),
        "lstm_r": random(1, 4 * MEMORY, MEMORY),
        "projection": random(MEMORY, WIDTH),
    }
    bias = 10.0 * (np.arange(COLUMNS + durations) == COLUMNS - 1)
    joint = {"head": random(WIDTH, len(bias)), "bias": bias, "one": [1]}
    frames = f"float[N, {WIDTH}, 1] encoder_outputs"
    tokens = f"int32[N, 1] targets, int32[N] target_length, {_MEMORY_IN}"
    predicted = f"float[N, {WIDTH}, 1] decoder_outputs"
    logits = f"float[N, 1, 1, {len(bias)}] outputs"
    if is_joined:
        _nemo_encoder(folder / "encoder-model.onnx", hearing)
        signature = f"({frames}, {tokens}) => ({logits}, {_MEMORY_OUT})"
        save(folder / "decoder_joint-model.onnx", signature, _LSTM + _JOINT, lstm | joint)
        write_tokens(folder / "vocab.txt", BLANK_LAST)
        (folder / "config.json").write_text('{"model_type": "nemo-conformer-tdt"}')
        return folder
    _nemo_encoder(
        folder / "encoder.onnx",
        hearing,
        model_type="EncDecRNNTBPEModel",
        vocab_size=len(LETTERS),
        normalize_type="per_feature",
        subsampling_factor=8,
        pred_rnn_layers=1,
        pred_hidden=MEMORY,
        feat_dim=80,
        url="tdt" if durations else "rnnt",
    )
    save(folder / "decoder.onnx", f"({tokens}) => ({predicted}, {_MEMORY_OUT})", _LSTM, lstm)
    save(folder / "joiner.onnx", f"({frames}, {predicted}) => ({logits})", _JOINT, joint)
    write_tokens(folder / "tokens.txt", BLANK_LAST)
    return folder
