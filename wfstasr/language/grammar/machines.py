"""Machines, which are grammars given as states and arcs: Sphinx's FSG, and OpenFst's forms."""

import math
import re
from collections.abc import Iterable

import numpy as np

from wfstasr.errors import InputError, LimitError, option
from wfstasr.formats.openfst import Fst
from wfstasr.language.grammar.phrase_lists import without_comment
from wfstasr.language.grammar.tree import MachineArc, Node

MAX_MACHINE_ARCS = 300_000
_NO_WORD = re.compile(r"<eps>|<epsilon>|@0@|#\d+|")
_SPACE = 32

Lines = list[tuple[int, list[str]]]


def _machine(
    start: int,
    arcs: Iterable[tuple[int, int, str, str, float]],
    finals: Iterable[tuple[int, float]],
) -> Node:
    """Make a machine's node. Words are read on the input side; another output becomes a tag."""
    rows: list[MachineArc] = [(0, start + 2, "", "", 0.0)]
    for source, target, said, written, cost in arcs:
        word = "" if _NO_WORD.fullmatch(said) else said
        tag = "" if written == said or _NO_WORD.fullmatch(written) else written
        if cost < math.inf:
            rows.append((source + 2, target + 2, word, tag, cost))
    return Node(
        "network",
        data=rows + [(state + 2, 1, "", "", cost) for state, cost in finals if cost < math.inf],
    )


def _require_small(count: int, source: object) -> None:
    if count > MAX_MACHINE_ARCS:
        raise LimitError(
            f"{source}: a grammar may have {MAX_MACHINE_ARCS:,} arcs; give a larger FST with "
            f"{option('lm', ...)}"
        )


def _words_of_bytes(fst: Fst, source: object) -> Node:
    """pynini's strings are bytes, so words are the stretches between spaces."""
    arcs: list[MachineArc] = []
    finals = [(len(fst.final), 0.0)]
    hubs = {fst.start}  # the states at which a word begins
    pending = [(fst.start, fst.start, b"", 0.0)]
    steps = 0
    while pending:
        hub, state, letters, cost = pending.pop()
        word = letters.decode(errors="replace")
        steps += 1
        if steps > MAX_MACHINE_ARCS or len(letters) > 200 or fst.arcs["input"].max(initial=0) > 255:
            raise InputError(
                f"{source}: without a symbol table, it must spell a finite set of words in bytes"
            )
        arcs.append((hub, len(fst.final), word, word, cost + float(fst.final[state])))
        for label, _, weight, target in fst.arcs[fst.first[state] : fst.first[state + 1]].tolist():
            if label == _SPACE:
                arcs.append((hub, target, word, word, cost + weight))
                if target not in hubs:
                    hubs.add(target)
                    pending.append((target, target, b"", 0.0))
            else:
                longer = letters + bytes([label]) if label else letters
                pending.append((hub, target, longer, cost + weight))
    return _machine(fst.start, arcs, finals)


def from_fst(fst: Fst, source: object, symbols: list[str] | None = None) -> Node:
    """Make a node of an FST. `symbols` name its labels if it has no table of its own."""
    _require_small(len(fst.arcs), source)
    inputs = fst.input_symbols or symbols or fst.output_symbols
    if inputs is None:
        return _words_of_bytes(fst, source)
    outputs = fst.output_symbols or inputs
    for side, names in (("input", inputs), ("output", outputs)):
        if not all(
            n == 0 or (0 < n < len(names) and names[n]) for n in np.unique(fst.arcs[side]).tolist()
        ):
            raise InputError(f"{source}: it has {side} labels that its symbol table lacks")
    arcs = (
        (state, target, inputs[said] if said else "", outputs[written] if written else "", cost)
        for state, (said, written, cost, target) in zip(fst.sources.tolist(), fst.arcs.tolist())
    )
    return _machine(fst.start, arcs, enumerate(fst.final.tolist()))


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"-?(\d++\.?\d*+|\.\d+)([eE][-+]?\d{1,2})?|Infinity", field))


def is_text_fst(lines: Lines) -> bool:
    """Tell whether most of the lines look like arcs or final states in OpenFst's text form."""
    rows = [fields for _, fields in lines]
    are_arcs = [len(row) > 2 and row[0].isdecimal() and row[1].isdecimal() for row in rows]
    are_finals = [len(row) <= 2 and all(map(_is_number, row)) for row in rows]
    return any(are_arcs) and any(are_finals) and 2 * (sum(are_arcs) + sum(are_finals)) > len(rows)


def read_text_fst(lines: Lines, source: object, symbols: list[str] | None) -> Node:
    """Read OpenFst's text form, whose labels are words, or numbers if there are `symbols`."""
    _require_small(len(lines), source)
    arcs, finals = [], []
    is_numbered = symbols and all(row[2].isdecimal() for _, row in lines if len(row) > 2)
    for number, row in lines:
        try:
            if len(row) <= 2:
                finals.append((abs(int(row[0])), float(row[1]) if row[1:] else 0.0))
                continue
            has_cost = len(row) == 5 or (
                len(row) == 4
                and _is_number(row[3])
                and not (is_numbered and row[3].isdecimal())
                and row[3] != row[2]
            )
            labels = row[2:-1] if has_cost else row[2:]
            cost = float(row[-1]) if has_cost else 0.0
            if symbols and is_numbered:
                labels = [symbols[int(label)] for label in labels]
            if len(row) > 5 or not cost > -math.inf:
                raise ValueError
            arcs.append((abs(int(row[0])), abs(int(row[1])), labels[0], labels[-1], cost))
        except (ValueError, IndexError):
            raise InputError(
                f"{source}:{number}:1: expected 'from to word [output] [cost]' or 'state [cost]'"
            ) from None
    return _machine(abs(int(lines[0][1][0])), arcs, finals)


def is_fsg(lines: Lines) -> bool:
    return any(fields[0].upper() == "FSG_BEGIN" for _, fields in lines)


def _fsg_body(lines: Lines, source: object) -> Lines:
    """Sphinx ignores whatever comes before FSG_BEGIN and after FSG_END."""
    keys = [fields[0].upper() for _, fields in lines]
    begin = keys.index("FSG_BEGIN")
    if "FSG_END" not in keys[begin:]:
        raise InputError(f"{source}:{lines[-1][0]}:1: the FSG is cut short: it has no FSG_END")
    end = keys.index("FSG_END", begin)
    if "FSG_BEGIN" in keys[end:]:
        number = lines[keys.index("FSG_BEGIN", end)][0]
        raise InputError(
            f"{source}:{number}:1: a second FSG begins here; give it a file of its own"
        )
    return lines[begin : end + 1]


def _transition(row: list[str], place: str) -> tuple[int, int, str, float]:
    """The states, word and probability of a transition. A word may be `#`, as on a keypad."""
    probability = float(row[2])
    if not 0 < probability < math.inf:
        raise InputError(
            f"{place}: the probability must be above 0, not {row[2][:20]}; "
            "remove a transition that is never taken"
        )
    words = row[3:]
    if len(words) > 1:
        words = without_comment(" ".join(words)).split()
    if len(words) > 1:
        raise InputError(f"{place}: a transition has one word; add a state between these")
    return abs(int(row[0])), abs(int(row[1])), "".join(words), probability


def read_fsg(lines: Lines, source: object) -> Node:
    """Read Sphinx's FSG. If a state has a probability above 1, its own are relative weights."""
    lines = _fsg_body(lines, source)
    _require_small(len(lines), source)
    transitions = []
    states = {}
    for number, (key, *row) in lines:
        try:
            if key.upper() in ("T", "TRANSITION"):
                transitions.append(_transition(row, f"{source}:{number}:1"))
            elif key.upper() in ("S", "START_STATE", "F", "FINAL_STATE"):
                states[key[0].upper()] = abs(int(row[0]))
            elif key.upper() not in ("FSG_BEGIN", "FSG_END", "N", "NUM_STATES"):
                raise ValueError
        except InputError:
            raise
        except (ValueError, IndexError):
            raise InputError(
                f"{source}:{number}:1: expected 'TRANSITION from to probability [word]', or a state"
            ) from None
    if len(states) < 2:
        raise InputError(f"{source}:{lines[-1][0]}:1: an FSG needs START_STATE and FINAL_STATE")
    totals = {state: 0.0 for state, _, _, weight in transitions if weight > 1}
    for state, _, _, weight in transitions:
        if state in totals:
            totals[state] += weight
    arcs = (
        (state, target, word, word, math.log(totals.get(state, 1)) - math.log(weight))
        for state, target, word, weight in transitions
    )
    return _machine(states["S"], arcs, [(states["F"], 0.0)])
