"""What a model's graph gives in place of a tree and a lexicon. It is read once, into the cache."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic.hmm import Contexts
from wfstasr.acoustic.nnet3.layout import HCL, G, Layout
from wfstasr.acoustic.nnet3.phones import phone_files, phone_names, suffix_of
from wfstasr.acoustic.nnet3.recovered_contexts import recover_contexts
from wfstasr.acoustic.nnet3.recovered_lexicon import Pronunciations, recover_lexicon
from wfstasr.acoustic.nnet3.transitions import Steps, steps_of
from wfstasr.acoustic.phones import SUFFIXES, Place
from wfstasr.errors import InputError, about_file
from wfstasr.formats import cache
from wfstasr.formats.files import read_lines
from wfstasr.formats.kaldi_model import KaldiModel, read_model
from wfstasr.formats.openfst import Fst, read_fst, read_with_words

_VERSION = 1  # raise this when the same files give something else
_LEXICON, _CONTEXTS, _FACTS = "lexicon.txt", "contexts.npz", "facts.json"
_LEAST_SHARED_WORDS = 0.9


@dataclass(frozen=True)
class Recovered:
    """The folder in the cache with what was recovered."""

    folder: Path

    @property
    def lexicon(self) -> Path | None:
        path = self.folder / _LEXICON
        return path if path.exists() else None

    def facts(self) -> dict[str, Any]:
        """Any of "loop_scale", "silence" and "pause_probability"."""
        with about_file(self.folder, "run: wfstasr cache clear"):
            return dict(json.loads((self.folder / _FACTS).read_bytes()))

    def contexts(self) -> Contexts:
        with np.load(self.folder / _CONTEXTS) as arrays:
            return Contexts(arrays["states"], list(arrays["tables"]))


def _words(path: Path, hcl: Fst) -> list[str]:
    """The word of each of an HCL's labels, which G has on its input side, or else ""."""
    g = read_with_words(path)
    symbols = np.array(g.output_symbols, object)
    inputs, outputs = g.arcs["input"], g.arcs["output"]
    labels = hcl.arcs["output"]
    other_model = f"{path}: its words are not those of {HCL}; use the files of one model"
    require(0 <= labels.min() <= labels.max() <= 2 * len(symbols), other_model)
    is_used = np.zeros(labels.max(initial=0) + 2, bool)
    is_used[labels] = True
    known = np.unique(inputs[outputs > 0]).clip(0, len(is_used) - 1)
    is_acceptor = bool((inputs == outputs)[outputs > 0].all())
    fits = len(known) and is_used[known].mean() >= _LEAST_SHARED_WORDS
    require(fits and (not is_acceptor or len(is_used) <= len(symbols) + 1), other_model)
    words = np.full(len(is_used), "", object)
    if is_acceptor:  # its table has been renumbered, and so names the words that G lacks too
        words[:-1] = symbols[: len(words) - 1]
    else:
        words[inputs.clip(0, len(words) - 1)] = symbols[outputs]
    words[0] = ""
    return ["" if word[:1] == "#" and word[1:].isdecimal() else word for word in words.tolist()]


def _lexicon_text(found: Pronunciations, words: list[str], bases: list[str]) -> str:
    phones = np.array(bases, object)[found.phones].tolist()
    first = found.first.tolist()
    rows = zip(found.labels.tolist(), np.maximum(found.probabilities, 1e-6), first, first[1:])
    return "".join(
        f"{words[label]}\t{chance:.6f}\t{' '.join(phones[start:end])}\n"
        for label, chance, start, end in rows
    )


def _without_places(path: Path) -> str:
    """A lexicon from Kaldi's align_lexicon.txt, which has each word twice before its phones."""
    rows = (line.split() for _, line in read_lines(path, comments=False))
    return "".join(
        f"{row[0]}\t{' '.join(name.removesuffix(suffix_of(name)) for name in row[2:])}\n"
        for row in rows
        if row[0] != "<eps>"
    )


def _silence(steps: Steps, places: Array) -> int:
    """The phone that the graph has most often between words, or 0 if it has none."""
    counts = np.bincount(steps.transitions["phone"][steps.begins_phone], minlength=len(places))
    return int(np.argmax(counts * (places == Place.PAUSE)))


def _recover(layout: Layout, path: Path, model: KaldiModel, folder: Path) -> dict[str, Any]:
    names = phone_names(layout, model)[: max(model.topology) + 1]
    bases = [name.removesuffix(suffix_of(name)) for name in names]
    places = np.array([SUFFIXES.index(suffix_of(name)) for name in names])
    has_places = (places != Place.PAUSE).any()
    log.info(f"reading the lexicon and the phones' contexts from {path}; this is done only once")
    with progress_bar("converting", " steps", 4) as bar:
        fst = read_fst(path)
        with about_file(path):
            steps = steps_of(fst, model)
            bar.update()
            if not layout.tree:
                found = recover_contexts(
                    fst, steps, model, np.unique(bases, return_inverse=True)[1]
                )
                tables = np.array(found.tables, np.int32)
                np.savez_compressed(folder / _CONTEXTS, states=found.states, tables=tables)
        bar.update()
        facts: dict[str, Any] = {"loop_scale": steps.loop_scale}
        if has_places and (silence := _silence(steps, places)):
            facts["silence"] = names[silence]
        if path.name == HCL:
            require(has_places, f"{path}: its phones have no places in words; give an HCLG.fst")
            words = _words(path.with_name(G), fst)
            bar.update()
            with about_file(path):
                lexicon = recover_lexicon(fst, steps, places, np.array(list(map(bool, words))))
            (folder / _LEXICON).write_text(_lexicon_text(lexicon, words, bases), "utf-8")
            facts["pause_probability"] = lexicon.pause_probability
    return facts


def recovered(layout: Layout) -> Recovered | None:
    """Recover what the folder lacks, or return None if it has no graph to take that from."""
    graph = layout.graph
    if not graph:
        return None
    is_needed = graph.name == HCL or not layout.tree
    aligning = None if graph.name == HCL else layout.beside_graph("phones/align_lexicon.txt")
    files = [aligning]
    if graph.name == HCL:
        if not graph.with_name(G).exists():
            raise InputError(f"{graph.with_name(G)}: there is no such file; copy the model again")
        files += [graph.with_name(G), layout.beside_graph("words.txt")]
    if is_needed:
        files += [layout.model, graph, layout.tree, *phone_files(layout)]

    def fill(folder: Path) -> None:
        facts = _recover(layout, graph, read_model(layout.model), folder) if is_needed else {}
        (folder / _FACTS).write_text(json.dumps(facts), "utf-8")
        if aligning:
            (folder / _LEXICON).write_text(_without_places(aligning), "utf-8")

    hashes = [cache.content_hash(path) if path else "" for path in files]
    return Recovered(cache.cached_folder(layout.folder.resolve().name, fill, _VERSION, *hashes))
