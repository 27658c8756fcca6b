"""Kaldi's `final.mdl`, `tree` and matrix files, in its binary form."""

import struct
from collections.abc import Iterable, Iterator

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr.formats.kaldi_model import KaldiModel, Split, Tree

_BINARY = b"\0B"


def _encoded(*items: str | int | float | bytes | Array) -> Iterator[bytes]:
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


def encode_matrix(matrix: Array) -> bytes:
    return b"".join(_encoded(_BINARY, matrix))


def _topology(model: KaldiModel) -> Iterator[bytes]:
    """Encode the topology, in the form for HMMs whose loops emit what their states do."""
    entries = list({repr(entry): entry for entry in model.topology.values()}.values())
    entry_of_phone = [
        entries.index(model.topology[phone]) if phone in model.topology else -1
        for phone in range(max(model.topology) + 1)
    ]
    yield from _encoded("<Topology>", _integers(sorted(model.topology)), _integers(entry_of_phone))
    yield from _encoded(len(entries))
    for entry in entries:
        yield from _encoded(len(entry))
        for state in entry:
            yield from _encoded(state.pdf_class, len(state.next_states))
            for target in state.next_states:
                yield from _encoded(target, 1 / len(state.next_states))
    yield from _encoded("</Topology>")


def encode_model(model: KaldiModel) -> bytes:
    mixtures = model.mixtures or []
    parts = [*_encoded(_BINARY, "<TransitionModel>"), *_topology(model)]
    parts += _encoded("<Triples>", len(model.tuples), *(n for row in model.tuples for n in row[:3]))
    parts += _encoded("</Triples>", "<LogProbs>", model.log_probabilities, "</LogProbs>")
    parts += _encoded("</TransitionModel>", "<DIMENSION>", mixtures[0].inverse_variances.shape[1])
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
