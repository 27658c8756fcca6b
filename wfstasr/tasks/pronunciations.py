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
_PHONE_LM_ENTRIES = 30_000
_UNSPELLED_COST = 14.0  # the most that a pronunciation pays for not following the spelling


@dataclass(frozen=True)
class LexiconReport:
    words: int
    pronunciations: int
    homophones: int  # pronunciations that several words share
    unused_phones: list[str]

    def __str__(self) -> str:
        unused = f"\nphones that no word uses: {' '.join(self.unused_phones)}" * bool(
            self.unused_phones
        )
        return (
            f"{self.words:,} words, {self.pronunciations:,} pronunciations, all in the model's "
            "phones"
            f"\n{self.homophones:,} pronunciations belong to several words{unused}"
        )


class Pronunciations:
    """A model's lexicon, G2P and rules. The arguments are those of `build_graph`."""

    def __init__(
        self,
        *,
        model: ModelSource = None,
        lexicon: LexiconSource = None,
        rules: RulesSource = None,
        g2p: G2pSource = None,
    ) -> None:
        self._builder = Builder(model, lexicon, rules, g2p)
        self.model, self.lexicon = self._builder.model, self._builder.lexicon

    def lookup(self, words: Sequence[str]) -> tuple[Lexicon, list[str]]:
        """Entries for words, and which of the words were guessed."""
        entries, guessed, failed = self._builder.pronouncer.entries_for(words)
        require(not failed, unpronounceable(failed))
        return entries, guessed

    def check(self) -> LexiconReport:
        """Raises an InputError if the model cannot say all of the lexicon, under any rules."""
        lexicon, model = self.lexicon, self.model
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
        """What in a grammar may surprise its author. Mistakes in it raise an InputError."""
        return check_grammar(Grammar.of(grammar, depth), self._builder.pronouncer)

    def surface_forms(self, phrase: str) -> "list[SurfaceForm]":
        """Every way to say a phrase without pausing, the likeliest first."""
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
        """The network of a phrase's surface forms, with probabilities where it branches."""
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
                arcs[prefix[:-1]].append(
                    (f"{prefix[-1]} {share:.2g}" if share < 0.9995 else prefix[-1], state)
                )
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
        lexicon, names = self.lexicon, [f"p{n}" for n in range(len(self.model.phones))]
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
        lexicon = Lexicon.from_pronunciations([("word", phones, 1)], self.model.phones)
        recognizer = Recognizer(model=self.model, lexicon=lexicon, grammar=["word"], beam=200)
        return sum(recognizer.decode(scores, scores=True).cost for scores in recordings)

    def learn(
        self, word: str, recordings: FilePath | Iterable[FilePath]
    ) -> list[tuple[str, float]]:
        """Pronunciations that fit recordings of a word said alone, with their probabilities."""
        hearing, scores = Hearing(self.model), []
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
            if chances[n] >= 0.05 * chances.max()
        ]
