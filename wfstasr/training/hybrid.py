"""Training a network on a GMM's alignments."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wfstasr._core.arrays import Array, join_records, require, spans
from wfstasr._core.extras import import_extra
from wfstasr._core.parallel import all_cores
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic import folders
from wfstasr.acoustic.hybrid import hybrid_model
from wfstasr.acoustic.load import ModelSource, load_model
from wfstasr.acoustic.networks import OnnxNetwork, torch_device
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import recording
from wfstasr.graph.build import Builder
from wfstasr.lexicon.guessing import G2pSource
from wfstasr.lexicon.load import LexiconSource
from wfstasr.training.alignments import frame_pdfs
from wfstasr.training.checkpoints import Checkpoint
from wfstasr.training.job import Data, Texts, Training
from wfstasr.training.noise import Mixing
from wfstasr.training.prealignment import Aligned, aligned, lexicon_file

_CHUNK_FRAMES = 240
_BATCH = 16
_NOISY_COPIES = 3
_HOUR = 360_000


@dataclass(frozen=True, eq=False)
class _Progress:
    arrays: tuple[Array, ...]
    steps: int
    epochs: int


def require_trainable(
    epochs: int = 1, width: int | None = None, dropout: float = 0, noise: float = 0
) -> None:
    """Refuse bad options or missing libraries before any time is spent on aligning."""
    require(epochs > 0, "epochs must be above 0")
    require(width is None or 3 <= width <= 8192, "the width must be from 3 to 8,192")
    require(0 <= dropout < 1, "dropout must be from 0 to below 1")
    require(0 <= noise <= 10, "noise must be from 0 to 10")
    for module in ("torch", "onnx", "onnxruntime"):
        import_extra(module, "torch", "training a network", "torch onnx onnxruntime")


class _Examples:
    """Chunks of the corpus, each from any of its versions and with random changes of its own."""

    def __init__(self, speech: Aligned, context: int, stride: int, variation: float) -> None:
        self._speech = speech
        self._context = context
        self._stride = stride
        self._variation = variation
        corpus = speech.corpus
        self._numbers = np.flatnonzero(list(map(len, speech.runs)))
        self._lengths = corpus.lengths(self._numbers)
        self._counts = -(-self._lengths // _CHUNK_FRAMES)
        self.batches = -(-int(self._counts.sum()) // _BATCH)
        sample = np.concatenate(list(map(corpus.base, corpus.sample(50_000))))
        self.deviations = np.maximum(sample.std(axis=0), 1e-3)

    def _chunk(self, index: int, part: int, random: np.random.Generator) -> tuple[Array, Array]:
        number = int(self._numbers[index])
        length = self._lengths[index]
        context = self._context
        spacing = (length - _CHUNK_FRAMES) / max(self._counts[index] - 1, 1)
        start = max(0, spacing) * part + random.uniform(-8, 8)
        tempo = np.exp(0.07 * self._variation * random.standard_normal())
        times = start + tempo * np.arange(-context, _CHUNK_FRAMES + context)
        rows = times.round().astype(np.int64)
        inside = rows.clip(0, length - 1)
        corpus = self._speech.corpus
        version = number + len(corpus.originals) * int(random.integers(corpus.versions))
        frames = corpus.base(version, inside[0], inside[-1] + 1 - inside[0])
        pdfs = np.where(rows == inside, frame_pdfs(self._speech.runs[number], length)[inside], -1)
        return frames[inside - inside[0]], pdfs[context : -context : self._stride]

    def epoch(self, random: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        chunks = random.permutation(np.column_stack(spans(0 * self._counts, self._counts)))
        for batch in np.array_split(chunks, self.batches):
            frames, pdfs = map(np.array, zip(*(self._chunk(n, part, random) for n, part in batch)))
            count, _, size = frames.shape
            scaled = frames / self.deviations
            # Another voice mixes the cepstra, another channel shifts them, and noise blurs them.
            voice = scaled @ random.standard_normal((count, size, size), np.float32) / np.sqrt(size)
            channel, blur = (
                random.standard_normal(shape, np.float32)
                for shape in ((count, 1, size), frames.shape)
            )
            change = (
                self._variation * self.deviations * (0.18 * voice + 0.14 * channel + 0.1 * blur)
            )
            if (pdfs >= 0).any():
                yield (frames + change).astype(np.float32), pdfs


@recording()
def train_tdnn(
    data: Data,
    model: ModelSource,
    output: FilePath,
    *,
    lexicon: LexiconSource = None,
    texts: Texts = None,
    g2p: G2pSource = None,
    epochs: int = 20,
    width: int | None = None,
    dropout: float = 0.1,
    noise: float = 1.0,
    mix_noise: Data | bool = False,
    snr: tuple[float, float] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    allow_commands: bool = False,
) -> Training:
    """Train a network to score the pdfs of a GMM, and write the hybrid model to a folder.

    A run that was stopped goes on from its last whole epoch when it is started again.

    Args:
        data: Recordings or features, given as for `Aligner.align_all`.
        model: The GMM that aligns the data, and whose HMMs the hybrid keeps.
        output: The folder to write.
        lexicon: The pronunciations, by default the model's.
        texts, g2p, mix_noise, snr, allow_commands: As for `train`.
        epochs: The number of passes over the data.
        width: The width of the layers. The default follows from the amount of speech.
        dropout: The share of each layer's outputs that is dropped in training.
        noise: The scale of random changes to tempo, voice, channel and noise. 0 turns them off.
        seed: The seed for the first weights, the mixing and those changes.
        jobs: The number of threads, by default one for each core.

    Returns:
        The model, the utterances that were left out, and the likelihood of each epoch.

    Raises:
        InputError: If an option or a file is bad, no utterance can be used, or PyTorch, ONNX or
            ONNX Runtime is not installed.
    """
    mixing = Mixing(mix_noise, snr, seed)
    require_trainable(epochs, width, dropout, noise)
    import torch

    from wfstasr.training import tdnn

    builder = Builder(model, lexicon, g2p=g2p, missing="try")
    gmm = builder.model
    jobs = all_cores() if jobs is None else jobs
    likelihoods = []
    with (
        aligned(
            data, texts, builder, output, jobs, allow_commands, True, mixing, _NOISY_COPIES
        ) as speech,
        torch.random.fork_rng(),
    ):
        runs = join_records(speech.runs)
        require(len(runs), "no transcript fits its recording; check that they match the model")
        counts = np.bincount(runs["pdf"], runs["frames"], gmm.pdf_count)
        examples = _Examples(speech, tdnn.CONTEXT, tdnn.STRIDE, noise)
        width = width or 96 * max(2, round(3.7 * (counts.sum() / _HOUR) ** 0.25))
        torch.manual_seed(seed)
        torch.set_num_threads(jobs)
        network = tdnn.Tdnn(examples.deviations, gmm.pdf_count, width, dropout)
        learner = tdnn.Learner(network, epochs * examples.batches, torch_device(torch))
        settings = (
            speech.corpus.digest.hexdigest(),
            runs,
            epochs,
            width,
            float(dropout),
            float(noise),
            seed,
        )
        checkpoint = Checkpoint(output, _Progress, *settings)
        if saved := checkpoint.load():
            learner.restore(saved.arrays, saved.steps)
        for epoch in range(saved.epochs if saved else 0, epochs):
            torch.manual_seed(seed + 1_000_003 * (epoch + 1))
            name = f"network, epoch {epoch + 1} of {epochs}"
            losses = []
            with progress_bar(name, " batches", examples.batches) as bar:
                for batch in examples.epoch(np.random.default_rng((seed, epoch))):
                    losses.append(learner.learn(*batch))
                    bar.update()
            checkpoint.save(_Progress(learner.arrays(), learner.done, epoch + 1))
            likelihoods.append((name, -float(np.mean(losses))))
            log.info(f"{name}: log-likelihood {likelihoods[-1][1]:.3f} a frame")
    onnx = tdnn.as_onnx(network)
    hybrid = hybrid_model(
        gmm,
        OnnxNetwork(np.frombuffer(onnx, np.uint8)),
        priors=counts,
        context=(tdnn.CONTEXT, tdnn.CONTEXT),
        features="base",
    )
    assert hybrid.features
    features = dataclasses.replace(hybrid.features, usual_mean=speech.corpus.mean)
    hybrid = dataclasses.replace(hybrid, features=features)
    files = {"network.onnx": onnx, "priors.txt": " ".join(f"{n:.0f}" for n in counts).encode()}
    folders.write_stored(output, hybrid, lexicon_file(builder, lexicon is not None), **files)
    checkpoint.remove()
    return Training(load_model(output), speech.corpus.errors, speech.unaligned, likelihoods)
