"""Looking up, checking, drawing and learning pronunciations for a model."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.frames import utterances_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.acoustic.load import ModelSource
from wfstasr.errors import InputError
from wfstasr.formats.dot import Diagram
from wfstasr.formats.files import FilePath
from wfstasr.graph.build import Builder, RulesSource
from wfstasr.graph.hcl import own_hcl
from wfstasr.language.grammar.grammar import Grammar, GrammarSource
from wfstasr.language.ngram.training import train
from wfstasr.lexicon.g2p.model import Guess
from wfstasr.lexicon.grammar_check import GrammarReport, check_grammar
from wfstasr.lexicon.guessing import G2pSource, unpronounceable
from wfstasr.lexicon.lexicon import MAX_PHONES_PER_WORD, Lexicon
from wfstasr.lexicon.load import LexiconSource
from wfstasr.tasks.recognizer import Recognizer

if TYPE_CHECKING:
    from wfstasr.lexicon.rewriting import SurfaceForm

_CANDIDATES = 20
_LEAST_SHARE = 0.05  # of the best learnt pronunciation's probability, for another to be listed
_PHONE_LM_ENTRIES = 30_000
_UNSPELLED_COST = 14.0  # the most that a pronunciation pays for not following the spelling


@dataclass(frozen=True)
class LexiconReport:
    """The size of a lexicon that the model can say all of. Print it for a summary.

    Attributes:
        words, pronunciations: How many it has.
        homophones: How many pronunciations belong to several words.
        unused_phones: The model's phones that no word or pause uses.
    """

    words: int
    pronunciations: int
    homophones: int
    unused_phones: list[str]

    def __str__(self) -> str:
        counts = f"{self.words:,} words, {self.pronunciations:,} pronunciations"
        lines = [
            f"{counts}, all in the model's phones",
            f"{self.homophones:,} pronunciations belong to several words",
        ]
        if self.unused_phones:
            lines.append(f"phones that no word uses: {' '.join(self.unused_phones)}")
        return "\n".join(lines)


class Pronunciations:
    """Answers questions about how a model says words, by its lexicon, G2P and rules.

    Args:
        model, lexicon, rules, g2p: As for `build_graph`.

    Attributes:
        model: The acoustic model.
        lexicon: The whole lexicon.

    Raises:
        InputError: If a file is bad, or the lexicon has phones that the model lacks.

    Example:
        >>> import wfstasr
        >>> entries, guessed = wfstasr.Pronunciations().lookup(["kitchen"])
        >>> entries.pronunciation(0), guessed
        ('K IH CH AH N', [])
    """

    def __init__(
        self,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        g2p: G2pSource = None,
    ) -> None:
        self._builder = Builder(model, lexicon, rules, g2p)
        self.model = self._builder.model
        self.lexicon = self._builder.lexicon

    def lookup(self, words: Sequence[str]) -> tuple[Lexicon, list[str]]:
        """Look words up, and guess those that the lexicon lacks.

        Returns:
            A lexicon of just these words, and a list of those that were guessed.

        Raises:
            InputError: If a word cannot be pronounced.
        """
        entries, guessed, failed = self._builder.pronouncer.entries_for(words)
        require(not failed, unpronounceable(failed))
        return entries, guessed

    def check(self) -> LexiconReport:
        """Check that the model can say all of the lexicon, and count its entries.

        Raises:
            InputError: If the model cannot say an entry, as it stands or as the rules change it.
        """
        lexicon = self.lexicon
        model = self.model
        own_hcl(model.units, lexicon, 0, self._builder.rules)
        sharing = Counter(map(lexicon.phones_of, range(len(lexicon))))
        unused = np.setdiff1d(
            np.arange(len(model.phones)), np.append(lexicon.phones, model.units.pauses.phones)
        )
        return LexiconReport(
            len(lexicon.words),
            len(lexicon),
            sum(n > 1 for n in sharing.values()),
            [model.phones[n] for n in unused],
        )

    def check_grammar(self, grammar: GrammarSource, *, depth: int | None = None) -> GrammarReport:
        """Report what in a grammar may surprise its author, such as guessed words.

        Args:
            grammar, depth: As for `build_graph`.

        Raises:
            InputError: If the grammar has a mistake.
        """
        return check_grammar(Grammar.of(grammar, depth), self._builder.pronouncer)

    def surface_forms(self, phrase: str) -> "list[SurfaceForm]":
        """List every way to say a phrase without pausing, the likeliest first.

        Raises:
            InputError: If the phrase is empty, or a word cannot be pronounced.
        """
        from wfstasr.lexicon.rewriting import surface_forms

        words = phrase.split()
        require(words, "give some words")
        entries, _ = self.lookup(list(dict.fromkeys(words)))
        choices = [
            [(entries.phones_of(n), math.exp(-entries.cost[n])) for n in entries.numbers_of(w)]
            for w in words
        ]
        return surface_forms(choices, self._builder.rules, self.model.phones)

    def draw(self, phrase: str) -> Diagram:
        """Draw a phrase's surface forms as one acceptor, with probabilities where it branches.

        Raises:
            InputError: If the phrase is empty, or a word cannot be pronounced.
        """
        # This is the probability of each prefix. An empty phone stands for the end of a form.
        mass: Counter[tuple[str, ...]] = Counter()
        for form in self.surface_forms(phrase):
            phones = (*form.phones.split(), "")
            for length in range(len(phones) + 1):
                mass[phones[:length]] += form.probability  # type: ignore[assignment]
        arcs: dict[tuple[str, ...], list[tuple[str, int]]] = {prefix: [] for prefix in mass}
        states: dict[tuple[tuple[str, int], ...], int] = {}
        for prefix in sorted(mass, key=len, reverse=True):  # equal endings share their states
            state = states.setdefault(tuple(sorted(arcs[prefix])), len(states))
            if prefix:
                share = mass[prefix] / mass[prefix[:-1]]
                label = f"{prefix[-1]} {share:.2g}" if share < 0.9995 else prefix[-1]
                arcs[prefix[:-1]].append((label, state))
        # State 0 comes after the empty phone, so the states that lead to it are the final ones.
        ends = [
            state for leaving, state in states.items() if any(target == 0 for _, target in leaving)
        ]
        drawn = [
            (state, target, label)
            for leaving, state in states.items()
            for label, target in leaving
            if target
        ]
        return Diagram.of(drawn, len(states) - 1, ends)

    def _heard_freely(self, recordings: list[Array]) -> list[tuple[int, ...]]:
        """The phones of each recording, by a loop of phones with the lexicon's phonotactics."""
        lexicon = self.lexicon
        names = [f"p{n}" for n in range(len(self.model.phones))]
        numbers = range(0, len(lexicon), 1 + len(lexicon) // _PHONE_LM_ENTRIES)
        lm = train(
            [" ".join(names[p] for p in lexicon.phones_of(n)) for n in numbers], order=2, raw=True
        )
        loop = Lexicon.from_pronunciations(
            [(name, [n], 1) for n, name in enumerate(names)], self.model.phones
        )
        recognizer = Recognizer(
            model=self.model, lexicon=loop, lm=lm, word_penalty=0, confidence=False
        )
        results = (recognizer.decode(scores, scores=True) for scores in recordings)
        return [tuple(names.index(word.word) for word in result.words) for result in results]

    def _costs(self, phones: tuple[int, ...], recordings: list[Array]) -> float:
        """What it costs in all to hear these phones in each recording's scores."""
        lexicon = Lexicon.from_pronunciations([("word", phones, 1)], self.model.phones)
        recognizer = Recognizer(model=self.model, lexicon=lexicon, grammar=["word"], beam=200)
        return sum(recognizer.decode(scores, scores=True).cost for scores in recordings)

    def learn(
        self, word: str, recordings: FilePath | Iterable[FilePath]
    ) -> list[tuple[str, float]]:
        """Find the pronunciations that fit recordings of a word said alone.

        Args:
            word: Its spelling, which counts as evidence too.
            recordings: Files or folders, as `Recognizer.decode_all` takes them.

        Returns:
            Strings of phones with their probabilities, the likeliest first.

        Raises:
            InputError: If a recording is bad, or none has speech.
        """
        hearing = Hearing(self.model)
        scores = []
        for utterance in utterances_of(recordings, self.model):
            # One word is too little speech to adapt to its speaker by.
            recording = hearing.unadapted(utterance)
            require(not recording.is_empty, f"{utterance.id}: it is shorter than one frame")
            scores.append(recording.all_scores())
        require(scores, "give at least one recording")
        guesses: list[Guess] = self._builder.pronouncer.guess([word], _CANDIDATES, least=0)[0]
        guesses += [(self.lexicon.phones_of(n), 1.0) for n in self.lexicon.numbers_of(word)]
        priors = {
            p: _UNSPELLED_COST
            for p in self._heard_freely(scores)
            if 0 < len(p) <= MAX_PHONES_PER_WORD
        }
        if not priors:
            raise InputError("no speech was heard in the recordings")
        priors |= {phones: min(-math.log(chance), _UNSPELLED_COST) for phones, chance in guesses}
        costs = np.array([prior + self._costs(phones, scores) for phones, prior in priors.items()])
        chances = np.exp(costs.min() - costs) / np.exp(costs.min() - costs).sum()
        spelled = [" ".join(self.model.phones[p] for p in phones) for phones in priors]
        return [
            (spelled[n], float(chances[n]))
            for n in np.argsort(costs)
            if chances[n] >= _LEAST_SHARE * chances.max()
        ]
