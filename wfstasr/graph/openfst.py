"""HCLG between our array form and an OpenFst transducer over a model's input labels."""

import numpy as np

from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import PLACES, Place, place_of
from wfstasr.arrays import Array, changes, find, records, require, require_below
from wfstasr.formats.openfst import Fst, fst_arcs
from wfstasr.graph.minimize import minimize
from wfstasr.graph.network import ARC, Network, loopless_states


def network_from_fst(fst: Fst, model: AcousticModel) -> Network:
    """Labels stay the FST's output labels."""
    meanings, sources, inputs = model.input_labels, fst.sources, fst.arcs["input"]
    require(
        not inputs.size or (inputs.min() >= 0 and inputs.max() < len(meanings)),
        f"it was built for another model: its input labels go up to {inputs.max(initial=0):,} "
        f"and this model's to {len(meanings) - 1:,}; give the model that it was built for",
    )
    require_below(fst.arcs["output"], 2**31, "output labels")
    is_self_loop = (fst.arcs["next"] == sources) & (inputs > 0)
    loops = np.flatnonzero(meanings["is_loop"][inputs])
    require(
        is_self_loop[loops].all(),
        "it was built for another model: its self-loops are not this model's; give the model "
        "that it was built for",
    )
    loops = loops[fst.arcs["output"][loops] == 0]
    loops = loops[changes(sources[loops])]  # a state's record has room for one
    states = loopless_states(len(fst.final))
    states["loop_pdf"][sources[loops]] = meanings["pdf"][inputs[loops]]
    states["loop_cost"][sources[loops]] = fst.arcs["cost"][loops]
    is_arc = fst.arcs["cost"] < np.inf
    is_arc[loops] = False
    kept = fst.arcs.compress(is_arc)
    arcs = records(ARC, len(kept), next=kept["next"], cost=kept["cost"], label=kept["output"])
    arcs["pdf"], arcs["tag"] = meanings["pdf"][kept["input"]], meanings["tag"][kept["input"]]
    return minimize(Network.from_arcs(sources[is_arc], arcs, states, fst.start, fst.final))


def input_labels(model: AcousticModel, tags: Array, pdfs: Array, is_loop: bool) -> Array:
    """The model's label for emitting each pdf from the HMM state with each tag."""
    meanings, width = model.input_labels, model.hmms.width
    usable = np.flatnonzero((meanings["is_loop"] == is_loop) & (meanings["tag"] > 0))
    keys = meanings["tag"][usable].astype(np.int64) << 16 | meanings["pdf"][usable]
    order = np.argsort(keys, kind="stable")
    keys, usable = keys[order], usable[order]
    tags = tags.astype(np.int64)
    found = find(keys, tags << 16 | pdfs)
    for place in range(PLACES):  # a Kaldi phone may serve several places
        lost = np.flatnonzero(found < 0)
        moved = tags[lost] + (Place(place) - place_of(tags[lost] // width)) * width
        found[lost] = find(keys, moved << 16 | pdfs[lost])
    require((found >= 0).all(), "the graph has HMM states that its model lacks")
    return usable[found]


def network_to_fst(network: Network, model: AcousticModel, outputs: Array, words: list[str]) -> Fst:
    """`outputs` has the index in `words` for each of the network's labels."""
    arcs, states = network.arcs[:-1], network.states
    emits = arcs["tag"] > 0
    plain = fst_arcs(len(arcs), output=outputs[arcs["label"]], cost=arcs["cost"], next=arcs["next"])
    plain["input"][emits] = input_labels(model, arcs["tag"][emits], arcs["pdf"][emits], False)
    tags = np.zeros(len(states), np.uint16)
    tags[arcs["next"][emits]] = arcs["tag"][emits]
    looping = np.flatnonzero(states["loop_cost"] < np.inf)
    loops = fst_arcs(len(looping), cost=states["loop_cost"][looping], next=looping)
    loops["input"] = input_labels(model, tags[looping], states["loop_pdf"][looping], True)
    sources = np.append(network.sources, looping.astype(np.int32))
    return Fst.from_arcs(
        network.start, sources, np.append(plain, loops), network.final, None, words
    )
