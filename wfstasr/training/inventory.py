"""The phones being trained and their HMMs, in the form that Kaldi's files have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wfstasr._core.arrays import Array, distinct
from wfstasr.acoustic.gmm import model_from_kaldi
from wfstasr.acoustic.hmm import pdf_table
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.phones import SUFFIXES, Place
from wfstasr.formats.kaldi_model import KaldiModel, Split, TopologyState, Tree
from wfstasr.training.tree import LEFT, PLACE, RIGHT, StateTree

WIDTH = 5  # the most states; as a target, the exit
# Where each state may go. Silence and noise have no order within them.
_SPEECH = [[0, 1], [1, 2], [2, 3]]
_NOISE = [[0, 1, 2, 3], *[[1, 2, 3, 4]] * 3, [4, 5]]
_PRIOR_FRAMES = 1.0


@dataclass(frozen=True, eq=False)
class Inventory:
    """The phones, which of them have the HMM of noise, and which one is silence."""

    phones: list[str]
    is_noise: Array
    silence: int

    @property
    def lengths(self) -> Array:
        return np.where(self.is_noise, len(_NOISE), len(_SPEECH))

    @cached_property
    def _kaldi_phones(self) -> list[tuple[int, int]]:
        """The base phone and place of each. Number 0 stands for the edge of an utterance."""
        return [(len(self.phones), Place.PAUSE)] + [
            (base, place)
            for base in range(len(self.phones))
            for place in ([Place.PAUSE] if base == self.silence else range(Place.PAUSE))
        ]

    @property
    def kaldi_names(self) -> list[str]:
        return ["<eps>", *(self.phones[b] + SUFFIXES[p] for b, p in self._kaldi_phones[1:])]

    def kaldi_tree(self, tree: StateTree) -> Tree:
        bases, places = np.array(self._kaldi_phones).T
        nodes = tree.nodes.tolist()
        centre = int(len(tree.questions) > 0)

        def below(node: int) -> Split | int:
            column, question, yes, no, pdf = nodes[node]
            if column < 0:
                return int(pdf)
            values = np.flatnonzero(tree.questions[question, places if column == PLACE else bases])
            key = {LEFT: 0, PLACE: 1, RIGHT: 2}[
                column
            ]  # Kaldi asks about a window of three phones.
            return Split(key, [values.tolist(), None], [below(yes), below(no)])

        def of_phones(first: int, end: int) -> Split:
            if end - first == 1:
                roots = tree.roots[first, : self.lengths[first]].tolist()
                return Split(-1, [[n] for n in range(len(roots))], list(map(below, roots)))
            middle = (first + end) // 2
            values = np.flatnonzero((first <= bases) & (bases < middle)).tolist()
            return Split(centre, [values, None], [of_phones(first, middle), of_phones(middle, end)])

        return Tree(1 + 2 * centre, centre, of_phones(0, len(self.phones)))

    def kaldi_model(self, tree: Tree, transitions: Array) -> KaldiModel:
        """Make Kaldi's model without Gaussians, from counts [pdf, position to go to]."""
        topology = {}
        tuples = []
        chances = [1.0]
        counts = (transitions + _PRIOR_FRAMES).tolist()
        for phone, (base, _) in enumerate(self._kaldi_phones[1:], 1):
            ways = _NOISE if self.is_noise[base] else _SPEECH
            states = [TopologyState(n, n, targets) for n, targets in enumerate(ways)]
            topology[phone] = [*states, TopologyState(-1, -1, [])]
            table = pdf_table(tree, phone, len(self._kaldi_phones), len(ways))
            for position, targets in enumerate(ways):
                for pdf in distinct(table[..., position].ravel()).tolist():
                    own = [counts[pdf][WIDTH if n == len(ways) else n] for n in targets]
                    tuples.append((phone, position, pdf, pdf))
                    chances += [count / sum(own) for count in own]
        return KaldiModel(topology, tuples, np.log(chances), None)

    def model(self, tree: StateTree, transitions: Array, loop_scale: float) -> AcousticModel:
        """The HMMs and their tying, without a scorer."""
        questions = self.kaldi_tree(tree)
        return model_from_kaldi(
            self.kaldi_model(questions, transitions),
            questions,
            self.kaldi_names,
            [self.phones[self.silence]],
            loop_scale,
        )
