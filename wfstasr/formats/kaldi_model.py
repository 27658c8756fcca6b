"""Kaldi's `final.mdl`, `tree`, matrix and option files."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from wfstasr._core.arrays import Array, require, require_numbers
from wfstasr.errors import InputError
from wfstasr.formats.files import FilePath, open_bytes, read_lines
from wfstasr.formats.kaldi_stream import KaldiStream
from wfstasr.formats.nnet3 import Nnet, read_nnet

MAX_TREE_DEPTH = 400
_MOST_TRANSITION_BYTES = 1 << 25


class TopologyState(NamedTuple):
    pdf_class: int  # -1 if the state does not emit
    loop_pdf_class: int
    next_states: list[int]


class Mixture(NamedTuple):
    """One pdf's diagonal Gaussians, in the form that Kaldi stores."""

    weights: Array
    means_over_variances: Array
    inverse_variances: Array


@dataclass(frozen=True)
class KaldiModel:
    """The content of a `final.mdl`: its transition model, and any GMMs or network."""

    topology: dict[int, list[TopologyState]]  # by phone
    tuples: list[tuple[int, int, int, int]]  # phone, HMM state, pdf, self-loop pdf
    log_probabilities: Array  # by transition id
    mixtures: list[Mixture] | None
    network: Nnet | None = None


class Split(NamedTuple):
    """A tree node: which values of the key lead to which child. A leaf is its pdf, or None."""

    key: int  # -1 for the pdf class, or a position in the phone window
    values: list[list[int] | None]  # None stands for all other values
    children: "list[Split | int | None]"


class Tree(NamedTuple):
    """A decision tree over a window of `width` phones, of which it models the one at `centre`."""

    width: int
    centre: int
    root: Split | int | None


def _binary_topology(stream: KaldiStream) -> dict[int, list[TopologyState]]:
    phones, entry_of_phone = stream.integers(), stream.integers()
    count = stream.integer()
    has_loop_classes = count == -1
    entries = []
    for _ in range(stream.integer() if has_loop_classes else count):
        entry = []
        for _ in range(stream.integer()):
            pdf_class = stream.integer()
            loop_class = stream.integer() if has_loop_classes else pdf_class
            arcs = [(stream.integer(), stream.real()) for _ in range(stream.integer())]
            entry.append(TopologyState(pdf_class, loop_class, [state for state, _ in arcs]))
        entries.append(entry)
    known = all(
        0 < p < len(entry_of_phone) and 0 <= entry_of_phone[p] < len(entries) for p in phones
    )
    require(known, "a phone has no topology")
    return {int(phone): entries[entry_of_phone[phone]] for phone in phones}


def _text_topology(stream: KaldiStream) -> dict[int, list[TopologyState]]:
    topology = {}
    while stream.accept("<TopologyEntry>"):
        stream.expect("<ForPhones>")
        phones = [int(token) for token in iter(stream.token, "</ForPhones>")]
        entry = []
        while stream.accept("<State>"):
            stream.integer()
            emits = stream.accept("<PdfClass>") or stream.accept("<ForwardPdfClass>")
            pdf_class = stream.integer() if emits else -1
            loop_class = stream.integer() if stream.accept("<SelfLoopPdfClass>") else pdf_class
            next_states = []
            while stream.accept("<Transition>"):
                next_states.append(stream.integer())
                stream.real()
            stream.expect("</State>")
            entry.append(TopologyState(pdf_class, loop_class, next_states))
        stream.expect("</TopologyEntry>")
        topology.update(dict.fromkeys(phones, entry))
    return topology


def _tuples(stream: KaldiStream) -> list[tuple[int, int, int, int]]:
    has_loop_pdfs = stream.accept("<Tuples>")
    if not has_loop_pdfs:
        stream.expect("<Triples>")
    tuples = []
    for _ in range(stream.integer()):
        phone, state, pdf = stream.integer(), stream.integer(), stream.integer()
        tuples.append((phone, state, pdf, stream.integer() if has_loop_pdfs else pdf))
    stream.expect("</Tuples>" if has_loop_pdfs else "</Triples>")
    return tuples


def read_mixture(stream: KaldiStream) -> Mixture:
    stream.expect("<DiagGMM>")
    if stream.accept("<GCONSTS>"):
        stream.vector()
    stream.expect("<WEIGHTS>")
    weights = stream.vector()
    stream.expect("<MEANS_INVVARS>")
    means_over_variances = stream.matrix()
    stream.expect("<INV_VARS>")
    inverse_variances = stream.matrix()
    stream.expect("</DiagGMM>")
    fits = means_over_variances.shape == inverse_variances.shape
    require(fits and 0 < len(weights) == len(inverse_variances), "a mixture's parts differ in size")
    return Mixture(weights, means_over_variances, inverse_variances)


def read_model(path: FilePath) -> KaldiModel:
    with KaldiStream.of_file(path).reading(path) as stream:
        stream.expect("<TransitionModel>", "<Topology>")
        topology = _binary_topology(stream) if stream.binary else _text_topology(stream)
        stream.expect("</Topology>")
        tuples = _tuples(stream)
        stream.expect("<LogProbs>")
        log_probabilities = stream.vector()
        require((log_probabilities < 1).all(), "a transition's probability is NaN or above 1")
        stream.expect("</LogProbs>", "</TransitionModel>")
        known = all(0 <= state < len(topology.get(phone, ())) for phone, state, _, _ in tuples)
        require(tuples and known, "a state is not in the topology")
        transitions = sum(len(topology[phone][state].next_states) for phone, state, _, _ in tuples)
        require(len(log_probabilities) == transitions + 1, "the transitions do not add up")
        mixtures = None
        if stream.accept("<DIMENSION>"):
            dimension = stream.integer()
            stream.expect("<NUMPDFS>")
            mixtures = [read_mixture(stream) for _ in range(stream.integer())]
            fits = all(each.inverse_variances.shape[1] == dimension for each in mixtures)
            require(fits, "a mixture's parts differ in size")
        network = read_nnet(stream) if stream.peek() == "<Nnet3>" else None
    return KaldiModel(topology, tuples, log_probabilities, mixtures, network)


def has_network(path: FilePath) -> bool:
    """Whether a `final.mdl` has an nnet3 network after its transition model."""
    with open_bytes(path) as stream:
        start = stream.read(_MOST_TRANSITION_BYTES)
    end = start.find(b"</TransitionModel>")
    return end >= 0 and b"<Nnet3>" in start[end : end + 40]


def _tree_node(stream: KaldiStream, depth: int) -> Split | int | None:
    require(depth < MAX_TREE_DEPTH, f"the tree is deeper than the limit of {MAX_TREE_DEPTH}")
    kind = stream.token()
    if kind == "NULL":
        return None
    if kind == "CE":
        return stream.integer()
    require(kind in ("SE", "TE"), f"expected a tree node but found {kind[:30]!r}")
    key = stream.integer()
    if kind == "SE":
        yes = stream.integers().tolist()
        stream.expect("{")
        children = [_tree_node(stream, depth + 1), _tree_node(stream, depth + 1)]
        stream.expect("}")
        return Split(key, [yes, None], children)
    size = stream.integer()
    stream.expect("(")
    children = [_tree_node(stream, depth + 1) for _ in range(size)]
    stream.expect(")")
    return Split(key, [[value] for value in range(size)], children)


def read_tree(path: FilePath) -> Tree:
    with KaldiStream.of_file(path).reading(path) as stream:
        stream.expect("ContextDependency")
        width, centre = stream.integer(), stream.integer()
        stream.expect("ToPdf")
        root = _tree_node(stream, 0)
        stream.expect("EndContextDependency")
    return Tree(width, centre, root)


def read_matrix(path: FilePath, largest: float = 1e6) -> Array:
    with KaldiStream.of_file(path).reading(path) as stream:
        return require_numbers(stream.matrix(), "values", largest)


def read_options(path: FilePath) -> dict[str, tuple[str, str]]:
    """Read `--name=value` options, as in mfcc.conf, as name: (value, file and line)."""
    options = {}
    for number, line in read_lines(path):
        for option in re.sub(r"\s*=(\s*(?!\s|--))?", "=", line.partition("#")[0]).split():
            if not option.startswith("--"):
                raise InputError(f"{path}:{number}: expected --name=value but found '{option}'")
            name, has_value, value = option[2:].lower().partition("=")
            value = value.strip("\"'")
            options[name.replace("-", "_")] = value if has_value else "true", f"{path}:{number}"
    return options
