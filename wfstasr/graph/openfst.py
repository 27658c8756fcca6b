"""Converting HCLG between our array form and an OpenFst transducer over a model's input labels."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, changes, records, require
from wfstasr._core.flat_fst import ARC, FlatFst, arrange_arcs, loopless_states
from wfstasr._core.minimize import minimize
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import base_of
from wfstasr.acoustic.units import Units
from wfstasr.errors import InputError
from wfstasr.formats import cache
from wfstasr.formats.openfst import Fst, fst_arcs, read_fst, read_symbols
from wfstasr.graph.hclg import StaticHclg
from wfstasr.graph.labels import Labels

_BLOCK_STATES = 1 << 14
_OTHER_MODEL = "it was built for another model: {}; give the model that it was built for"


def _in_blocks(fst: Fst) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Go through an FST in blocks of states, as temporary arrays for all would not fit in memory.

    Yields the block, its arcs, each arc's source within the block, and which arcs are self-loops.
    """
    for start in range(0, len(fst.final), _BLOCK_STATES):
        first = fst.first[start : start + _BLOCK_STATES + 1]
        arcs = fst.arcs[first[0] : first[-1]]
        sources = np.repeat(np.arange(len(first) - 1), np.diff(first))
        is_loop = (arcs["next"] == start + sources) & (arcs["input"] > 0)
        yield slice(start, start + _BLOCK_STATES), arcs, sources, is_loop


def _require_fitting_labels(fst: Fst, units: Units) -> None:
    """Refuse a graph that was built for another model.

    Under the wrong model, its labels read as HMMs that change their phone halfway.
    """
    width = units.width
    phone_states = units.input_labels["phone_state"].astype(np.int32)
    phones = base_of(phone_states // width)
    continues = phone_states % width > 0
    for _, arcs, sources, is_loop in _in_blocks(fst):
        inputs = arcs["input"].clip(0, len(phone_states) - 1)
        phone_of_state = np.full(_BLOCK_STATES, -1)
        phone_of_state[sources[is_loop]] = phones[inputs[is_loop]]
        before = phone_of_state[sources]
        strays = continues[inputs] & (before >= 0) & (before != phones[inputs])
        fits = units.input_labels["is_loop"][inputs[is_loop]].all() and not strays.any()
        require(fits, _OTHER_MODEL.format("its labels do not follow this model's HMMs"))


def _flattened(fst: Fst, units: Units) -> FlatFst:
    """Convert an HCLG to our arrays, with its output labels as the labels."""
    pdfs = units.input_labels["pdf"]
    phone_states = units.input_labels["phone_state"]
    inputs = fst.arcs["input"]
    require(
        inputs.min(initial=0) >= 0 and inputs.max(initial=0) < len(phone_states),
        _OTHER_MODEL.format(
            f"its input labels go up to {inputs.max(initial=0):,} and this model's to "
            f"{len(phone_states) - 1:,}"
        ),
    )
    states = loopless_states(len(fst.final))
    ordered = np.zeros(len(inputs) + 1, ARC)
    used = 0
    for block, arcs, sources, is_loop in _in_blocks(fst):
        loops = np.flatnonzero(is_loop & (arcs["output"] == 0))
        loops = loops[changes(sources[loops])]  # a state's record has room for one
        states["loop_pdf"][block][sources[loops]] = pdfs[arcs["input"][loops]]
        states["loop_cost"][block][sources[loops]] = arcs["cost"][loops]
        is_kept = arcs["cost"] < np.inf
        is_kept[loops] = False
        kept = arcs.compress(is_kept)
        ours = records(ARC, len(kept), next=kept["next"], cost=kept["cost"], label=kept["output"])
        ours["pdf"] = pdfs[kept["input"]]
        ours["phone_state"] = phone_states[kept["input"]]
        arrange_arcs(sources[is_kept], ours, states[block], ordered[used : used + len(ours)])
        states["first"][block] += used
        used += len(ours)
    return minimize(FlatFst.with_finals(states, ordered[: used + 1], fst.start, fst.final))[0]


def hclg_to_fst(hclg: FlatFst, units: Units, labels: Labels) -> Fst:
    """Convert an HCLG to a transducer from the units' input labels to words."""
    outputs = labels.word_of_label
    words = labels.words
    arcs = hclg.arcs[:-1]
    states = hclg.states
    emits = arcs["phone_state"] > 0
    plain = fst_arcs(len(arcs), output=outputs[arcs["label"]], cost=arcs["cost"], next=arcs["next"])
    plain["input"][emits] = units.labels_for(arcs["phone_state"][emits], arcs["pdf"][emits], False)
    phone_states = np.zeros(len(states), np.uint16)
    phone_states[arcs["next"][emits]] = arcs["phone_state"][emits]
    looping = np.flatnonzero(states["loop_cost"] < np.inf)
    loops = fst_arcs(len(looping), cost=states["loop_cost"][looping], next=looping)
    loops["input"] = units.labels_for(phone_states[looping], states["loop_pdf"][looping], True)
    sources = np.append(hclg.sources, looping.astype(np.int32))
    return Fst.from_arcs(hclg.start, sources, np.append(plain, loops), hclg.final, None, words)


@dataclass(frozen=True, eq=False)
class Imported:
    """A graph from OpenFst in our form, as the cache keeps it."""

    labels: Labels
    hclg: StaticHclg


def imported(fst: Fst, units: Units) -> Imported:
    """Convert an HCLG that has its words as output symbols."""
    words = fst.output_symbols
    outputs = fst.arcs["output"]
    if words is None:
        raise InputError("the FST has no output symbols; attach its table of words")
    named = np.array([True, *map(bool, words[1:]), False])
    fits = outputs.min(initial=0) >= 0 and named[np.minimum(outputs, len(named) - 1)].all()
    require(fits, "it has words that its table of words lacks; use the table it was built with")
    labels = Labels(words, np.arange(len(words), dtype=np.int32))
    return Imported(labels, StaticHclg(_flattened(fst, units)))


def read_hclg(path: Path, units: Units) -> Imported:
    """Convert an OpenFst file, with any words.txt beside it, or take it from the cache."""

    def convert() -> Imported:
        fst = read_fst(path)
        words = path.with_name("words.txt")
        if fst.output_symbols is None:
            require(words.exists(), f"{path}: there is no words.txt beside it; copy it there")
            fst = dataclasses.replace(fst, output_symbols=read_symbols(words))
        try:
            _require_fitting_labels(fst, units)
            return imported(fst, units)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    return cache.cached("hclg", path.resolve().parent, Imported, convert, path, units.input_labels)


def kaldi_defaults(model: AcousticModel) -> AcousticModel:
    """Give a model the options that search a Kaldi graph as Kaldi does, for the same results."""
    plain = SearchOptions()
    options = model.defaults.changed(max_active=plain.max_active, look_ahead=plain.look_ahead)
    return dataclasses.replace(model, defaults=options)
