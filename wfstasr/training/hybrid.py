"""Training a network on a GMM's alignments."""

import dataclasses
from functools import partial

import numpy as np

from wfstasr._core.arrays import Array, join_records, require
from wfstasr._core.extras import import_extra
from wfstasr._core.options import SearchOptions
from wfstasr._core.parallel import all_cores
from wfstasr.acoustic import folders
from wfstasr.acoustic.gmm import gaussians_of
from wfstasr.acoustic.hmm import hmm_units
from wfstasr.acoustic.hybrid import hybrid_model
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.networks import OnnxNetwork
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import recording
from wfstasr.graph.build import Builder
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.training.chain import Chain
from wfstasr.training.checkpoints import Checkpoint
from wfstasr.training.criteria import SEQUENCE_CRITERIA
from wfstasr.training.examples import Examples
from wfstasr.training.job import Data, Texts, Training
from wfstasr.training.noise import Mixing
from wfstasr.training.prealignment import aligned, lexicon_file

CRITERIA = ("ce", *SEQUENCE_CRITERIA)
_NOISY_COPIES = 3
_HOUR = 360_000
_CHAIN_SEARCH = SearchOptions(
    lm_weight=1.0, word_penalty=1.5, beam=11, max_active=2000, look_ahead=0.5
)


def require_trainable(
    epochs: int = 1,
    width: int | None = None,
    dropout: float = 0,
    noise: float = 0,
    criterion: str = "ce",
) -> None:
    """Refuse bad options or missing libraries before any time is spent on aligning."""
    require(criterion in CRITERIA, f"a network's criterion must be one of {', '.join(CRITERIA)}")
    require(epochs > 0, "epochs must be above 0")
    require(width is None or 3 <= width <= 8192, "the width must be from 3 to 8,192")
    require(0 <= dropout < 1, "dropout must be from 0 to below 1")
    require(0 <= noise <= 10, "noise must be from 0 to 10")
    for module in ("torch", "onnx", "onnxruntime"):
        import_extra(module, "torch", "training a network", "torch onnx onnxruntime")


def _hybrid(
    gmm: AcousticModel, chain: Chain | None, onnx: bytes, counts: Array, context: int, stride: int
) -> AcousticModel:
    """The model of a trained network. `counts` has the frames of each of the GMM's pdfs."""
    network = OnnxNetwork(np.frombuffer(onnx, np.uint8))
    made = partial(hybrid_model, network=network, context=(context, context), features="base")
    if not chain:
        return made(gmm, priors=counts)
    tree = dataclasses.replace(
        gmm, units=chain.units, scorer=None, adaptation=None, defaults=_CHAIN_SEARCH
    )
    return made(tree, subsampling=stride)


@recording()
def train_tdnn(
    data: Data,
    model: ModelSource,
    output: FilePath,
    *,
    lexicon: LexiconSource = None,
    texts: Texts = None,
    g2p: G2pSource = None,
    criterion: str = "bmmi",
    epochs: int = 30,
    width: int | None = None,
    dropout: float = 0.1,
    noise: float = 1.0,
    mix_noise: Data | bool = False,
    snr: tuple[float, float] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Train a network on the alignments of a GMM, and write the hybrid model to a folder.

    A run that was stopped goes on from its last whole epoch when it is started again.

    Args:
        data: Recordings or features, given as for `Aligner.align_all`.
        model: The GMM that aligns the data, and whose phones and features the hybrid keeps.
        output: The folder to write.
        lexicon: The pronunciations, by default the model's.
        texts, g2p, mix_noise, snr, allow_commands: As for `train`.
        criterion: "bmmi", "mmi", "smbr" or "mpe" for a chain model, which has a tree of its own; or
            "ce" for cross-entropy, with the GMM's tree.
        epochs: The number of passes over the data.
        width: The width of the layers. The default follows from the amount of speech.
        dropout: The share of each layer's outputs that is dropped in training.
        noise: The scale of random changes and gaps in the features. 0 turns them off.
        seed: The seed for the first weights, the mixing and those changes.
        jobs: The number of threads, by default one for each core.

    Returns:
        The model, the utterances that were left out, and the criterion's value in each epoch.

    Raises:
        InputError: If an option or a file is bad, no utterance can be used, or PyTorch, ONNX or
            ONNX Runtime is not installed.
    """
    mixing = Mixing(mix_noise, snr, seed)
    require_trainable(epochs, width, dropout, noise, criterion)
    import torch

    from wfstasr.training import tdnn
    from wfstasr.training.course import Course, Progress

    builder = Builder(model, lexicon, g2p=g2p, missing="try")
    gmm = builder.model
    jobs = all_cores() if jobs is None else jobs
    with (
        aligned(
            data, texts, builder, output, jobs, allow_commands, True, mixing, _NOISY_COPIES
        ) as speech,
        torch.random.fork_rng(),
    ):
        runs = join_records(speech.runs)
        require(len(runs), "no transcript fits its recording; check that they match the model")
        counts = np.bincount(runs["pdf"], runs["frames"], gmm.pdf_count)
        examples = Examples(speech, tdnn.CONTEXT, tdnn.STRIDE, noise)
        width = width or 96 * max(2, round(3 * (counts.sum() / _HOUR) ** 0.25))
        chain = None
        if criterion != "ce":
            units = hmm_units(gmm.units, gmm.name)
            chain = Chain.of(speech, units, gaussians_of(gmm)[1], tdnn.STRIDE)
        torch.manual_seed(seed)
        chain_pdfs = chain.units.pdf_count if chain else None
        network = tdnn.Tdnn(examples.deviations, gmm.pdf_count, chain_pdfs, width)
        course = Course(criterion, epochs, float(dropout), seed)
        settings = speech.corpus.digest.hexdigest(), runs, course, width, float(noise)
        checkpoint = Checkpoint(output, Progress, *settings)
        likelihoods = course.teach(network, examples, chain, checkpoint, jobs)
    onnx = tdnn.as_onnx(network)
    hybrid = _hybrid(gmm, chain, onnx, counts, tdnn.CONTEXT, tdnn.STRIDE)
    assert hybrid.features
    features = dataclasses.replace(hybrid.features, usual_mean=speech.corpus.mean)
    hybrid = dataclasses.replace(hybrid, features=features)
    files = {"network.onnx": onnx}
    if not chain:
        files["priors.txt"] = " ".join(f"{n:.0f}" for n in counts).encode()
    folders.write_stored(output, hybrid, lexicon_file(builder, lexicon is not None), **files)
    checkpoint.remove()
    return Training(load_model(output), speech.corpus.errors, speech.unaligned, likelihoods)
