"""Training a GMM-HMM from start to end: reading, the steps with checkpoints, and writing."""

import dataclasses
import time
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr._core.arrays import join_records
from wfstasr._core.parallel import all_cores
from wfstasr._core.progress import log
from wfstasr.acoustic import folders
from wfstasr.acoustic.gmm import WARPS
from wfstasr.acoustic.load import load_model
from wfstasr.acoustic.phones import base_of
from wfstasr.errors import InputError, some_of
from wfstasr.features.kaldi import KaldiFrontend
from wfstasr.formats import kaldi_writer
from wfstasr.formats.files import FilePath, each_path
from wfstasr.formats.record import recording
from wfstasr.formats.transcript_finder import Transcripts
from wfstasr.formats.utterances import Inputs
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.training.checkpoints import Checkpoint
from wfstasr.training.corpus import Corpus
from wfstasr.training.inventory import WIDTH
from wfstasr.training.job import Data, Texts, Training, report_unaligned, workspace
from wfstasr.training.recipe import Recipe, steps
from wfstasr.training.sources import base_pipeline
from wfstasr.training.trainer import SPLICED, Progress, Trainer
from wfstasr.training.vocabulary import complete, with_probabilities

_CHECKPOINT_SECONDS = 2.0
_SEARCH = {"lm_weight": 13.0, "word_penalty": 1.0}


def _run(
    trainer: Trainer, recipe: Recipe, checkpoint: Checkpoint[Progress]
) -> list[tuple[str, float]]:
    trainer.progress = checkpoint.load() or trainer.progress
    state, saved_at, likelihoods = trainer.progress, time.monotonic(), []
    for step in list(steps(trainer, recipe))[state.steps :]:
        if (likelihood := step.run()) is not None:
            likelihoods.append((step.name, likelihood))
            log.info(
                f"{step.name}: log-likelihood {likelihood:.3f} a frame, "
                f"{state.tree.pdf_count:,} pdfs, {len(trainer.mixtures.weights):,} Gaussians"
            )
        state.steps += 1
        if (now := time.monotonic()) > saved_at + _CHECKPOINT_SECONDS:
            checkpoint.save(state)
            saved_at = now + 30 * (
                time.monotonic() - now
            )  # so that saving takes little of the time
    return likelihoods


def _report_unheard_phones(trainer: Trainer) -> None:
    runs, phones = join_records(list(trainer.progress.alignments)), trainer.inventory.phones
    frames = np.bincount(base_of(runs["phone_state"] // WIDTH), runs["frames"], len(phones))
    if unheard := [phones[n] for n in np.flatnonzero(frames == 0)]:
        log.warning(
            f"no recording has the phones {some_of(unheard, 40)}, so words with them will hardly "
            "be recognised; add recordings, or write those words with other phones"
        )


def _files(trainer: Trainer, recipe: Recipe, lexicon: Lexicon) -> dict[str, bytes]:
    """As Kaldi's recipes leave them."""
    state, inventory, frontend = (
        trainer.progress,
        trainer.inventory,
        trainer.corpus.pipeline.frontend,
    )
    tree = inventory.kaldi_tree(state.tree)
    hmms, mixtures = inventory.kaldi_model(tree, state.transitions), {"final.mdl": trainer.mixtures}
    if state.maps is not None:
        mixtures["final.alimdl"] = trainer.unadapted()
    files = {
        name: kaldi_writer.encode_model(dataclasses.replace(hmms, mixtures=each.for_kaldi()))
        for name, each in mixtures.items()
    }
    files["tree"] = kaldi_writer.encode_tree(tree)
    texts = {
        "phones.txt": [f"{name} {number}" for number, name in enumerate(inventory.kaldi_names)],
        "optional_silence.txt": [inventory.phones[inventory.silence]],
        folders.LEXICON: lexicon.lines(),
    }
    if recipe.until == "lda":
        weights = state.window.weights
        files["final.mat"] = kaldi_writer.encode_matrix(weights.reshape(-1, weights.shape[2]).T)
        texts["splice_opts"] = [f"--left-context={SPLICED} --right-context={SPLICED}"]
    if isinstance(frontend, KaldiFrontend):
        texts["fbank.conf" if frontend.filterbank else "mfcc.conf"] = frontend.options()
    if state.warps is not None:
        files[WARPS] = folders.npy_bytes(state.warps)
    return files | {
        name: "".join(f"{line}\n" for line in lines).encode() for name, lines in texts.items()
    }


@recording()
def train(
    data: Data,
    lexicon: Lexicon | FilePath,
    output: FilePath,
    *,
    texts: Texts = None,
    g2p: G2pSource = None,
    feature_config: FilePath | None = None,
    sample_rate: int | None = None,
    adapt: bool = False,
    vtln: bool = False,
    baum_welch: bool = False,
    until: str = "lda",
    leaves: int | None = None,
    gaussians: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Train a GMM-HMM on recordings or features, given as for `Aligner.align_all`, into a folder.

    `until` is the last stage: "monophones", "triphones" or "lda". `adapt` (fMLLR) and `vtln` add
    a speaker-adapted one. `leaves` and `gaussians` follow from the amount of speech by default.
    A run that was stopped goes on when it is started again with the same arguments.
    """
    recipe, sources = (
        Recipe(adapt, vtln, baum_welch, until, leaves, gaussians, seed),
        list(each_path(data)),
    )
    words = lexicon if isinstance(lexicon, Lexicon) else Lexicon.read(lexicon)
    inputs, jobs = (
        Inputs(allow_commands, prefer_features=True),
        all_cores() if jobs is None else jobs,
    )
    with workspace(output) as (features, networks):
        corpus = Corpus(features, base_pipeline(sources, inputs, feature_config, sample_rate))
        if vtln and not corpus.pipeline.frontend:
            raise InputError(
                "VTLN must know how the features were made; give their --feature-config"
            )
        corpus.read(
            inputs.utterances(sources), Transcripts(sources, texts), jobs, not (adapt or vtln)
        )
        words, inventory = complete(words, corpus, g2p)
        trainer = Trainer(corpus, inventory, words, networks, jobs)
        checkpoint = Checkpoint(output, Progress, corpus.digest.hexdigest(), words, recipe)
        likelihoods = _run(trainer, recipe, checkpoint)
        alignments, own = (
            trainer.progress.alignments,
            trainer.sentences().vocabulary.graph.labels.own,
        )
        assert own
        words, pausing = with_probabilities(words, own, list(alignments))
        unaligned = [item.id for item, runs in zip(corpus.items, alignments) if not len(runs)]
        report_unaligned(unaligned)
        _report_unheard_phones(trainer)
        settings: dict[str, Any] = {"search": _SEARCH, "pause_probability": round(pausing, 4)}
        settings |= {"fmllr": adapt, "vtln": vtln}
        folders.write_folder(output, _files(trainer, recipe, words), settings)
    checkpoint.remove()
    return Training(load_model(Path(output)), corpus.errors, unaligned, likelihoods)
