"""The steps of training a GMM-HMM. Each changes a `Progress`, which a resumed run starts from."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

import numpy as np

from wfstasr._core.arrays import Array, join_records, offsets, require
from wfstasr._core.parallel import map_in_order
from wfstasr.acoustic.adaptation import MOST_FRAMES
from wfstasr.acoustic.gmm import (
    Fmllr,
    Occupied,
    Sums,
    best_gaussians,
    best_map,
    gaussian_sums,
    mapped,
    streams_of,
)
from wfstasr.acoustic.recording import Recording
from wfstasr.features.warping import final_warps
from wfstasr.features.window_map import WindowMap
from wfstasr.graph.build import Builder
from wfstasr.lexicon.lexicon import Lexicon
from wfstasr.training import alignments as runs
from wfstasr.training.aligning import Sentences, align, misfits
from wfstasr.training.baum_welch import expected
from wfstasr.training.corpus import Corpus
from wfstasr.training.discrimination import gmm_criteria, rival_sums
from wfstasr.training.inventory import WIDTH, Inventory
from wfstasr.training.mixtures import Mixtures
from wfstasr.training.tree import StateTree, grow_tree, summed

SPLICED = 4  # frames on each side
_LDA_DIMENSION = 40
_LOOP_SCALE = 0.1  # as in decoding
_SAMPLE_FRAMES = 200_000  # for MLLT and for the warps
_FORWARD_BEAM = 400.0

Outcome = TypeVar("Outcome")


@dataclass(eq=False)
class Progress:
    """All that training has learnt so far, which is what a checkpoint holds."""

    tree: StateTree
    window: WindowMap
    transitions: Array  # counts, as [pdf, position to go to]
    alignments: tuple[Array, ...]  # by item; empty for one that is not aligned
    mixtures: Mixtures | None = None
    maps: Array | None = None  # by speaker
    warps: Array | None = None
    steps: int = 0  # how many are done


class Trainer:
    """Offers the steps that a recipe puts in order. Each one changes `progress`."""

    def __init__(
        self, corpus: Corpus, inventory: Inventory, lexicon: Lexicon, file: IO[bytes], jobs: int
    ) -> None:
        self.corpus = corpus
        self.inventory = inventory
        self._file = file
        self._jobs = jobs
        words = list(corpus.word_counts)
        self._lexicon = dataclasses.replace(
            lexicon.respelled(words, lexicon.find(words)), silence=None
        )
        self._sentences: tuple[tuple[object, ...], Sentences] | None = None
        tree = StateTree.of_monophones(inventory.lengths)
        self.progress = Progress(
            tree,
            WindowMap.deltas(2, 2, corpus.pipeline.base_dimension),
            np.zeros((tree.pdf_count, WIDTH + 1)),
            (np.zeros(0, runs.RUN),) * len(corpus.items),
        )

    @property
    def mixtures(self) -> Mixtures:
        assert self.progress.mixtures
        return self.progress.mixtures

    def sentences(self, loop_scale: float = _LOOP_SCALE) -> Sentences:
        """Return the transcripts' FSTs, which are kept until the tree or transitions change."""
        state = self.progress
        key = state.tree, state.transitions.tobytes(), loop_scale
        if not self._sentences or self._sentences[0] != key:
            model = self.inventory.model(state.tree, state.transitions, loop_scale)
            self._sentences = key, Sentences(self._file, self.corpus, Builder(model, self._lexicon))
        return self._sentences[1]

    def features(self, numbers: list[int], are_mapped: bool = True) -> Array:
        frames = self.corpus.features(numbers, self.progress.window)
        maps = self.progress.maps
        if are_mapped and maps is not None:
            for n, part in zip(numbers, self.corpus.each(numbers, frames)):
                part[:] = mapped(part, maps[self.corpus.items[n].speaker])
        return frames

    def _pdfs(self, numbers: list[int], with_pauses: bool = True) -> Array:
        alignments = self.progress.alignments
        items = self.corpus.items
        return np.concatenate(
            [
                runs.frame_pdfs(
                    alignments[n], items[n].length, None if with_pauses else runs.IS_PAUSE
                )
                for n in numbers
            ]
        )

    def _over(
        self, work: Callable[[list[int]], Outcome], numbers: Iterable[int] | None = None
    ) -> Iterator[Outcome]:
        """Do `work` on each shard of the items `numbers`, or by default of all aligned ones."""
        aligned = (n for n, each in enumerate(self.progress.alignments) if len(each))
        return map_in_order(
            work, self.corpus.shards(aligned if numbers is None else numbers), self._jobs
        )

    def _total(
        self, work: Callable[[list[int]], tuple], numbers: Iterable[int] | None = None
    ) -> list:
        """Add up the tuples that `work` gives for the shards, field by field."""
        total: list = []
        for parts in self._over(work, numbers):
            total = [a + b for a, b in zip(total, parts)] if total else list(parts)
        return total

    def _context_sums(self) -> tuple[Array, Array]:
        """The distinct contexts in the alignments, and their sums of [x, x², 1]."""
        edge = len(self.inventory.phones)
        alignments = self.progress.alignments
        shape = (edge + 1, WIDTH, edge + 1, edge + 1, WIDTH)

        def work(numbers: list[int]) -> tuple[Array, Array]:
            own = [alignments[n] for n in numbers]
            lengths = join_records(own)["frames"].astype(np.int64)
            keys = np.ravel_multi_index(tuple(runs.contexts_of(own, edge).T), shape)
            starts = offsets(lengths)[:-1][lengths > 0]
            sums = np.add.reduceat(runs.powers(self.features(numbers)), starts).astype(float)
            return summed(keys[lengths > 0], sums)

        parts: list[tuple[Array, Array]] = []
        for part in self._over(work):
            parts.append(part)
            if sum(len(keys) for keys, _ in parts) > 3 * len(parts[0][0]):
                parts = [summed(*map(np.concatenate, zip(*parts)))]
        keys, sums = summed(*map(np.concatenate, zip(*parts)))
        return np.column_stack(np.unravel_index(keys, shape)), sums

    def retie(self, leaves: int = 0) -> None:
        """Start again with a Gaussian for each pdf, of a new tree if it is given `leaves`."""
        state = self.progress
        inventory = self.inventory
        contexts, sums = self._context_sums()
        if leaves:
            state.tree = grow_tree(
                inventory.lengths, inventory.is_noise, inventory.silence, contexts, sums, leaves
            )
        pdfs, rows = summed(state.tree.pdfs(contexts), sums)
        by_pdf = np.zeros((state.tree.pdf_count, sums.shape[1]))
        by_pdf[pdfs] = rows
        state.mixtures = Mixtures.single(by_pdf)
        for each in filter(len, state.alignments):
            each["pdf"] = state.tree.pdfs(runs.contexts_of([each], len(inventory.phones)))
        self.count_transitions()

    def count_transitions(self) -> None:
        state = self.progress
        state.transitions = runs.count_transitions(
            join_records(list(state.alignments)), state.tree.pdf_count
        )

    def flat_start(self, numbers: list[int]) -> None:
        """Make the first Gaussians from alignments that give each state equal time."""
        alignments = list(self.progress.alignments)
        for n in numbers:
            item = self.corpus.items[n]
            alignments[n] = runs.even_runs(self.inventory, self._lexicon, item.words, item.length)
        self.progress.alignments = tuple(alignments)
        self.retie()

    def realign(self, numbers: list[int] | None = None) -> None:
        """Align these items again, or all. Those that do not fit are left without an alignment.

        A noisy copy takes the alignment of its original, in which the phones are easier to find.
        """
        numbers = list(range(len(self.corpus.items))) if numbers is None else numbers
        originals = self.corpus.originals
        chosen = [n for n in numbers if n in originals]
        sentences = self.sentences()
        scorer = self.mixtures.scorer
        alignments = list(self.progress.alignments)
        none = np.zeros(0, runs.RUN)

        def work(shard: list[int]) -> list[float]:
            deficits = []
            for n, frames in zip(shard, self.corpus.each(shard, self.features(shard))):
                path, deficit = align(sentences.model, sentence := sentences[n], scorer, frames)
                alignments[n] = runs.runs_of(path, sentence.pdfs) if path.is_final else none
                deficits.append(deficit)
            return deficits

        is_misfit = misfits(np.concatenate(list(self._over(work, chosen))))
        require(not is_misfit.all(), "no transcript fits into its recording; check that they match")
        for n in np.array(chosen)[is_misfit].tolist():
            alignments[n] = none
        for n in numbers:
            alignments[n] = alignments[n % len(originals)]
        self.progress.alignments = tuple(alignments)

    def _update(
        self, sums: Array, gaussians: int, seed: tuple[int, int], is_exact: bool = False
    ) -> None:
        frames = self.mixtures.by_pdf(sums[:, -1])
        new = self.mixtures.reestimated(sums, is_exact)
        self.progress.mixtures = new.split(frames, gaussians, np.random.default_rng(seed))

    def reestimate(self, gaussians: int, seed: tuple[int, int]) -> float:
        """Re-estimate the Gaussians, and split them up to `gaussians`.

        Returns:
            The log-likelihood per frame from before the update.
        """
        (stream,) = streams_of(self.mixtures.scorer)
        sums, likelihood = self._total(
            lambda shard: gaussian_sums(
                stream, self.features(shard), Occupied.aligned(self._pdfs(shard))
            )
        )
        self._update(sums, gaussians, seed)
        return float(likelihood / sums[:, -1].sum())

    def baum_welch(self, numbers: list[int], gaussians: int, seed: tuple[int, int]) -> float:
        """Like `reestimate`, over all paths and with the transitions too."""
        sentences = self.sentences(loop_scale=1)
        scorer = self.mixtures.scorer
        state = self.progress
        (stream,) = streams_of(scorer)

        def work(shard: list[int]) -> tuple[Array, Array, float]:
            sums = np.zeros(stream.gaussians.shape)
            transitions = 0 * state.transitions
            total = 0.0
            for n, frames in zip(shard, self.corpus.each(shard, self.features(shard))):
                sentence = sentences[n]
                scores = Recording([frames], scorer).all_scores(sentence.pdfs)
                if found := expected(sentence, scores, WIDTH, _FORWARD_BEAM):
                    sums += gaussian_sums(stream, frames, found.occupied)[0]
                    transitions[sentence.pdfs] += found.transitions
                    total += found.log_likelihood
            return sums, transitions, total

        sums, state.transitions, likelihood = self._total(work, numbers)
        require(sums.any(), "no transcript fits into its recording; check that they match")
        self._update(sums, gaussians, seed, is_exact=True)
        return float(likelihood / sums[:, -1].sum())

    def sharpen(self, criterion: str) -> float:
        """Move the Gaussians by a sequence criterion. Returns the log posterior a frame before."""
        aligned = [
            each for each in self.progress.alignments[: len(self.corpus.originals)] if len(each)
        ]
        criteria = gmm_criteria(self.sentences().model.units, aligned)
        scorer = self.mixtures.scorer
        towards, away, fit, count = self._total(
            lambda shard: rival_sums(
                criteria, criterion, scorer, self.features(shard), self._pdfs(shard)
            )
        )
        self.progress.mixtures = self.mixtures.moved(towards, away)
        return float(fit / count)

    def discriminate(self) -> None:
        """LDA: keep the directions of spliced frames that best tell the pdfs of speech apart."""
        state = self.progress
        spliced = WindowMap.splice(SPLICED, SPLICED, self.corpus.pipeline.base_dimension)

        def work(shard: list[int]) -> tuple[Array, Array, Array]:
            pdfs = self._pdfs(shard, with_pauses=False)
            frames = self.corpus.features(shard, spliced)[pdfs >= 0]
            pdfs = pdfs[pdfs >= 0]
            seen, rows = summed(pdfs, frames)
            sums = np.zeros((state.tree.pdf_count, frames.shape[1]))
            sums[seen] = rows
            return np.bincount(pdfs, minlength=len(sums)), sums, (frames.T @ frames).astype(float)

        counts, sums, squares = self._total(work)
        mean = sums.sum(axis=0) / counts.sum()
        explained = (sums.T / np.maximum(counts, 1)) @ sums / counts.sum()
        within = squares / counts.sum() - explained
        within += np.eye(len(within)) * (1e-6 * np.trace(within) / len(within) + 1e-12)
        whiten = np.linalg.inv(np.linalg.cholesky(within))
        directions = np.linalg.eigh(whiten @ (explained - np.outer(mean, mean)) @ whiten.T)[1]
        state.window = spliced.then(directions.T[::-1][:_LDA_DIMENSION] @ whiten)

    def decorrelate(self) -> None:
        """MLLT: turn the features so that diagonal Gaussians fit them best (Gales, 1999)."""
        state, mixtures = self.progress, self.mixtures
        (stream,) = streams_of(mixtures.scorer)

        def work(shard: list[int]) -> Sums:
            frames = self.features(shard)
            occupied = Occupied.aligned(self._pdfs(shard, False))
            rows = best_gaussians(stream, frames, occupied)
            deviations = frames[occupied.frames] - mixtures.means[rows]
            return Sums.of(deviations, 0 * deviations, 1 / mixtures.variances[rows])

        sums = Sums(*self._total(work, self.corpus.sample(_SAMPLE_FRAMES)))
        if sums.frames > 10 * len(sums.linear):
            turn = best_map(sums)
            state.window = state.window.then(turn)
            state.mixtures = dataclasses.replace(mixtures, means=mixtures.means @ turn.T)

    def find_warps(self) -> None:
        base = np.concatenate(list(map(self.corpus.base, self.corpus.sample(_SAMPLE_FRAMES // 4))))
        pipeline = dataclasses.replace(self.corpus.pipeline, window=self.progress.window)
        self.progress.warps = final_warps(pipeline, base)

    def adapt(self, uses_fmllr: bool) -> None:
        """Estimate each speaker's map again."""
        state = self.progress
        items = self.corpus.items
        size = len(self.progress.window.bias)
        adaptation = Fmllr(self.mixtures.scorer, uses_fmllr, state.warps)
        unmapped = np.tile(np.eye(size, size + 1, dtype=np.float32), (items[-1].speaker + 1, 1, 1))
        maps = unmapped if state.maps is None else state.maps.copy()

        def work(numbers: list[int]) -> None:
            numbers = numbers[
                : np.searchsorted(offsets(self.corpus.lengths(numbers)), 2 * MOST_FRAMES)
            ]
            frames = self.features(numbers, are_mapped=False)
            speaker = items[numbers[0]].speaker
            maps[speaker] = adaptation.estimate(frames, self._pdfs(numbers, False), maps[speaker])

        list(map_in_order(work, self.corpus.by_speaker(), self._jobs))
        state.maps = maps

    def unadapted(self) -> Mixtures:
        """The same Gaussians for features that are not mapped, as a first pass needs them."""
        (stream,) = streams_of(self.mixtures.scorer)

        def work(shard: list[int]) -> tuple[Array]:
            occupied = Occupied.aligned(self._pdfs(shard))
            rows = best_gaussians(stream, self.features(shard), occupied)
            sums = np.zeros(stream.gaussians.shape)
            seen, found = summed(rows, runs.powers(self.features(shard, False)[occupied.frames]))
            sums[seen] = found
            return (sums,)

        return self.mixtures.reestimated(*self._total(work))
