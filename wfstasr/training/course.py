"""The epochs of a network's training, each of which ends in a checkpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch

from wfstasr._core.arrays import Array
from wfstasr._core.parallel import threads
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic.networks import torch_device
from wfstasr.training.chain import Chain
from wfstasr.training.checkpoints import Checkpoint
from wfstasr.training.criteria import likelihoods_of
from wfstasr.training.examples import Batch, Examples
from wfstasr.training.tdnn import Learner, Lesson, Tdnn

# PyTorch makes poor use of two cores within one batch, so a step takes two batches, in two threads.
# A corpus of fewer batches than this needs all the steps that it can get.
_BATCHES_FOR_PAIRS = 200
# Expected accuracy is flat until the right path is likely, so it gets only the last epochs.
_BY_ACCURACY = ("smbr", "mpe")
_ACCURACY_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Progress:
    """What a checkpoint holds."""

    arrays: tuple[Array, ...]
    steps: int
    epochs: int


def _judged(chain: Chain, criterion: str, batch: Batch, scores: Array) -> tuple[float, Array]:
    likelihoods = likelihoods_of(scores)
    reference = chain.reference(likelihoods, batch.numbers, batch.times)
    values, gradient = chain.criteria.judge(criterion, likelihoods, reference)
    return float(values.sum()), gradient


@dataclass(frozen=True)
class Course:
    """How a network is trained. See `train_tdnn` for the fields."""

    criterion: str
    epochs: int
    dropout: float
    seed: int

    def _criterion_in(self, epoch: int) -> str:
        is_early = epoch < int((1 - _ACCURACY_SHARE) * self.epochs)
        return "bmmi" if is_early and self.criterion in _BY_ACCURACY else self.criterion

    def _lessons(self, epoch: int, examples: Examples, chain: Chain | None) -> Iterator[Lesson]:
        random = np.random.default_rng((self.seed, epoch))
        for batch in examples.epoch(random):
            judge = partial(_judged, chain, self._criterion_in(epoch), batch) if chain else None
            yield Lesson(batch.frames, batch.pdfs, judge, int(random.integers(1 << 62)))

    def teach(
        self,
        network: Tdnn,
        examples: Examples,
        chain: Chain | None,
        checkpoint: Checkpoint[Progress],
        jobs: int,
    ) -> list[tuple[str, float]]:
        """Run the epochs that the checkpoint lacks, and return the criterion's value in each."""
        together = 2 if examples.batches >= _BATCHES_FOR_PAIRS else 1
        torch.set_num_threads(max(1, jobs // together))
        steps = self.epochs * -(-examples.batches // together)
        learner = Learner(network, steps, self.dropout, torch_device(torch))
        if saved := checkpoint.load():
            learner.restore(saved.arrays, saved.steps)
        means = []
        for epoch in range(saved.epochs if saved else 0, self.epochs):
            name = f"network, epoch {epoch + 1} of {self.epochs}"
            lessons = self._lessons(epoch, examples, chain)
            values = []
            with (
                progress_bar(name, " batches", examples.batches) as bar,
                threads(min(jobs, together)) as executor,
            ):
                while group := list(islice(lessons, together)):
                    values.append(learner.learn(group, executor))
                    bar.update(len(group))
            checkpoint.save(Progress(learner.arrays(), learner.done, epoch + 1))
            means.append((name, float(np.mean(values))))
            is_accuracy = self._criterion_in(epoch) in _BY_ACCURACY
            what = "expected accuracy" if is_accuracy else "log-likelihood"
            log.info(f"{name}: {what} {means[-1][1]:.3f} a frame")
        return means
