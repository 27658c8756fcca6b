"""Fitting an existing GMM to one speaker or microphone: a warp, fMLLR, and MAP for the means."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array
from wfstasr._core.parallel import all_cores
from wfstasr._core.progress import log
from wfstasr.acoustic import folders
from wfstasr.acoustic.adaptation import MOST_FRAMES
from wfstasr.acoustic.gmm import (
    DiagonalGmms,
    Fmllr,
    Occupied,
    TiedMixtures,
    gaussian_sums,
    gaussians_of,
    mapped,
    means_and_precisions,
    streams_of,
)
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.features.warping import final_warps
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import recording
from wfstasr.graph.build import Builder
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.training.alignments import frame_pdfs
from wfstasr.training.job import Data, Texts, Training
from wfstasr.training.prealignment import Aligned, aligned, lexicon_file

_FEWEST_SECONDS = 5.0  # of speech, without its pauses
_PRIOR_FRAMES = 10.0  # what a Gaussian's old mean counts for
_ROUNDS = 4


def _with_new_means(
    scorer: DiagonalGmms | TiedMixtures, all_sums: list[Array]
) -> DiagonalGmms | TiedMixtures:
    """Move each mean towards its frames' mean, by more the more frames it has (MAP)."""
    forms = []
    for stream, sums in zip(streams_of(scorer), all_sums):
        means, precisions = means_and_precisions(stream.gaussians)
        size = means.shape[1]
        form = stream.gaussians.copy()
        moved = (sums[:, :size] + _PRIOR_FRAMES * means) / (sums[:, -1:] + _PRIOR_FRAMES)
        form[:, :size] = moved * precisions
        form[:, -1] += ((means**2 - moved**2) * precisions).sum(axis=1) / 2
        forms.append(form)
    return dataclasses.replace(scorer, gaussians=np.hstack(forms).reshape(scorer.gaussians.shape))


def _adapted(model: AcousticModel, speech: Aligned) -> AcousticModel:
    """Fold the speaker's transform into the model's features, and then adapt its means."""
    corpus = speech.corpus
    scorer, window = gaussians_of(model)
    if isinstance(model.adaptation, Fmllr):
        scorer = model.adaptation.scorer

    def pdfs(numbers: list[int], with_pauses: bool) -> Array:
        is_pause = None if with_pauses else model.units.is_pause
        return np.concatenate(
            [frame_pdfs(speech.runs[n], corpus.items[n].length, is_pause) for n in numbers]
        )

    sample = corpus.sample(2 * MOST_FRAMES)
    frontend = corpus.pipeline.frontend
    base = np.concatenate(list(map(corpus.base, sample)))
    adaptation = Fmllr(scorer, True, final_warps(corpus.pipeline, base) if frontend else None)
    found = adaptation.estimate(
        corpus.features(sample, window), pdfs(sample, False), rounds=_ROUNDS
    )
    streams = streams_of(scorer)
    sums = [np.zeros(stream.gaussians.shape) for stream in streams]
    for shard in corpus.shards():
        frames = mapped(corpus.features(shard, window), found)
        occupied = Occupied.aligned(pdfs(shard, True))
        for stream, total in zip(streams, sums):
            total += gaussian_sums(stream, frames, occupied)[0]
    return dataclasses.replace(
        model,
        features=dataclasses.replace(corpus.pipeline, window=window.then(found)),
        scorer=_with_new_means(scorer, sums),
        adaptation=None,
    )


@recording()
def enrol(
    data: Data,
    output: FilePath,
    *,
    model: ModelSource = None,
    lexicon: LexiconSource = None,
    texts: Texts = None,
    g2p: G2pSource = None,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Adapt a model to transcribed speech of one speaker or microphone, and write it to a folder.

    With under five seconds of speech, the model is written as it was, with a warning.

    Args:
        data: Recordings or features, given as for `Aligner.align_all`.
        output: The folder to write.
        model: The GMM to adapt, by default the English one.
        lexicon: The pronunciations, by default the model's.
        texts, g2p, jobs, allow_commands: As for `train`.

    Returns:
        The adapted model, and the utterances that were left out.

    Raises:
        InputError: If a file is bad, the model has no Gaussians, or no utterance can be read.
    """
    builder = Builder(model, lexicon, g2p=g2p, missing="try")
    jobs = all_cores() if jobs is None else jobs
    fitted = builder.model
    with aligned(data, texts, builder, output, jobs, allow_commands, own_means=False) as speech:
        frames = sum(
            int(runs["frames"][~fitted.units.is_pause[runs["phone_state"]]].sum())
            for runs in speech.runs
        )
        if (seconds := frames * fitted.frame_seconds) < _FEWEST_SECONDS:
            log.warning(
                f"{seconds:.1f} s of speech is too little, so the model is kept unadapted; give at "
                f"least {_FEWEST_SECONDS:g} s, and better a few minutes"
            )
        else:
            fitted = _adapted(fitted, speech)
            log.info(f"adapted to {seconds:.0f} s of speech")
    folders.write_stored(output, fitted, lexicon_file(builder, lexicon is not None))
    return Training(load_model(output), speech.corpus.errors, speech.unaligned, [])
