"""Kaldi's `final.mdl`, with GMMs or a network, and its `tree` and matrices, in binary form."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.formats.kaldi_model import KaldiModel, Split, Tree

_BINARY = b"\0B"

Field = str | int | float | bytes | Array


def _encoded(*items: Field) -> Iterator[bytes]:
    """Encode tokens, numbers, float vectors and matrices. Bytes are passed as they are."""
    for item in items:
        if isinstance(item, str):
            yield item.encode() + b" "
        elif isinstance(item, np.ndarray):
            yield from _encoded("FV" if item.ndim == 1 else "FM", *item.shape)
            yield item.astype("<f4").tobytes()
        elif isinstance(item, bytes):
            yield item
        else:
            yield struct.pack("<bf" if isinstance(item, float) else "<bi", 4, item)


def _integers(values: Iterable[int]) -> bytes:
    array = np.array(list(values), "<i4")
    return struct.pack("<bi", 4, len(array)) + array.tobytes()


def encode_statistics(mean: Array) -> bytes:
    """Encode a mean as Kaldi's statistics of one frame, with unit variance."""
    sums = np.array([[*mean, 1], [*(mean**2 + 1), 0]], "<f8")
    return b"".join(_encoded(_BINARY, "DM", *sums.shape, sums.tobytes()))


def encode_matrix(matrix: Array) -> bytes:
    return b"".join(_encoded(_BINARY, matrix))


def _topology(model: KaldiModel, has_loop_pdfs: bool) -> Iterator[bytes]:
    entries = list({repr(entry): entry for entry in model.topology.values()}.values())
    entry_of_phone = [
        entries.index(model.topology[phone]) if phone in model.topology else -1
        for phone in range(max(model.topology) + 1)
    ]
    yield from _encoded("<Topology>", _integers(sorted(model.topology)), _integers(entry_of_phone))
    if has_loop_pdfs:
        yield from _encoded(-1)
    yield from _encoded(len(entries))
    for entry in entries:
        yield from _encoded(len(entry))
        for state in entry:
            classes = state.pdf_class, state.loop_pdf_class
            yield from _encoded(*classes[: 2 if has_loop_pdfs else 1], len(state.next_states))
            for target in state.next_states:
                yield from _encoded(target, 1 / len(state.next_states))
    yield from _encoded("</Topology>")


def _transition_model(model: KaldiModel) -> Iterator[bytes]:
    states = (state for entry in model.topology.values() for state in entry)
    has_loop_pdfs = any(state.pdf_class != state.loop_pdf_class for state in states)
    name, width = ("Tuples", 4) if has_loop_pdfs else ("Triples", 3)
    yield from _encoded(_BINARY, "<TransitionModel>")
    yield from _topology(model, has_loop_pdfs)
    yield from _encoded(f"<{name}>", len(model.tuples))
    yield from _encoded(*(n for row in model.tuples for n in row[:width]), f"</{name}>")
    yield from _encoded("<LogProbs>", model.log_probabilities, "</LogProbs>", "</TransitionModel>")


class NetworkWriter:
    """An nnet3 network in the making, in which each component has one node of its own name."""

    def __init__(self, dimension: int) -> None:
        self._lines = [f"input-node name=input dim={dimension}"]
        self._components: list[bytes] = []

    def add(self, kind: str, source: str, **fields: Field) -> str:
        """Add a component that reads the descriptor `source`, and return its name."""
        name = f"{kind.lower()}{len(self._components)}"
        self._lines.append(f"component-node name={name} component={name} input={source}")
        tagged = [item for tag, value in fields.items() for item in (f"<{tag}>", value)]
        items = "<ComponentName>", name, f"<{kind}Component>", *tagged, f"</{kind}Component>"
        self._components.append(b"".join(_encoded(*items)))
        return name

    def affine(self, source: str, weights: Array, bias: Array) -> str:
        """`weights` is [output, input]."""
        return self.add("FixedAffine", source, LinearParams=weights, BiasParams=bias)

    def function(self, kind: str, source: str, width: int) -> str:
        """Add a component such as "RectifiedLinear", without the statistics of its training."""
        nothing = np.zeros(0)
        return self.add(kind, source, Dim=width, ValueAvg=nothing, DerivAvg=nothing, Count=0.0)

    def encode(self, model: KaldiModel, output: str, context: int, priors: Array) -> bytes:
        """The whole of a final.mdl. A chain model has no priors."""
        lines = [*self._lines, f"output-node name=output input={output} objective=linear"]
        parts = [*_transition_model(model)]
        parts += _encoded("<Nnet3>", "\n".join(["", *lines, "", ""]).encode(), "<NumComponents>")
        parts += _encoded(len(self._components), *self._components, "</Nnet3>")
        parts += _encoded("<LeftContext>", context, "<RightContext>", context, "<Priors>", priors)
        return b"".join(parts)


def encode_model(model: KaldiModel) -> bytes:
    mixtures = model.mixtures or []
    parts = [*_transition_model(model)]
    parts += _encoded("<DIMENSION>", mixtures[0].inverse_variances.shape[1])
    parts += _encoded("<NUMPDFS>", len(mixtures))
    for weights, linear, precision in mixtures:
        parts += _encoded("<DiagGMM>", "<WEIGHTS>", weights, "<MEANS_INVVARS>", linear)
        parts += _encoded("<INV_VARS>", precision, "</DiagGMM>")
    return b"".join(parts)


def _node(node: Split | int | None) -> Iterator[bytes]:
    if node is None:
        yield from _encoded("NULL")
    elif not isinstance(node, Split):
        yield from _encoded("CE", node)
    elif node.values[-1] is None:
        yield from _encoded("SE", node.key, _integers(sorted(node.values[0] or ())), "{")
        yield from (part for child in node.children for part in _node(child))
        yield from _encoded("}")
    else:
        yield from _encoded("TE", node.key, struct.pack("<bI", -4, len(node.children)), "(")
        yield from (part for child in node.children for part in _node(child))
        yield from _encoded(")")


def encode_tree(tree: Tree) -> bytes:
    start = _encoded(_BINARY, "ContextDependency", tree.width, tree.centre, "ToPdf")
    return b"".join([*start, *_node(tree.root), *_encoded("EndContextDependency")])
