"""Writing a trained network and its graph as a folder that Vosk loads."""

import dataclasses
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from wfstasr._core.arrays import Array, distinct, offsets, require
from wfstasr._core.progress import log
from wfstasr.acoustic import folders
from wfstasr.acoustic.frames import FrameReader, utterances_of
from wfstasr.acoustic.hmm import NO_HMM, ChainUnits, HmmUnits, hmm_units
from wfstasr.acoustic.hybrid import Hybrid
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import OnnxNetwork
from wfstasr.acoustic.phones import Place, base_of, place_of, placed_names
from wfstasr.acoustic.units import INPUT_LABEL
from wfstasr.errors import InputError, option
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.formats.files import FilePath
from wfstasr.formats.kaldi_model import KaldiModel, TopologyState
from wfstasr.formats.kaldi_writer import NetworkWriter, encode_statistics
from wfstasr.formats.openfst import encode_fst
from wfstasr.formats.outputs import word_table_text
from wfstasr.formats.record import recording
from wfstasr.graph.graph import Graph
from wfstasr.graph.openfst import hclg_to_fst
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.training.tdnn_layers import NOT_OURS, TdnnWeights, add_tdnn

_KINDS = ("begin", "internal", "end", "singleton", "nonword")  # in the order of `Place`
_VOSK_FRAME_SECONDS = 0.03
_MARK = "for_vosk"


def _states_by_phone(units: HmmUnits) -> dict[int, Array]:
    """The HMMs of each placed phone that a graph can have, as [HMM, position]."""
    tying = units.tying
    sizes = (tying.left_class.max(axis=1) + 1) * (tying.right_class.max(axis=1) + np.int64(1))
    found = {}
    for phone, hmms in enumerate(np.split(tying.hmm, offsets(sizes)[1:-1])):
        hmms = distinct(hmms[hmms != NO_HMM])
        is_used = place_of(phone) != Place.PAUSE or base_of(phone) in units.pauses.phones
        if phone and len(hmms) and is_used:
            states = units.hmms.states[hmms]
            found[phone] = states[:, states[0] >= 0]
    return found


def _transition_model(units: HmmUnits) -> tuple[KaldiModel, HmmUnits, list[int]]:
    """Kaldi's model, the units with its transition ids as labels, and our phone for each of its.

    Each state has a loop and one way on. The graph's costs stand for any other ways.
    """
    hmms = units.hmms
    has_loop_pdfs = bool((hmms.pdf != hmms.loop_pdf).any())
    loop_scale = 1.0 if isinstance(units, ChainUnits) else 0.1
    topology, tuples, chances, labels = {}, [], [1.0], [(0, 0, False)]
    by_phone = _states_by_phone(units)
    for number, (phone, states) in enumerate(by_phone.items(), 1):
        entry = []
        for position, column in enumerate(states.T):
            classes = (2 * position, 2 * position + 1) if has_loop_pdfs else (position, position)
            entry.append(TopologyState(*classes, [position, position + 1]))
            by_pdfs = {(int(hmms.pdf[n]), int(hmms.loop_pdf[n])): n for n in column}
            for (pdf, loop_pdf), state in sorted(by_pdfs.items()):
                loop = np.exp(-hmms.costs[state, position] / loop_scale).clip(0.01, 0.99)
                phone_state = phone * units.width + position
                tuples.append((number, position, pdf, loop_pdf))
                chances += [loop, 1 - loop]
                labels += [(loop_pdf, phone_state, True), (pdf, phone_state, False)]
        topology[number] = [*entry, TopologyState(-1, -1, [])]
    relabelled = dataclasses.replace(units, input_labels=np.array(labels, INPUT_LABEL))
    return KaldiModel(topology, tuples, np.log(chances), None), relabelled, list(by_phone)


def _final_mdl(scorer: Hybrid, transitions: KaldiModel) -> bytes:
    assert isinstance(scorer.network, OnnxNetwork)
    net = NetworkWriter(scorer.dimension)
    output = add_tdnn(net, TdnnWeights(scorer.network))
    if scorer.output != "logits":
        return net.encode(transitions, output, scorer.left, np.zeros(0))
    output = net.function("LogSoftmax", output, scorer.pdf_count)
    return net.encode(transitions, output, scorer.left, np.exp(scorer.log_priors))


def _usual_mean(model: AcousticModel, data: FilePath | Iterable[FilePath] | None) -> Array:
    assert model.features
    if data is None:
        if model.features.usual_mean is None:
            raise InputError(
                "Vosk needs the mean of the features, which this model did not keep; give some "
                f"recordings to take it from with {option('data', ...)}"
            )
        return model.features.usual_mean
    reader = FrameReader(model, scores=False)
    total = np.zeros((3, model.features.base_dimension))
    for utterance in utterances_of(data, model):
        total += model.features.moments(reader.checked(utterance.load()))
    require(total[0, 0], "there is no speech to take the mean from")
    return np.asarray(total[1] / total[0])


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _aligning_lexicon(lexicon: Lexicon) -> bytes:
    names = np.array(placed_names(lexicon.phone_names), object)[lexicon.placed_phones()].tolist()
    rows = zip(lexicon.word.tolist(), lexicon.first.tolist(), lexicon.first[1:].tolist())
    return _lines(" ".join([lexicon.words[w]] * 2 + names[start:end]) for w, start, end in rows)


def _settings(model: AcousticModel, stride: int, phones: list[int]) -> bytes:
    search = model.defaults
    silences = [n for n, phone in enumerate(phones, 1) if place_of(phone) == Place.PAUSE]
    options = {
        "min-active": search.min_active,
        # Kaldi does not look ahead when it prunes, and so needs more paths for the same accuracy.
        "max-active": round(search.max_active * (2 if search.look_ahead else 1)),
        "beam": search.beam,
        "lattice-beam": 2.0,
        "acoustic-scale": round(1 / search.lm_weight, 6),
        "frame-subsampling-factor": stride,
        "endpoint.silence-phones": ":".join(map(str, silences)),
    }
    return _lines(f"--{name}={value}" for name, value in options.items())


def _require_replaceable(output: FilePath) -> None:
    """An earlier export may be replaced, but not the model that it was made from."""
    folders.require_writable(output)
    with recording(apart=True), suppress(FileNotFoundError):
        is_export = folders.read_settings(Path(output)).get(_MARK)
        require(is_export, f"{output}: it holds a trained model; give a new folder")


@recording()
def export_vosk(
    graph: Graph | FilePath, output: FilePath, *, data: FilePath | Iterable[FilePath] | None = None
) -> None:
    """Write a graph whose network `train_tdnn` made as a folder that Vosk and Kaldi load.

    Args:
        graph: The graph, or its file. It is composed in full, since Vosk gets it as HCLG.fst.
        output: The folder to write.
        data: Recordings like those that it will hear. Vosk's running mean starts from theirs. The
            default is the mean of the training data.

    Raises:
        InputError: If the model is not such a network on Kaldi's MFCC or filterbanks, or the folder
            holds something else.
    """
    _require_replaceable(output)
    loaded = graph if isinstance(graph, Graph) else Graph.load(graph)
    model = loaded.model
    scorer, features = model.scorer, model.features
    if (
        not features
        or not isinstance(scorer, Hybrid)
        or not isinstance(scorer.network, OnnxNetwork)
    ):
        raise InputError(NOT_OURS)
    frontend = features.frontend
    if not isinstance(frontend, KaldiFrontend) or frontend.plp or frontend.pitch:
        raise InputError(
            "Vosk cannot make this model's features; train on a GMM of `wfstasr train`"
        )
    require(not features.divide_by_deviation, "Vosk cannot normalise the features' variance")
    transitions, units, phones = _transition_model(hmm_units(model.units, model.name))
    names = placed_names(units.phones)
    resampling = "--allow-downsample=true", "--allow-upsample=true"
    files = {
        "am/final.mdl": _final_mdl(scorer, transitions),
        f"conf/{frontend.kind}.conf": _lines([*frontend.options(), *resampling]),
        "conf/model.conf": _settings(model, scorer.reach.stride, phones),
        "graph/words.txt": word_table_text(enumerate(loaded.labels.words)),
        "graph/phones.txt": word_table_text(enumerate(names[phone] for phone in [0, *phones])),
        "graph/phones/word_boundary.int": _lines(
            f"{n} {_KINDS[place_of(phone)]}" for n, phone in enumerate(phones, 1)
        ),
    }
    if features.subtract_mean:
        files["am/global_cmvn.stats"] = encode_statistics(_usual_mean(model, data))
    if loaded.lexicon:
        files["graph/phones/align_lexicon.txt"] = _aligning_lexicon(loaded.lexicon)
    hclg = hclg_to_fst(loaded.hclg.whole(), units, loaded.labels)
    files["graph/HCLG.fst"] = b"".join(encode_fst(dataclasses.replace(hclg, output_symbols=None)))
    folders.write_folder(output, files, {_MARK: True})
    if (factor := round(_VOSK_FRAME_SECONDS / model.frame_seconds, 2)) != 1:
        log.warning(f"Vosk takes every frame for 30 ms, so divide its words' times by {factor:g}")
