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
from wfstasr.errors import InputError, option, some_of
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
from wfstasr.training.noise import Mixing
from wfstasr.training.recipe import Recipe, steps
from wfstasr.training.sources import base_pipeline
from wfstasr.training.trainer import SPLICED, Progress, Trainer
from wfstasr.training.vocabulary import complete, with_probabilities

_CHECKPOINT_SECONDS = 2.0
_SEARCH = {"lm_weight": 13.0, "word_penalty": 1.0}
_SHARPENED_SEARCH = _SEARCH | {"lm_weight": 20.0}  # MMI spreads the pdfs' scores further apart


def _run(
    trainer: Trainer, recipe: Recipe, checkpoint: Checkpoint[Progress]
) -> list[tuple[str, float]]:
    """Take the steps that a checkpoint has not done yet, and return the passes' likelihoods."""
    trainer.progress = checkpoint.load() or trainer.progress
    state = trainer.progress
    saved_at = time.monotonic()
    likelihoods = []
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
            # A slow save puts off the next one, so that saving takes little of the time.
            saved_at = now + 30 * (time.monotonic() - now)
    return likelihoods


def _report_unheard_phones(trainer: Trainer) -> None:
    runs = join_records(list(trainer.progress.alignments))
    phones = trainer.inventory.phones
    frames = np.bincount(base_of(runs["phone_state"] // WIDTH), runs["frames"], len(phones))
    if unheard := [phones[n] for n in np.flatnonzero(frames == 0)]:
        log.warning(
            f"no recording has the phones {some_of(unheard, 40)}, so words with them will hardly "
            "be recognised; add recordings, or write those words with other phones"
        )


def _files(trainer: Trainer, recipe: Recipe, lexicon: Lexicon) -> dict[str, bytes]:
    """Encode the model's files, with the names and formats that Kaldi's recipes give them."""
    state = trainer.progress
    inventory = trainer.inventory
    frontend = trainer.corpus.pipeline.frontend
    tree = inventory.kaldi_tree(state.tree)
    hmms = inventory.kaldi_model(tree, state.transitions)
    mixtures = {"final.mdl": trainer.mixtures}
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
        texts[f"{frontend.kind}.conf"] = frontend.options()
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
    criterion: str = "ml",
    until: str = "lda",
    leaves: int | None = None,
    gaussians: int | None = None,
    mix_noise: Data | bool = False,
    snr: tuple[float, float] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Train a GMM-HMM from nothing, and write it to a folder in Kaldi's formats.

    A run that was stopped goes on when it is started again with the same arguments.

    Args:
        data: Recordings or features, given as for `Aligner.align_all`.
        lexicon: A lexicon or its file. Its phones become the model's.
        output: The folder to write.
        texts: The transcripts by id, or a file of them. By default they are found with the data.
        g2p: A G2P model or its file, for the words that the lexicon lacks.
        feature_config: Kaldi's mfcc.conf or fbank.conf, which says how features are made.
        sample_rate: The model's rate in Hz. The default is the audio's, up to 16,000.
        adapt: Whether to add a speaker-adapted stage with fMLLR.
        vtln: Whether to add a speaker-adapted stage with warps of the frequency axis.
        baum_welch: Whether monophones are trained on all paths, instead of the best one.
        criterion: "ml" for maximum likelihood alone, or "mmi" or "bmmi" to end with passes that
            favour the transcripts over their rivals.
        until: The last stage before any such: "monophones", "triphones" or "lda".
        leaves: The most pdfs. The default follows from the amount of speech.
        gaussians: About how many Gaussians to have. The default follows likewise.
        mix_noise: What is mixed into a copy of each utterance: recordings of noise in these files
            or folders, synthesised noise (True), or none (False). Only audio can take noise.
        snr: The lowest and highest ratio of speech to that noise, in decibels between the loudest
            128 ms of each. The default is 5 to 30.
        seed: The seed for splitting Gaussians and for mixing.
        jobs: The number of threads, by default one for each core. It does not change the model.
        allow_commands: Whether to run the commands in a Kaldi wav.scp.

    Returns:
        The model, the utterances that were left out, and the likelihood of each pass.

    Raises:
        InputError: If an option or a file is bad, or no utterance can be used.
    """
    recipe = Recipe(adapt, vtln, baum_welch, until, leaves, gaussians, seed, criterion)
    mixing = Mixing(mix_noise, snr, seed)
    sources = list(each_path(data))
    words = lexicon if isinstance(lexicon, Lexicon) else Lexicon.read(lexicon)
    inputs = Inputs(allow_commands, prefer_features=not mix_noise)
    jobs = all_cores() if jobs is None else jobs
    with workspace(output) as (features, fsts):
        corpus = Corpus(features, base_pipeline(sources, inputs, feature_config, sample_rate))
        if vtln and not corpus.pipeline.frontend:
            raise InputError(
                "VTLN must know how the features were made; give their "
                f"{option('feature_config', ...)}"
            )
        noises = mixing.noises(corpus.pipeline.frontend, allow_commands)
        corpus.read(
            inputs.utterances(sources), Transcripts(sources, texts), jobs, not (adapt or vtln)
        )
        words, inventory = complete(words, corpus, g2p)
        if noises:
            corpus.require_audio()
            corpus.add_noisy_copies(noises, 1, jobs)
        trainer = Trainer(corpus, inventory, words, fsts, jobs)
        checkpoint = Checkpoint(output, Progress, corpus.digest.hexdigest(), words, recipe)
        likelihoods = _run(trainer, recipe, checkpoint)
        alignments = trainer.progress.alignments[: len(corpus.originals)]
        own = trainer.sentences().vocabulary.graph.labels.own
        assert own
        words, pausing = with_probabilities(words, own, list(alignments))
        unaligned = [item.id for item, runs in zip(corpus.items, alignments) if not len(runs)]
        report_unaligned(unaligned)
        _report_unheard_phones(trainer)
        search = _SEARCH if criterion == "ml" else _SHARPENED_SEARCH
        settings: dict[str, Any] = {"search": search, "pause_probability": round(pausing, 4)}
        settings |= {"fmllr": adapt, "vtln": vtln}
        folders.write_folder(output, _files(trainer, recipe, words), settings)
    checkpoint.remove()
    return Training(load_model(Path(output)), corpus.errors, unaligned, likelihoods)
