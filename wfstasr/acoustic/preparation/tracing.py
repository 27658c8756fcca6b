"""Preparing a PyTorch module that has no builder of its own, by tracing it."""

import shutil
import warnings
from pathlib import Path
from typing import Any

from wfstasr._core.arrays import Array
from wfstasr._core.extras import import_extra
from wfstasr.acoustic.preparation.builder import OPSET, Builder

_LEAST_ROUNDED = 32  # a product with fewer inputs or outputs gains nothing from int8


def trace(torch: Any, module: Any, example: Array, folder: Path) -> Path:
    """Export a module from [1, time, ...] to [1, frame, column], in float32.

    A trace may hold the example's length, so the caller must try it on another.
    """
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path = folder / "traced.onnx"
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            (torch.from_numpy(example),),
            str(path),
            input_names=["input"],
            output_names=["traced"],
            dynamic_axes={"input": {1: "time"}, "traced": {1: "frame"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return path


def add_traced(net: Builder, path: Path) -> None:
    """Copy a traced network into a builder, which gives its linear layers their precision.

    The last layer stays exact, since no later one evens out its errors.
    """
    onnx = import_extra("onnx", "neural", "preparing a model")
    graph = onnx.load(path, load_external_data=False).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:  # a large constant's data may be in a file of the trace, like a weight
        if node.op_type == "Constant" and node.attribute[0].t.external_data:
            tensors[node.output[0]] = node.attribute[0].t
        else:
            nodes.append(node)

    def read(name: str) -> Array:
        copy = onnx.TensorProto()  # reading fills a tensor with its data, which must not be kept
        copy.CopyFrom(tensors[name])
        values: Array = onnx.numpy_helper.to_array(copy, str(path.parent))
        return values

    def is_linear(node: Any) -> bool:
        weight = tensors.get(node.input[1]) if node.op_type == "MatMul" else None
        return weight is not None and len(weight.dims) == 2

    (axes,) = (each.type.tensor_type.shape.dim for each in graph.input)
    net.input("input", [axis.dim_param or axis.dim_value for axis in axes])
    linears = [node.output[0] for node in nodes if is_linear(node)]
    copied = set()
    for node in nodes:
        if is_linear(node):
            weight = read(node.input[1]).T
            exact = node.output[0] == linears[-1] or min(weight.shape) < _LEAST_ROUNDED
            net.rename(net.linear(node.input[0], weight, exact=exact), node.output[0])
            continue
        for name in node.input:
            if name in tensors and name not in copied:
                copied.add(name)
                net.rename(net.constant(read(name)), name)
        net.add_node(node)
    net.output("traced", "output")
