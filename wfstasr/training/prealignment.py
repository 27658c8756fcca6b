"""Aligning a corpus once with a model that exists already, to adapt it or to teach a network."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.parallel import all_cores, map_in_order
from wfstasr._core.progress import progress_bar
from wfstasr.acoustic.frames import utterances_of
from wfstasr.acoustic.gmm import gaussians_of
from wfstasr.acoustic.hearing import speaker_map
from wfstasr.acoustic.load import ModelSource
from wfstasr.acoustic.recording import Recording
from wfstasr.decoding.forcing import Sentence, Vocabulary, forced_pass
from wfstasr.formats.files import FilePath, each_path, read_text
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Inputs
from wfstasr.graph.build import Builder
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.training.aligning import YARDSTICK_PDFS, align, misfits
from wfstasr.training.alignments import frame_pdfs, state_runs
from wfstasr.training.corpus import Corpus
from wfstasr.training.job import Data, Texts, report_unaligned, workspace
from wfstasr.training.noise import Mixing

_NO_NOISE = Mixing()


@dataclass(frozen=True)
class Aligned:
    corpus: Corpus
    runs: list[Array]  # by original item; empty for one that does not fit
    unaligned: list[str]


def lexicon_file(builder: Builder, is_given: bool) -> bytes:
    """Return the text of the new model's lexicon: the user's if given, else the old model's."""
    path = None if is_given else builder.model.lexicon_path
    text = read_text(Path(path)) if path else "".join(f"{n}\n" for n in builder.lexicon.lines())
    return text.encode()


def _align(corpus: Corpus, builder: Builder, jobs: int) -> Aligned:
    model = builder.model
    plain, window = gaussians_of(model)
    vocabulary = Vocabulary(builder, (item.words for item in corpus.items))
    missing = set(vocabulary.graph.missing_words)
    corpus.respell({word: word for word in corpus.word_counts if word not in missing})

    def sentence(number: int) -> Sentence:
        return vocabulary.sentence(corpus.items[number].words, YARDSTICK_PDFS)

    def of_item(number: int, map: Array | None) -> tuple[Array, float]:
        own = sentence(number)
        frames = corpus.features([number], window)
        scorer = model.scorer
        if model.adaptation and map is not None:
            frames = model.adaptation.apply(frames, map)
            scorer = model.adaptation.scorer
        path, deficit = align(model, own, scorer or plain, frames)
        return state_runs(path, own.pdfs), deficit

    def of_speaker(numbers: list[int]) -> Array | None:
        if not model.adaptation:
            return None
        heard = (
            (
                Recording([corpus.features([n], window)], plain),
                partial(forced_pass, model, sentence(n)),
            )
            for n in numbers
        )
        return speaker_map(model.adaptation, heard)

    speakers = list(corpus.by_speaker())
    maps = map_in_order(of_speaker, speakers, jobs)
    tasks = ((n, map) for numbers, map in zip(speakers, maps) for n in numbers)
    runs, deficits = [], []
    with progress_bar("aligning", " utterances", len(corpus.items)) as bar:
        for found, deficit in map_in_order(lambda task: of_item(*task), tasks, jobs):
            runs.append(found)
            deficits.append(deficit)
            bar.update()
    is_misfit = misfits(
        np.array(deficits), model.units.alignment.most_deficit * model.defaults.lm_weight
    ).tolist()
    unaligned = [item.id for item, is_bad in zip(corpus.items, is_misfit) if is_bad]
    report_unaligned(unaligned)
    return Aligned(
        corpus, [r[:0] if is_bad else r for r, is_bad in zip(runs, is_misfit)], unaligned
    )


@contextmanager
def aligned(
    data: Data,
    texts: Texts,
    builder: Builder,
    output: FilePath,
    jobs: int,
    allow_commands: bool,
    own_means: bool,
    mixing: Mixing = _NO_NOISE,
    copies: int = 1,
) -> Iterator[Aligned]:
    """Read and align a corpus, whose features can be read until the context ends.

    If `mixing` has noise, the corpus also gets `copies` of each utterance with that mixed in.
    """
    sources = list(each_path(data))
    model = builder.model
    gaussians_of(model)  # This refuses a model without Gaussians before any audio is read.
    assert model.features
    with workspace(output) as (features, _):
        corpus = Corpus(features, model.features)
        noises = mixing.noises(model.features.frontend, allow_commands)
        if noises:  # a data folder may have features too, which would be preferred
            utterances = Inputs(allow_commands).utterances(sources)
        else:
            utterances = utterances_of(sources, model, allow_commands)
        corpus.read(utterances, Transcripts(sources, texts), jobs, own_means)
        if noises:
            corpus.require_audio()
        speech = _align(corpus, builder, jobs)
        if noises:
            corpus.add_noisy_copies(noises, copies, jobs)
        yield speech


class AlignedFrames(NamedTuple):
    """One utterance, as `aligned_frames` gives it.

    Attributes:
        id: The utterance's id, which its noisy copy has too.
        words: What was said.
        features: The model's normalised base features, as [frame, value].
        pdfs: The pdf of each frame.
    """

    id: str
    words: list[str]
    features: Array
    pdfs: Array


def aligned_frames(
    data: Data,
    model: ModelSource,
    *,
    lexicon: LexiconSource = None,
    texts: Texts = None,
    g2p: G2pSource = None,
    mix_noise: Data | bool = False,
    snr: tuple[float, float] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> list[AlignedFrames]:
    """Align transcribed speech with a GMM, to train a scorer of your own for its pdfs.

    The features are those that `hybrid_model(model, ..., features="base")` gives its network.
    An utterance that cannot be read or aligned is logged and left out.

    Args:
        data, model, lexicon: As for `train_tdnn`.
        texts, g2p, snr, seed, jobs, allow_commands: As for `train`.
        mix_noise: As for `train`. The noisy copies follow all the originals, and have their pdfs.

    Raises:
        InputError: If an option or a file is bad, the model has no Gaussians, or no utterance can
            be read.
    """
    mixing = Mixing(mix_noise, snr, seed)
    builder = Builder(model, lexicon, g2p=g2p, missing="try")
    jobs = all_cores() if jobs is None else jobs
    with (
        tempfile.TemporaryDirectory() as scratch,
        aligned(
            data, texts, builder, Path(scratch, "frames"), jobs, allow_commands, True, mixing
        ) as speech,
    ):
        corpus = speech.corpus
        return [
            AlignedFrames(item.id, item.words, corpus.base(number), frame_pdfs(runs, item.length))
            for number, (item, runs) in enumerate(zip(corpus.items, cycle(speech.runs)))
            if len(runs)
        ]
