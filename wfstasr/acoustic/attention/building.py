"""Whisper's three networks, written from its weights.

The *encoder* turns features into frames. The *memory* network turns those into the keys and values
that each layer of the decoder attends to. The *decoder* takes any number of tokens a step further.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.acoustic.preparation import Builder, ModelFiles, Preparation
from wfstasr.acoustic.preparation.builder import RUNTIME_DOMAIN, quantized

RECIPE = "whisper 2"


def settings_of(files: ModelFiles) -> dict[str, Any]:
    """A model's shape, and its rules for decoding, which older models keep with their shape."""
    return files.config | files.json("generation_config.json")


def alignment_heads(settings: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The layers and heads that follow the speech. Without a list, the upper layers' serve."""
    layers, heads = settings["decoder_layers"], settings["decoder_attention_heads"]
    listed = sorted({(layer, head) for layer, head in settings.get("alignment_heads") or ()})
    # A distilled model may have kept the list of its teacher, which has more layers.
    if listed and all(0 <= layer < layers and 0 <= head < heads for layer, head in listed):
        return listed
    return [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]


class _Stack:
    """The layers that the encoder and the decoder have in common. Values are [row, channel]."""

    def __init__(self, work: Preparation, part: str) -> None:
        self.net: Builder = work.builder()
        self.width: int = work.files.config["d_model"]
        self.heads: int = work.files.config[f"{part}_attention_heads"]
        self.layers: int = work.files.config[f"{part}_layers"]
        self._weights = work.weights
        self._prefix = f"model.{part}."
        self._rounded: dict[str, tuple[str, str]] = {}

    def weight(self, name: str) -> Array:
        return self._weights[self._prefix + name]

    def _round(self, value: str) -> tuple[str, str]:
        """Each row in 8 bits, and its own scale.

        A few of Whisper's rows are far larger than the rest, and would leave those no precision.
        Besides, a hypothesis's score must not depend on which others share its call.
        """
        if value not in self._rounded:
            op = self.net.op
            largest = op("Max", op("ReduceMax", op("Abs", value), [-1]), 1e-10)
            rounded = op("QuantizeLinear", op("Div", value, largest), 1 / 127, np.uint8(128))
            self._rounded[value] = rounded, largest
        return self._rounded[value]

    def product(self, value: str, weight: Array, bias: Array | None = None) -> str:
        if self.net.precision != "int8":
            return self.net.linear(value, weight, bias)
        op = self.net.op
        rounded, largest = self._round(value)
        integers, scales = quantized(weight)
        inputs = rounded, integers, 1 / 127, scales, np.uint8(128)
        result = op("Mul", op("MatMulIntegerToFloat", *inputs, domain=RUNTIME_DOMAIN), largest)
        return result if bias is None else op("Add", result, bias)

    def linear(self, value: str, name: str, scale: float = 1.0) -> str:
        bias = self._weights.get(f"{self._prefix}{name}.bias")
        weight = scale * self.weight(f"{name}.weight")
        return self.product(value, weight, None if bias is None else scale * bias)

    def norm(self, value: str, name: str) -> str:
        return self.net.layer_norm(
            value, self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        )

    def gelu(self, value: str) -> str:
        return self.net.op("Gelu", value, domain=RUNTIME_DOMAIN)

    def feed_forward(self, value: str, layer: str) -> str:
        wide = self.linear(self.norm(value, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.net.op("Add", value, self.linear(self.gelu(wide), f"{layer}.fc2"))

    def by_head(self, value: str, is_key: bool = False) -> str:
        """[head, row, channel], or for keys [head, channel, row]."""
        split = self.net.op("Reshape", value, [0, self.heads, self.width // self.heads])
        return self.net.op("Transpose", split, perm=[1, 2, 0] if is_key else [1, 0, 2])

    def attend(
        self, normed: str, name: str, keys: str, values: str, mask: str | None = None
    ) -> tuple[str, str]:
        """The output of attention, and its weights [head, row, key]."""
        op = self.net.op
        queries = self.linear(normed, f"{name}.q_proj", math.sqrt(self.heads / self.width))
        scores = op("MatMul", self.by_head(queries), keys)
        weights = op("Softmax", op("Add", scores, mask) if mask else scores, axis=-1)
        mixed = op("Transpose", op("MatMul", weights, values), perm=[1, 0, 2])
        return self.linear(op("Reshape", mixed, [0, self.width]), f"{name}.out_proj"), weights


def _encoder(work: Preparation) -> None:
    stack = _Stack(work, "encoder")
    net, op = stack.net, stack.net.op
    value = net.input("features", [1, work.files.config["num_mel_bins"], "frame"])
    for name, stride in (("conv1", 1), ("conv2", 2)):
        weights = stack.weight(f"{name}.weight"), stack.weight(f"{name}.bias")
        value = stack.gelu(op("Conv", value, *weights, pads=[1, 1], strides=[stride]))
    value = op("Transpose", op("Squeeze", value, [0]))
    value = op("Add", value, stack.weight("embed_positions.weight"))
    for layer in (f"layers.{number}" for number in range(stack.layers)):
        normed = stack.norm(value, f"{layer}.self_attn_layer_norm")
        parts = [stack.linear(normed, f"{layer}.self_attn.{kind}_proj") for kind in "qkv"]
        # The runtime's own operator never holds all the scores of 1,500 frames for each other.
        batched = [op("Unsqueeze", part, [0]) for part in parts]
        mixed = op("MultiHeadAttention", *batched, num_heads=stack.heads, domain=RUNTIME_DOMAIN)
        attended = stack.linear(op("Squeeze", mixed, [0]), f"{layer}.self_attn.out_proj")
        value = stack.feed_forward(op("Add", value, attended), layer)
    net.output(stack.norm(value, "layer_norm"), "frames")
    net.save("encoder")


def _memory(work: Preparation) -> None:
    stack = _Stack(work, "decoder")
    frames = stack.net.input("frames", ["frame", stack.width])
    for number in range(stack.layers):
        name = f"layers.{number}.encoder_attn"
        keys, values = (stack.linear(frames, f"{name}.{kind}_proj") for kind in "kv")
        stack.net.output(stack.by_head(keys, is_key=True), f"keys{number}")
        stack.net.output(stack.by_head(values), f"values{number}")
    stack.net.save("memory")


def _decoder(work: Preparation) -> None:
    stack = _Stack(work, "decoder")
    net, op = stack.net, stack.net.op
    settings = settings_of(work.files)
    tokens = net.input("tokens", ["new"], np.int64)
    places = net.input("places", ["new"], np.int64)
    past = net.input("past", ["old", 2 * stack.layers, stack.width])
    mask = net.input("mask", ["new", "all"])
    embeddings = stack.weight("embed_tokens.weight")
    value = op("Gather", embeddings, tokens)
    value = op("Add", value, op("Gather", stack.weight("embed_positions.weight"), places))
    caches: list[str] = []
    alignments: list[str] = []
    channels = stack.width // stack.heads
    for number in range(stack.layers):
        layer = f"layers.{number}"
        normed = stack.norm(value, f"{layer}.self_attn_layer_norm")
        joined = []
        for kind in "kv":
            old = op("Gather", past, np.array(len(caches)), axis=1)
            caches.append(stack.linear(normed, f"{layer}.self_attn.{kind}_proj"))
            joined.append(stack.by_head(op("Concat", old, caches[-1], axis=0), kind == "k"))
        attended, _ = stack.attend(normed, f"{layer}.self_attn", joined[0], joined[1], mask)
        value = op("Add", value, attended)

        keys = net.input(f"keys{number}", [stack.heads, channels, "frame"])
        values = net.input(f"values{number}", [stack.heads, "frame", channels])
        normed = stack.norm(value, f"{layer}.encoder_attn_layer_norm")
        attended, weights = stack.attend(normed, f"{layer}.encoder_attn", keys, values)
        if heads := [head for own, head in alignment_heads(settings) if own == number]:
            alignments.append(op("Gather", weights, heads))
        value = stack.feed_forward(op("Add", value, attended), layer)
    is_tied = "proj_out.weight" not in work.weights
    output = embeddings if is_tied else work.weights["proj_out.weight"]
    net.output(stack.product(stack.norm(value, "layer_norm"), output), "logits")
    stacked = op("Concat", *caches, axis=1)
    net.output(op("Reshape", stacked, [0, len(caches), stack.width]), "caches")
    net.output(op("ReduceMean", op("Concat", *alignments, axis=0), [0], keepdims=0), "attention")
    net.save("decoder")


def build(work: Preparation) -> None:
    _encoder(work)
    _memory(work)
    _decoder(work)
