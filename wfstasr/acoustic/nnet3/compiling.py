"""From the nodes and components of an nnet3 file to a network's layers."""

import dataclasses
import graphlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.acoustic.nnet3.components import ACTIONS, MASK, mask_value
from wfstasr.acoustic.nnet3.network import INPUT, Layer, Network
from wfstasr.acoustic.nnet3.operations import Affine, Feedback, Function, Operation
from wfstasr.acoustic.nnet3.sums import Sum
from wfstasr.errors import InputError
from wfstasr.formats.nnet3 import Call, Component, Descriptor, Nnet, parse_descriptor

FEATURES, IVECTOR, OUTPUT = "input", "ivector", "output"
# For each kind of descriptor, which of its arguments are descriptors too.
_INNER = {
    "Append": slice(None),
    "Sum": slice(None),
    "Offset": slice(1),
    "IfDefined": slice(1),
    "ReplaceIndex": slice(1),
    "Round": slice(1),
    "Scale": slice(1, 2),
    "Const": slice(0),
}


def input_width(nnet: Nnet, name: str) -> int:
    """The dimension of one of the network's inputs, or 0 if it has none of that name."""
    node = nnet.nodes.get(name)
    return int(node.setting("dim")) if node and node.kind == "input-node" else 0


def _names_in(descriptor: Descriptor, is_optional: bool = False) -> Iterator[tuple[str, bool]]:
    """The nodes that a descriptor reads, and whether it does without them at first."""
    if isinstance(descriptor, str):
        yield descriptor, is_optional
        return
    function = descriptor.function
    require(function in _INNER, f"the descriptor {function[:40]}(...) is not supported")
    for inner in descriptor.arguments[_INNER[function]]:
        yield from _names_in(inner, is_optional or function == "IfDefined")


def _number(call: Call, position: int) -> float:
    arguments = call.arguments[position : position + 1]
    require(arguments and isinstance(arguments[0], str), "a descriptor is malformed")
    return float(require_numbers(np.array(float(str(arguments[0]))), "numbers", 1e9))


@contextmanager
def _about(name: str) -> Iterator[None]:
    """Put a node's name before any error."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot run the node '{name[:60]}': {error}") from None


def _linked(layer: Layer, sources: list[int]) -> Layer:
    """Give a layer's recurrent terms their real numbers."""
    terms = (
        dataclasses.replace(term, source=sources[-1 - term.source]) if term.source < 0 else term
        for term in layer.terms
    )
    return dataclasses.replace(layer, terms=tuple(terms))


class _Compiler:
    """Values are numbered as they are made. Until the end, a recurrent term's is negative."""

    def __init__(self, nnet: Nnet) -> None:
        self._nnet = nnet
        self._widths = [input_width(nnet, FEATURES) + input_width(nnet, IVECTOR)]
        self._layers: list[Layer] = []
        self._sums: dict[str, Sum] = {}
        self._recurrent: list[str] = []
        self._is_of_ivector: dict[str, bool] = {}

    def _component(self, name: str) -> Component | None:
        node = self._nnet.nodes[name]
        if node.kind != "component-node":
            return None
        component = self._nnet.components.get(node.setting("component"))
        require(component, "its component is missing")
        assert component
        is_known = component.kind in ACTIONS or component.kind == MASK
        require(is_known, f"a {component.kind} is not supported")
        return component

    def _descriptor(self, name: str) -> Descriptor:
        require(name in self._nnet.nodes, "there is no such node")
        node, component = self._nnet.nodes[name], self._component(name)
        if node.kind == "input-node" or (component and component.kind == MASK):
            return Call("Const", [])
        return parse_descriptor(node.settings.get("input-node") or node.setting("input"))

    def _order(self) -> list[str]:
        """The nodes that the output needs. Each comes after those that it cannot do without."""
        needs: dict[str, list[str]] = {}
        pending = [OUTPUT]
        while pending:
            if (name := pending.pop()) not in needs:
                with _about(name):
                    names = list(_names_in(self._descriptor(name)))
                needs[name] = [other for other, is_optional in names if not is_optional]
                pending += [other for other, _ in names]
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as error:
            raise InputError(f"the node '{error.args[1][0]}' needs its own output") from None
        # The file's own order keeps each recurrence together, so that is followed where it can be.
        order: dict[str, None] = {}
        pending = [name for name in self._nnet.nodes if name in needs][::-1]
        while pending:
            if lacking := [name for name in needs[pending[-1]] if name not in order]:
                pending += lacking
            else:
                order[pending.pop()] = None
        return list(order)

    def _layer(self, inputs: Sum, operation: Operation) -> Sum:
        self._widths.append(operation.width_after(inputs.width))
        constant = inputs.constant if inputs.constant.any() else None
        self._layers.append(Layer(inputs.terms, inputs.width, constant, operation))
        return Sum.of(len(self._layers), self._widths[-1])

    def _stored(self, value: Sum) -> Sum:
        """The same value, with its terms added up once by a layer of their own."""
        stored = self._layer(Sum(value.terms, 0 * value.constant), Function("identity"))
        return Sum(stored.terms, value.constant)

    def _affine(self, inputs: Sum, affine: Affine) -> Sum:
        """What does not wait for a recurrence is multiplied apart, for many frames at once."""
        inputs = self._stored(inputs) if inputs.overlaps else inputs
        waiting = tuple(term for term in inputs.terms if term.is_optional)
        if not waiting or len(waiting) == len(inputs.terms):
            return self._layer(*inputs.folded_into(affine))
        ready = Sum(tuple(term for term in inputs.terms if not term.is_optional), inputs.constant)
        early = self._layer(*ready.folded_into(affine))
        late, rest = Sum(waiting, inputs.constant).folded_into(affine)
        return self._layer(Sum.appended([early, late]), Feedback(rest.weights))

    def _width_of(self, name: str) -> int:
        """The width of a node that a recurrence reads before it has been compiled."""
        node, component = self._nnet.nodes[name], self._component(name)
        if not component:
            return int(node.setting("dim"))
        operation = ACTIONS[component.kind](component).operation
        if isinstance(operation, Affine):
            return len(operation.bias)
        return component.integer("OutputDim" if component.has("OutputDim") else "Dim")

    def _earlier(self, name: str) -> Sum:
        if name not in self._recurrent:
            self._recurrent.append(name)
        return Sum.of(-1 - self._recurrent.index(name), self._width_of(name), is_optional=True)

    def _value(self, descriptor: Descriptor, is_optional: bool = False) -> Sum:
        if isinstance(descriptor, str):
            return self._earlier(descriptor) if is_optional else self._sums[descriptor]
        function = descriptor.function
        if function == "Const":
            return Sum.of_constant(_number(descriptor, 0), int(_number(descriptor, 1)))
        inner = descriptor.arguments[_INNER[function]]
        parts = [self._value(each, is_optional or function == "IfDefined") for each in inner]
        require(parts, "a descriptor is malformed")
        if function == "Append":
            return Sum.appended(parts)
        if function == "Sum":
            return reduce(Sum.plus, parts)
        if function == "Offset":
            return parts[0].later(int(_number(descriptor, 1)))
        if function == "Scale":
            return parts[0].scaled(_number(descriptor, 0))
        if function != "IfDefined":
            # These take a chunk's one i-vector. Here every frame has its own.
            is_ivector = all(self._is_of_ivector.get(name) for name, _ in _names_in(descriptor))
            require(is_ivector, f"{function}(...) is supported only for the i-vector")
        return parts[0]

    def _input(self, name: str) -> Sum:
        require(name in (FEATURES, IVECTOR), f"the inputs must be '{FEATURES}' and '{IVECTOR}'")
        start = input_width(self._nnet, FEATURES) if name == IVECTOR else 0
        return Sum.of(INPUT, input_width(self._nnet, name), start)

    def _node(self, name: str) -> Sum:
        node, component = self._nnet.nodes[name], self._component(name)
        if node.kind == "input-node":
            return self._input(name)
        if component and component.kind == MASK:
            return Sum.of_constant(mask_value(component), component.integer("OutputDim"))
        value = self._value(self._descriptor(name))
        if node.kind == "dim-range-node":
            return value.columns(int(node.setting("dim-offset")), int(node.setting("dim")))
        if not component:
            return value
        action = ACTIONS[component.kind](component)
        require(action.offsets, "it reads no frames")
        value = Sum.appended([value.later(offset) for offset in action.offsets])
        if isinstance(action.operation, Affine):
            value = self._affine(value, action.operation)
        elif action.operation:
            value = self._layer(value, action.operation)
        elif value.overlaps:  # or each bypass would be added up again by every later layer
            value = self._stored(value)
        return value.scaled(action.scales, action.shifts)

    def network(self, stride: int, log_priors: Array | float) -> Network:
        sources: dict[str, int] = {}
        order = self._order()
        names = (_names_in(self._descriptor(name)) for name in order)
        recurrent = {name for each in names for name, is_optional in each if is_optional}
        for name in order:
            needed = [other for other, _ in _names_in(self._descriptor(name))]
            self._is_of_ivector[name] = name == IVECTOR or (
                bool(needed) and all(map(self._is_of_ivector.get, needed))
            )
            with _about(name):
                self._sums[name] = self._node(name)
                if name in recurrent:
                    self._sums[name] = self._layer(self._sums[name], Function("identity"))
                    sources[name] = len(self._layers)
        with _about(OUTPUT):
            fits = np.size(log_priors) in (1, self._sums[OUTPUT].width)
            require(fits, "its priors are not as many as its outputs")
            self._layer(self._sums[OUTPUT].scaled(1, -log_priors), Function("identity"))
        numbers = [sources[name] for name in self._recurrent]
        layers = tuple(_linked(layer, numbers) for layer in self._layers)
        return Network(self._widths[INPUT], layers, stride)


def compiled(nnet: Nnet, stride: int, log_priors: Array | None = None) -> Network:
    """Make the network that gives log-likelihoods, from features with any i-vector after them.

    Raises:
        InputError: If its output needs a component or a descriptor that is not supported.
    """
    return _Compiler(nnet).network(stride, 0.0 if log_priors is None else log_priors)
