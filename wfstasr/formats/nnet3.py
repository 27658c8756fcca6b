"""Kaldi's nnet3 networks: the nodes of their configuration, and their components' fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.kaldi_stream import CUT_SHORT, KaldiStream

MAX_NODES = 5000
MAX_DESCRIPTOR_DEPTH = 20
_SETTING = re.compile(r"\s([\w-]+)=")
_DESCRIPTOR_TOKEN = re.compile(r"[(),]|[^\s(),]+")
_LARGEST_WEIGHT = 1e12


class Call(NamedTuple):
    """A descriptor such as `Offset(input, -1)`. A node's name or a number is a plain string."""

    function: str
    arguments: "list[Descriptor]"


Descriptor = Call | str


class Node(NamedTuple):
    """One line of the configuration. `kind` is such as "component-node"."""

    kind: str
    settings: dict[str, str]

    def setting(self, name: str) -> str:
        require(name in self.settings, f"a line of the network lacks '{name}='")
        return self.settings[name]


@dataclass(frozen=True)
class Component:
    """A component, whose fields are found by their tags and read only when they are asked for.

    Versions of Kaldi differ in the fields that serve training, so those are never parsed.
    """

    kind: str
    _stream: KaldiStream
    _start: int
    _end: int

    def _position(self, tag: str) -> int:
        return self._stream.data.find(f"<{tag}>".encode(), self._start, self._end)

    def has(self, tag: str) -> bool:
        return self._position(tag) >= 0

    def _after(self, tag: str) -> KaldiStream:
        require(self.has(tag), f"it has no <{tag}>")
        self._stream.position = self._position(tag)
        self._stream.token()
        return self._stream

    def integer(self, tag: str, otherwise: int | None = None) -> int:
        if otherwise is not None and not self.has(tag):
            return otherwise
        return self._after(tag).integer()

    def real(self, tag: str, otherwise: float | None = None) -> float:
        if otherwise is not None and not self.has(tag):
            return otherwise
        return self._after(tag).real()

    def truth(self, tag: str) -> bool:
        """A field that is absent is false."""
        return self.has(tag) and self._after(tag).truth()

    def integers(self, tag: str) -> Array:
        return self._after(tag).integers().astype(np.int64)

    def pairs(self, tag: str) -> Array:
        return self._after(tag).pairs().astype(np.int64)

    def vector(self, tag: str) -> Array:
        values = self._after(tag).vector()
        return require_numbers(values, "weights", _LARGEST_WEIGHT).astype(np.float32)

    def matrix(self, tag: str) -> Array:
        values = self._after(tag).matrix()
        return require_numbers(values, "weights", _LARGEST_WEIGHT).astype(np.float32)


class Nnet(NamedTuple):
    """A network as its file has it. `priors` is empty for a chain model."""

    nodes: dict[str, Node]
    components: dict[str, Component]
    priors: Array


def _descriptor(tokens: list[str], depth: int) -> Descriptor:
    """Take one descriptor from the end of the reversed `tokens`."""
    if depth > MAX_DESCRIPTOR_DEPTH:
        raise LimitError(f"a descriptor is nested over {MAX_DESCRIPTOR_DEPTH} deep")
    require(tokens and tokens[-1] not in "(),", "a descriptor is malformed")
    name = tokens.pop()
    if tokens[-1:] != ["("]:
        return name
    arguments: list[Descriptor] = []
    while tokens[-1:] == (["("] if not arguments else [","]):
        tokens.pop()
        arguments.append(_descriptor(tokens, depth + 1))
    require(tokens and tokens.pop() == ")", "a descriptor is malformed")
    return Call(name, arguments)


def parse_descriptor(text: str) -> Descriptor:
    tokens = _DESCRIPTOR_TOKEN.findall(text)[::-1]
    descriptor = _descriptor(tokens, 0)
    require(not tokens, "a descriptor is malformed")
    return descriptor


def _nodes(text: str) -> Iterator[Node]:
    for line in filter(str.strip, text.splitlines()):
        kind, *rest = map(str.strip, _SETTING.split(line))
        yield Node(kind, dict(zip(rest[::2], rest[1::2])))


def _component_starts(data: bytes, start: int, end: int) -> Iterator[int]:
    while (start := data.find(b"<ComponentName>", start + 1, end)) >= 0:
        yield start


def read_nnet(stream: KaldiStream) -> Nnet:
    """Read the network at the stream's position, and any priors after it."""
    data = stream.data
    stream.expect("<Nnet3>")
    listing = data.find(b"<NumComponents>", stream.position)
    end = data.rfind(b"</Nnet3>")
    require(0 <= listing < end, CUT_SHORT)
    text = data[stream.position : listing].decode(errors="replace")
    if text.count("\n") > MAX_NODES:
        raise LimitError(f"the network has over {MAX_NODES:,} nodes")
    nodes = {node.setting("name"): node for node in _nodes(text)}
    components = {}
    for start, stop in pairwise([*_component_starts(data, listing, end), end]):
        stream.position = start
        stream.expect("<ComponentName>")
        name = stream.token()
        components[name] = Component(stream.token().strip("<>"), stream, stream.position, stop)
    stream.position = end
    stream.expect("</Nnet3>")
    priors = np.zeros(0)
    if stream.accept("<LeftContext>"):
        stream.integer()
        stream.expect("<RightContext>")
        stream.integer()
        stream.expect("<Priors>")
        priors = require_numbers(stream.vector(), "priors")
    elif stream.peek():
        raise InputError(CUT_SHORT)
    return Nnet(nodes, components, priors)
