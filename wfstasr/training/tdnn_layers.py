"""Writing the network of `tdnn.py`, from its ONNX file, as Kaldi's components."""

from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.extras import import_extra
from wfstasr.acoustic.networks import OnnxNetwork
from wfstasr.formats.kaldi_writer import NetworkWriter

NOT_OURS = "only a network that `wfstasr train --tdnn` made can be written for Vosk"
_GAP = 3  # between the frames that a layer reads


def _spliced(source: str, offsets: range) -> str:
    return f"Append({', '.join(f'Offset({source}, {offset})' for offset in offsets)})"


class TdnnWeights:
    """The weights by their names in PyTorch. Those of products have none, but keep their order."""

    def __init__(self, network: OnnxNetwork) -> None:
        onnx: Any = import_extra("onnx", "torch", "writing a network for Vosk")
        graph = onnx.load_from_string(network.content.tobytes()).graph
        self.named = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        for node in graph.node:  # equal weights are stored once
            if node.op_type == "Identity" and node.input[0] in self.named:
                self.named[node.output[0]] = self.named[node.input[0]]
        products = (node.input[1] for node in graph.node if node.op_type == "MatMul")
        self.products = [self.named[name].T for name in products if name in self.named]
        self.layer_count = len(self.products) // 2 - 1
        needed = {
            "scale",
            "first.weight",
            f"layers.{self.layer_count - 1}.widen.bias",
            "last.2.bias",
        }
        require(needed <= self.named.keys(), NOT_OURS)


def _normalised(net: NetworkWriter, source: str, width: int) -> str:
    """Kaldi has no layer norm, so the mean is taken off apart, before it scales the values."""
    mean = net.affine(source, np.full((1, width), 1 / width), np.zeros(1))
    less = net.affine(mean, np.full((width, 1), -1.0), np.zeros(width))
    centred = f"Sum({source}, {less})"
    return net.add("Normalize", centred, InputDim=width, TargetRms=1.0, AddLogStddev=b"F")


def _narrowed(
    net: NetworkWriter, source: str, weights: TdnnWeights, norm: str, product: Array, bias: Array
) -> str:
    """A layer norm and the product after it, which takes in its scales and shifts."""
    scales, shifts = weights.named[f"{norm}.weight"], weights.named[f"{norm}.bias"]
    normalised = _normalised(net, source, len(scales))
    return net.affine(normalised, product * scales, product @ shifts + bias)


def add_tdnn(net: NetworkWriter, weights: TdnnWeights) -> str:
    """Add the layers, and return the name of the node with the logits."""
    named = weights.named
    first = named["first.weight"] * named["scale"][:, None]
    width, _, frames = first.shape
    window = _spliced("input", range(-(frames // 2), frames // 2 + 1))
    node = net.affine(window, first.transpose(0, 2, 1).reshape(width, -1), named["first.bias"])
    node = net.function("RectifiedLinear", node, width)
    for n in range(weights.layer_count):
        narrowing, widening = weights.products[2 * n : 2 * n + 2]
        narrow = _narrowed(net, node, weights, f"layers.{n}.norm", narrowing, np.zeros(1))
        window = _spliced(narrow, range(-_GAP, _GAP + 1, _GAP))
        found = net.affine(window, widening, named[f"layers.{n}.widen.bias"])
        found = net.function("RectifiedLinear", found, width)
        node = net.add("NoOp", f"Sum({node}, {found})", Dim=width, BackpropScale=1.0)
    node = _narrowed(net, node, weights, "last.0", weights.products[-2], named["last.1.bias"])
    return net.affine(node, weights.products[-1], named["last.2.bias"])
