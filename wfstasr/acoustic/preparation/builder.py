"""Writing an ONNX network straight from weights."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.extras import import_extra

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators
OPSET = 20
_IR_VERSION = 9
_INLINE_BYTES = 1024  # shapes and axes must be inside the file, for the runtime to infer from
_ALIGNMENT = 4096  # the runtime maps a tensor from its file by whole pages

# A name stands for a value in the network. Anything else becomes a constant, and None is an
# optional input that is left out.
Value = str | Array | np.generic | float | Sequence[int] | None


def quantized(weight: Array) -> tuple[Array, Array]:
    """Round a weight [output, input] to int8 [input, output], with a scale for each output.

    On x86 without VNNI, two neighbouring products of a uint8 and an int8 are added in 16 bits, and
    saturate. So the scale keeps each such pair of weights within 128, which makes the sums exact on
    every CPU. That loses about half a bit, where weights of 7 bits would lose a whole one.
    """
    paired = weight.shape[1] // 2 * 2
    sums = weight[:, 0:paired:2] + weight[:, 1:paired:2]
    largest = np.maximum(np.abs(weight).max(axis=1), np.abs(sums).max(axis=1, initial=0))
    scales = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    return np.rint(weight / scales[:, None]).astype(np.int8).T, scales


class Builder:
    """One network in the making. Large constants go to its data file at once, and are not kept.

    Attributes:
        precision: What `linear` computes in: "int8" or "float32".
    """

    def __init__(self, data_path: Path, precision: str) -> None:
        self.precision = precision
        self._onnx = import_extra("onnx", "neural", "preparing a model")
        self._data_path = data_path
        self._numbers = itertools.count()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def _described(self, name: str, shape: Sequence[int | str] | None, dtype: Any) -> Any:
        helper = self._onnx.helper
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, shape)

    def input(self, name: str, shape: Sequence[int | str], dtype: Any = np.float32) -> str:
        """Add an input. An axis that is given as a word may have any length."""
        self._inputs.append(self._described(name, shape, dtype))
        return name

    def output(self, value: str, name: str, dtype: Any = np.float32) -> None:
        """Make a value the next output."""
        self.rename(value, name)
        self._outputs.append(self._described(name, None, dtype))

    def rename(self, value: str, name: str) -> None:
        """Give a value one more name."""
        self.add_node(self._onnx.helper.make_node("Identity", [value], [name]))

    def add_node(self, node: Any) -> None:
        """Add a node of another network as it is."""
        self._nodes.append(node)

    def constant(self, value: Array | np.generic | float | Sequence[int]) -> str:
        """Add a constant. Python's integers become int64, and float64 becomes float32."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant{next(self._numbers)}"
        if array.nbytes <= _INLINE_BYTES:
            self._constants.append(self._onnx.numpy_helper.from_array(array, name))
            return name
        with self._data_path.open("ab") as stream:
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            offset = stream.tell()
            stream.write(np.ascontiguousarray(array).data)
        tensor = self._onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=self._onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=self._onnx.TensorProto.EXTERNAL,
        )
        place = {"location": self._data_path.name, "offset": offset, "length": array.nbytes}
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name

    def _name_of(self, value: Value) -> str:
        if value is None:
            return ""
        return value if isinstance(value, str) else self.constant(value)

    def ops(self, kind: str, count: int, *inputs: Value, **attributes: Any) -> list[str]:
        """Add an operator with `count` outputs. `domain` is given like an attribute."""
        name = f"{kind}{next(self._numbers)}"
        outputs = [f"{name}.{number}" for number in range(count)]
        names = [self._name_of(value) for value in inputs]
        self._nodes.append(self._onnx.helper.make_node(kind, names, outputs, name, **attributes))
        return outputs

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> str:
        """Add an operator of opset 20 with one output, as in `op("Reshape", x, [0, -1])`."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def linear(
        self, value: str, weight: Array, bias: Array | None = None, exact: bool = False
    ) -> str:
        """Multiply the last axis by a weight [output, input], as PyTorch's Linear does.

        In int8, the value is rounded anew at each run, with one scale for the whole of it. `exact`
        keeps this product in float32 at any precision.
        """
        if self.precision == "int8" and not exact:
            rounded, scales = quantized(weight)
            return self.op(
                "DynamicQuantizeMatMul", value, rounded, scales, None, bias, domain=RUNTIME_DOMAIN
            )
        product = self.op("MatMul", value, weight.T)
        return product if bias is None else self.op("Add", product, bias)

    def layer_norm(self, value: str, weight: Array, bias: Array, epsilon: float = 1e-5) -> str:
        """Normalise the last axis."""
        return self.op("LayerNormalization", value, weight, bias, axis=-1, epsilon=epsilon)

    def silu(self, value: str) -> str:
        return self.op("QuickGelu", value, alpha=1.0, domain=RUNTIME_DOMAIN)

    def save(self, name: str) -> None:
        """Write the network beside its data, under the name that `Prepared.session` takes."""
        helper = self._onnx.helper
        graph = helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        self._data_path.with_name(f"{name}.onnx").write_bytes(model.SerializeToString())
