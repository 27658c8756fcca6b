"""The FastConformer encoder as an ONNX network, written straight from Transformers' weights.

It takes one stretch of audio at a time, and so needs no masks. Every constant factor, batch norm
and position term is worked out here, once.
"""

import math
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.conformer.features import LogMel
from wfstasr.acoustic.preparation import Builder, ModelFiles, Preparation
from wfstasr.acoustic.preparation.builder import RUNTIME_DOMAIN

ENCODER_RECIPE = "FastConformer 1"
# Frames that are further apart than this (61 s) count as this far apart. The table of position
# terms is mapped from its file, so only the distances that occur take memory.
MAX_DISTANCE = 768
_BATCH_NORM_EPSILON = 1e-5
_END = np.iinfo(np.int64).max
_DEFAULTS = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 8,
    "num_mel_bins": 80,
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_stride": 2,
    "scale_input": True,
}


def _settings(files: ModelFiles) -> dict[str, Any]:
    given = files.config.get("encoder_config") or {}
    if not isinstance(given, dict):
        raise files.unsupported("its encoder_config is not an object")
    settings = _DEFAULTS | given
    heads = settings["num_attention_heads"]
    allowed = {
        "model_type": (None, "parakeet_encoder"),
        "hidden_act": ("silu", "swish"),
        "subsampler_hidden_act": ("relu",),
        "subsampling_conv_stride": (2,),
        "subsampling_factor": (2, 4, 8, 16),
        "num_key_value_heads": (None, heads),
        "num_mel_bins": (LogMel.of(files).bands,),
    }
    for key, values in allowed.items():
        if settings.get(key) not in values:
            raise files.unsupported(f"its encoder's {key} is {settings[key]}, not {values[-1]}")
    return settings


def samples_per_frame(files: ModelFiles) -> int:
    """Return the samples of audio for each row of the encoder's output."""
    return LogMel.of(files).hop * int(_settings(files)["subsampling_factor"])


def _sinusoids(width: int) -> Array:
    """Encode each distance from MAX_DISTANCE down to its negative, as [distance, width]."""
    distances = np.arange(MAX_DISTANCE, -MAX_DISTANCE - 1, -1)
    angles = distances[:, None] * 10000.0 ** -(np.arange(0, width, 2) / width)
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, width).astype(np.float32)


class _Encoder:
    """Adds the encoder's parts to a network. Values between the parts are [frame, width]."""

    def __init__(self, net: Builder, work: Preparation) -> None:
        self._net = net
        self._weights = work.weights
        self._settings = _settings(work.files)
        self._width = self._settings["hidden_size"]
        self._heads = self._settings["num_attention_heads"]
        self._sinusoids = _sinusoids(self._width)

    def _layer(self, name: str) -> tuple[Array, Array]:
        """Read a layer's weight and bias. A layer without a bias gets zeros."""
        weight = self._weights[f"{name}.weight"]
        bias = self._weights.get(f"{name}.bias")
        return weight, np.zeros(len(weight), np.float32) if bias is None else bias

    def _linear(self, value: str, name: str, factor: float = 1, exact: bool = False) -> str:
        """Add a linear layer, or a pointwise convolution, which is the same product."""
        weight, bias = self._layer(name)
        matrix = weight.reshape(len(weight), -1)
        return self._net.linear(value, factor * matrix, factor * bias, exact)

    def _norm(self, value: str, name: str) -> str:
        return self._net.layer_norm(value, *self._layer(name))

    def _image_convolution(self, value: str, name: str, stride: int, depthwise: bool) -> str:
        weight, bias = self._layer(name)
        return self._net.op(
            "Conv",
            value,
            weight,
            bias,
            strides=[stride] * 2,
            pads=[(weight.shape[-1] - 1) // 2] * 4,
            group=len(weight) if depthwise else 1,
        )

    def _subsampling(self, features: str) -> str:
        op = self._net.op
        name = "encoder.subsampling"
        value = op("Unsqueeze", features, [0, 1])
        value = op("Relu", self._image_convolution(value, f"{name}.layers.0", 2, False))
        for step in range(1, int(math.log2(self._settings["subsampling_factor"]))):
            value = self._image_convolution(value, f"{name}.layers.{3 * step - 1}", 2, True)
            value = op(
                "Relu", self._image_convolution(value, f"{name}.layers.{3 * step}", 1, False)
            )
        value = op("Flatten", op("Transpose", value, perm=[0, 2, 1, 3]), axis=2)
        factor = math.sqrt(self._width) if self._settings["scale_input"] else 1
        return self._linear(value, f"{name}.linear", factor, exact=True)

    def _feed_forward(self, value: str, name: str) -> str:
        inner = self._net.silu(self._linear(value, f"{name}.linear1"))
        return self._linear(inner, f"{name}.linear2", 0.5)

    def _position_rows(self, count: str) -> str:
        """Find the table's rows for the distances from `count` down to 1 - `count`."""
        op = self._net.op
        frames = op("Squeeze", count)
        rows = op("Range", op("Sub", MAX_DISTANCE, frames), op("Add", MAX_DISTANCE, frames), 1)
        return op("Clip", rows, 0, 2 * MAX_DISTANCE)

    def _by_head(self, value: str) -> str:
        """Turn [frame, width] into [head, frame, width of a head]."""
        op = self._net.op
        return op("Transpose", op("Reshape", value, [0, self._heads, -1]), perm=[1, 0, 2])

    def _dots(self, queries: str, keys: str) -> str:
        return self._net.op("FusedMatMul", queries, keys, transB=1, domain=RUNTIME_DOMAIN)

    def _by_key(self, scores: str, count: str) -> str:
        """Turn [head, query, distance] into [head, query, key].

        Each query's keys begin one column earlier than the last query's. Cutting the flat scores
        into rows that are one shorter lines them up.
        """
        op = self._net.op
        flat = op("Slice", op("Reshape", scores, [0, -1]), count, [_END], [1])
        rows = op("Reshape", flat, op("Concat", [self._heads], count, [-1], axis=0))
        return op("Slice", rows, [0], count, [2])

    def _attention(self, value: str, name: str, count: str, position_rows: str) -> str:
        net, op = self._net, self._net.op
        scale = (self._width // self._heads) ** -0.5
        for_content = self._weights[f"{name}.bias_u"]
        for_position = self._weights[f"{name}.bias_v"]
        weights, biases = map(list, zip(*(self._layer(f"{name}.{x}_proj") for x in "qkv")))
        weights[0] = scale * weights[0]
        biases[0] = scale * (biases[0] + for_content.reshape(-1))
        joined = net.linear(value, np.concatenate(weights), np.concatenate(biases))
        parts = net.ops("Split", 3, joined, axis=1, num_outputs=3)
        queries, keys, values = map(self._by_head, parts)

        table = self._sinusoids @ self._weights[f"{name}.relative_k_proj.weight"].T
        positions = self._by_head(op("Gather", table, position_rows))
        shifted = op("Add", queries, scale * (for_position - for_content)[:, None])
        by_position = self._by_key(self._dots(shifted, positions), count)

        shares = op("Softmax", op("Add", self._dots(queries, keys), by_position), axis=-1)
        mixed = op("Transpose", op("MatMul", shares, values), perm=[1, 0, 2])
        return self._linear(op("Reshape", mixed, [0, -1]), f"{name}.o_proj")

    def _convolution(self, value: str, name: str) -> str:
        net, op = self._net, self._net.op
        doubled = self._linear(value, f"{name}.pointwise_conv1")
        signal, gate = net.ops("Split", 2, doubled, axis=1, num_outputs=2)
        gated = op("Mul", signal, op("Sigmoid", gate))

        weight, bias = self._layer(f"{name}.depthwise_conv")
        gain, shift = self._layer(f"{name}.norm")
        gain = gain / np.sqrt(self._weights[f"{name}.norm.running_var"] + _BATCH_NORM_EPSILON)
        bias = (bias - self._weights[f"{name}.norm.running_mean"]) * gain + shift
        weight = weight * gain[:, None, None]
        side = (weight.shape[-1] - 1) // 2
        # The runtime has fast depthwise kernels only for images, so this is one of a single row.
        image = op("Transpose", op("Unsqueeze", gated, [0, 1]), perm=[0, 3, 1, 2])
        image = op("Conv", image, weight[:, None], bias, pads=[0, side] * 2, group=self._width)
        frames = op("Squeeze", op("Transpose", image, perm=[0, 2, 3, 1]), [0, 1])
        return self._linear(net.silu(frames), f"{name}.pointwise_conv2")

    def _block(self, value: str, name: str, count: str, position_rows: str) -> str:
        op = self._net.op
        normal = self._norm(value, f"{name}.norm_feed_forward1")
        value = op("Add", value, self._feed_forward(normal, f"{name}.feed_forward1"))
        normal = self._norm(value, f"{name}.norm_self_att")
        value = op("Add", value, self._attention(normal, f"{name}.self_attn", count, position_rows))
        normal = self._norm(value, f"{name}.norm_conv")
        value = op("Add", value, self._convolution(normal, f"{name}.conv"))
        normal = self._norm(value, f"{name}.norm_feed_forward2")
        value = op("Add", value, self._feed_forward(normal, f"{name}.feed_forward2"))
        return self._norm(value, f"{name}.norm_out")

    def add(self) -> str:
        features = self._net.input("features", ["hop", self._settings["num_mel_bins"]])
        value = self._subsampling(features)
        count = self._net.op("Shape", value, end=1)
        position_rows = self._position_rows(count)
        for number in range(self._settings["num_hidden_layers"]):
            value = self._block(value, f"encoder.layers.{number}", count, position_rows)
        return value


def add_encoder(net: Builder, work: Preparation) -> str:
    """Add the input "features" [hop, band] and the encoder. Returns its value [frame, width]."""
    return _Encoder(net, work).add()
