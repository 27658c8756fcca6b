"""The order of the steps, and the sizes that suit an amount of speech."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import offsets, require
from wfstasr.training.trainer import Trainer

STAGES = ("monophones", "triphones", "lda")
CRITERIA = ("ml", "mmi", "bmmi")
_SHARPENING_PASSES = 4
_MONOPHONE_FRAMES = 300_000
_HOUR = 360_000
_ADAPTED_GAIN = 1.6  # speakers who are made alike support a model like that of more speech


@dataclass(frozen=True)
class Recipe:
    adapt: bool = False
    vtln: bool = False
    baum_welch: bool = False
    until: str = "lda"
    leaves: int | None = None
    gaussians: int | None = None
    seed: int = 0
    criterion: str = "ml"

    def __post_init__(self) -> None:
        require(self.until in STAGES, f"until must be one of {', '.join(STAGES)}")
        require(self.leaves is None or 0 < self.leaves <= 60_000, "leaves must be 1 to 60,000")
        require(self.gaussians is None or self.gaussians > 0, "gaussians must be above 0")
        require(
            self.criterion in CRITERIA, f"a GMM's criterion must be one of {', '.join(CRITERIA)}"
        )
        require(self.seed >= 0, "the seed must be at least 0")


class Step(NamedTuple):
    name: str
    run: Callable[[], float | None]  # a pass returns the log-likelihood a frame


def sizes(frames: int) -> tuple[int, int]:
    """Return the numbers of leaves and of Gaussians that suit this many frames."""
    hours = frames / _HOUR
    leaves = min(1500 * hours**0.27, frames / 850)
    return max(int(leaves), 1), int(min(10_500 * hours**0.45, frames / 70))


def _passes(
    name: str,
    update: Callable[[int, tuple[int, int]], float],
    count: int,
    growth: tuple[int, int],
    seed: int,
    *between: tuple[Callable[[], None], tuple[int, ...]],
) -> Iterator[Step]:
    """Gaussians grow over the first two thirds. `between` has steps to take before some passes."""
    for n in range(count):
        yield from (Step(name, step) for step, passes in between if n in passes)
        share = (n + 1) / (2 * count // 3)
        gaussians = int(np.interp(share, (0, 1), growth)) if share <= 1 else 0
        yield Step(f"{name}, pass {n + 1} of {count}", partial(update, gaussians, (seed, n)))


def _monophones(trainer: Trainer, recipe: Recipe, gaussians: int) -> Iterator[Step]:
    """Train on a large corpus's shorter utterances only, since they align best at first."""
    corpus = trainer.corpus
    is_last = recipe.until == "monophones"
    sample = np.array(corpus.sample(3 * _MONOPHONE_FRAMES, with_copies=False))
    shortest = sample[np.argsort(corpus.lengths(sample), kind="stable")]
    count = np.searchsorted(offsets(corpus.lengths(shortest)), _MONOPHONE_FRAMES)
    numbers = list(range(len(corpus.items))) if is_last else sorted(shortest[:count].tolist())
    growth = 0, gaussians if is_last else min(gaussians, 1000)
    yield Step("monophones", partial(trainer.flat_start, numbers))
    if recipe.baum_welch:
        yield from _passes(
            "monophones", partial(trainer.baum_welch, numbers), 18, growth, recipe.seed
        )
    else:
        aligning = partial(trainer.realign, numbers), (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
        counting = trainer.count_transitions, (4,)
        yield from _passes(
            "monophones", trainer.reestimate, 24, growth, recipe.seed, counting, aligning
        )


def steps(trainer: Trainer, recipe: Recipe) -> Iterator[Step]:
    """Yield every step of training in order, so that a resumed run can skip those it has done."""
    originals = list(trainer.corpus.originals)
    frames = int(trainer.corpus.lengths(originals).sum())
    frames = int(frames * (_ADAPTED_GAIN if recipe.adapt else 1))
    leaves, gaussians = (
        given or usual for given, usual in zip((recipe.leaves, recipe.gaussians), sizes(frames))
    )

    def stage(
        name: str, share: float, count: int, *between: tuple[Callable[[], None], tuple[int, ...]]
    ) -> Iterator[Step]:
        is_tied = recipe.until != "monophones"
        own_leaves = max(1, int(leaves * share**0.5)) if is_tied else 0
        yield Step(name, partial(trainer.retie, own_leaves))
        growth = leaves if is_tied else 0, int(gaussians * share)
        yield from _passes(name, trainer.reestimate, count, growth, recipe.seed, *between)

    yield from _monophones(trainer, recipe, gaussians)
    # Noisy copies join at the last stage, since those before it only serve to align.
    realign_clean = partial(trainer.realign, originals)
    yield Step("aligning", realign_clean if recipe.until == "lda" else trainer.realign)
    is_adapted = recipe.adapt or recipe.vtln
    if recipe.until == "triphones":
        yield from stage("triphones", 1, 27, (trainer.realign, (7, 14, 21)))
    elif recipe.until == "lda":
        yield from stage("triphones", 0.5, 12, (realign_clean, (5,)), (trainer.realign, (10,)))
        yield Step("LDA+MLLT", trainer.discriminate)
        count, aligning = (15, (7, 13)) if is_adapted else (30, (8, 16, 24))
        yield from stage(
            "LDA+MLLT", 1, count, (trainer.decorrelate, (1, 3, 5, 10)), (trainer.realign, aligning)
        )
    if is_adapted:
        adapt = partial(trainer.adapt, recipe.adapt)
        if recipe.vtln:
            yield Step("warps", trainer.find_warps)
        yield Step("speakers", adapt)
        yield from stage("speaker-adapted", 1, 27, (adapt, (2, 5, 10)), (trainer.realign, (9, 20)))
    yield Step("transitions", trainer.count_transitions)
    for n in range(_SHARPENING_PASSES if recipe.criterion != "ml" else 0):
        name = f"{recipe.criterion}, pass {n + 1} of {_SHARPENING_PASSES}"
        yield Step(name, partial(trainer.sharpen, recipe.criterion))
