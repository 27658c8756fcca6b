"""Hugging Face's Parakeet RNN-T and TDT models, which need neither PyTorch nor Transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.storable import storable
from wfstasr.acoustic.conformer import ENCODER_RECIPE, LogMel, add_encoder, samples_per_frame
from wfstasr.acoustic.prediction import RATE
from wfstasr.acoustic.preparation import Builder, ModelFiles, Preparation, Weights, prepare
from wfstasr.acoustic.preparation.builder import RUNTIME_DOMAIN, quantized
from wfstasr.acoustic.transducer.predictor import Transducer, TransducerNetworks

MODEL_TYPES = ("parakeet_tdt", "parakeet_rnnt")
_RECIPE = f"Parakeet transducer 1, {ENCODER_RECIPE}"
_USUAL_DURATIONS = [0, 1, 2, 3, 4]


def _layer(weights: Weights, name: str) -> tuple[Array, Array]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _by_row(net: Builder, value: str, weight: Array, bias: Array) -> str:
    """A linear layer whose rows are rounded apart, so that no hypothesis changes another's scores.

    An int8 product has one scale for its whole input. So each row is brought to the same largest
    value first, and the product is scaled back. The value must not be negative.
    """
    if net.precision != "int8":
        return net.linear(value, weight, bias)
    scales = net.op("Max", net.op("ReduceMax", value, [1]), 1e-6)
    product = net.linear(net.op("Div", value, scales), weight)
    return net.op("Add", net.op("Mul", product, scales), bias)


def _of_bounded(net: Builder, value: str, weight: Array, bias: Array) -> str:
    """A linear layer on an LSTM's output, whose range is known, so its int8 scale is fixed."""
    if net.precision != "int8":
        return net.linear(value, weight, bias)
    rounded, scales = quantized(weight)
    step = np.array(1 / 127, np.float32)
    zero = np.array(128, np.uint8)
    levels = net.op("QuantizeLinear", value, step, zero)
    return net.op(
        "MatMulIntegerToFloat",
        levels,
        rounded,
        step,
        scales,
        zero,
        None,
        bias,
        domain=RUNTIME_DOMAIN,
    )


def _build_prediction(work: Preparation) -> None:
    """One step of the LSTM. A state is the output, and then each layer's h and c, side by side."""
    net = work.builder()
    weights = work.weights
    table = weights["decoder.embedding.weight"]
    layers = sum(name.startswith("decoder.lstm.weight_ih") for name in weights)
    parts = 1 + 2 * layers
    states = net.input("states", ["batch", parts * table.shape[1]])
    tokens = net.input("tokens", ["batch"], np.int64)
    memory = net.ops("Split", parts, states, axis=1, num_outputs=parts)[1:]
    value = ""
    after = []
    for layer in range(layers):
        hidden, cell = memory[2 * layer : 2 * layer + 2]
        name = f"decoder.lstm.{{}}_l{layer}"
        from_input = weights[name.format("weight_ih")]
        from_hidden = weights[name.format("weight_hh")]
        bias = weights[name.format("bias_ih")] + weights[name.format("bias_hh")]
        if layer:
            both = net.op("Concat", value, hidden, axis=1)
            gates = _of_bounded(net, both, np.hstack([from_input, from_hidden]), bias)
        else:
            # The first layer's input depends on the token alone, so its product is looked up. The
            # table is mapped from its file, and only the tokens that occur take memory.
            looked_up = net.op("Gather", table @ from_input.T, tokens)
            gates = net.op("Add", looked_up, _of_bounded(net, hidden, from_hidden, bias))
        admit, keep, new, show = net.ops("Split", 4, gates, axis=1, num_outputs=4)
        kept = net.op("Mul", net.op("Sigmoid", keep), cell)
        cell = net.op("Add", kept, net.op("Mul", net.op("Sigmoid", admit), net.op("Tanh", new)))
        value = net.op("Mul", net.op("Sigmoid", show), net.op("Tanh", cell))
        after += [value, cell]
    output = _of_bounded(net, value, *_layer(weights, "decoder.decoder_projector"))
    net.output(net.op("Concat", output, *after, axis=1), "after")
    net.save("prediction")


def _build_joint(work: Preparation) -> None:
    net = work.builder()
    weight, bias = _layer(work.weights, "joint.head")
    activation = work.files.config.get("hidden_act", "relu")
    if activation != "relu":
        raise work.files.unsupported(f"its hidden_act is {activation}, not relu")
    sums = net.input("sums", ["batch", weight.shape[1]])
    net.output(_by_row(net, net.op("Relu", sums), weight, bias), "logits")
    net.save("joint")


def _build(work: Preparation) -> None:
    _build_joint(work)
    _build_prediction(work)
    net = work.builder()
    projector = _layer(work.weights, "encoder_projector")
    net.output(net.linear(add_encoder(net, work), *projector, exact=True), "frames")
    net.save("encoder")


class _Sessions(NamedTuple):
    features: LogMel
    encoder: Any
    prediction: Any
    joint: Any


def _open(files: ModelFiles, precision: str | None) -> _Sessions:
    prepared = prepare(files, _RECIPE, precision, _build)
    # A step is too small to be worth a trip to a GPU.
    return _Sessions(
        LogMel.of(files),
        prepared.session("encoder"),
        prepared.session("prediction", on_gpu=False),
        prepared.session("joint", on_gpu=False),
    )


@storable("ParakeetNetworks", "name precision")
@dataclass(frozen=True, eq=False)
class ParakeetNetworks(TransducerNetworks):
    """A model's prepared networks. Only its name is saved, and a saved graph fetches nothing."""

    name: str
    precision: str | None

    @cached_property
    def _sessions(self) -> _Sessions:
        return _open(ModelFiles(self.name, may_fetch=False), self.precision)

    def encode(self, samples: Array) -> Array:
        sessions = self._sessions
        return np.asarray(sessions.encoder.run(None, {"features": sessions.features(samples)})[0])

    def start(self, blank: int) -> Array:
        width = self._sessions.prediction.get_inputs()[0].shape[1]
        return self.extend([np.zeros(width, np.float32)], [blank])[0]

    def extend(self, states: Sequence[Array], tokens: Sequence[int]) -> list[Array]:
        feed = {"states": np.array(states), "tokens": np.array(tokens, np.int64)}
        return list(self._sessions.prediction.run(None, feed)[0])

    def joint(self, frames: Array, states: Sequence[Array]) -> Array:
        sums = np.array([state[: frames.shape[1]] for state in states]) + frames
        return np.asarray(self._sessions.joint.run(None, {"sums": sums})[0])


def parakeet_transducer(files: ModelFiles, precision: str | None) -> Transducer:
    """Fetch and prepare a model, unless that has been done."""
    is_tdt = files.model_type == "parakeet_tdt"
    durations = files.config.get("durations", _USUAL_DURATIONS) if is_tdt else [0]
    count = files.config.get("vocab_size", -1)
    blank = files.config.get("blank_token_id", -1)
    numbers = [count, blank, *durations] if isinstance(durations, list) and durations else [None]
    if not all(type(number) is int and 0 <= number < 1 << 20 for number in numbers):
        raise files.unsupported("its vocab_size, blank_token_id or durations are out of range")
    if LogMel.of(files).rate != RATE:
        raise files.unsupported(f"it does not take audio at {RATE} Hz")
    sessions = _open(files, precision)
    width = sessions.joint.get_outputs()[0].shape[1]
    if width != count + (len(durations) if is_tdt else 0) or blank >= count:
        raise files.unsupported("its vocab_size and durations do not fit its joint's weights")
    networks = ParakeetNetworks(files.name, precision)
    vars(networks)["_sessions"] = sessions  # this saves loading the weights a second time
    seconds = samples_per_frame(files) / RATE
    return Transducer(networks, files.pieces(count), blank, np.array(durations), seconds)
