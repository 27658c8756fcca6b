"""Why a sentence was not recognised."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.options import SearchOptions
from wfstasr._core.words import caseless, plain_words
from wfstasr.acoustic.frames import Scores, utterance_of
from wfstasr.acoustic.hearing import Hearing
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.session import Session
from wfstasr.decoding.stages import Outputs
from wfstasr.errors import InputError, some_of
from wfstasr.evaluation.columns import in_columns
from wfstasr.features.running import LONG_SECONDS
from wfstasr.formats.files import FilePath
from wfstasr.formats.utterances import Utterance
from wfstasr.graph.graph import Graph
from wfstasr.graph.word_model import own_word_model
from wfstasr.language.word_model import WordModel
from wfstasr.results.result import Result
from wfstasr.tasks.alignment import Aligner
from wfstasr.tasks.recognizer import Recognizer

_UNKNOWN_COST = 25.0  # of a word that G has no way to say
_MOST_BEAM, _MOST_ACTIVE = 60, 100_000


class Cost(NamedTuple):
    """In the units of the beam. `language` is None if G's costs cannot be told word by word."""

    word: str
    start: float
    end: float
    acoustic: float
    language: float | None


@dataclass(frozen=True)
class Costs:
    """A sentence's best path. The totals include its pauses, transitions and end."""

    words: list[Cost]
    acoustic: float
    graph: float | None

    @property
    def total(self) -> float:
        return self.acoustic + (self.graph or 0)


@dataclass(frozen=True)
class Explanation:
    """`cause` is none, lexicon, vocabulary, grammar, rejection, search, model or audio."""

    cause: str
    message: str
    heard: str
    options: SearchOptions | None = None  # that mend a search error
    costs: dict[str, Costs] = field(default_factory=dict)  # of "said" and of "best"

    def _rows(self) -> list[list[str]]:
        def cells(name: str, *numbers: float | None) -> list[str]:
            return [name, *("" if number is None else f"{number:.1f}" for number in numbers)]

        sides = [list(costs.words) for costs in self.costs.values()]
        rows = [["time", *(cell for name in self.costs for cell in (name, "acoustic", "LM"))]]
        while any(sides):
            first = min((side[0] for side in sides if side), key=lambda cost: cost.end)
            rows.append([f"{first.start:.2f}"])
            for side in sides:
                cost = (
                    side.pop(0)
                    if side and (side[0].start < (first.start + first.end) / 2 or side[0] is first)
                    else None
                )
                rows[-1] += cells(cost.word, cost.acoustic, cost.language) if cost else [""] * 3
        totals = (
            cells("(whole path)", costs.acoustic, costs.graph) for costs in self.costs.values()
        )
        return [*rows, ["", *(cell for side in totals for cell in side)]]

    def __str__(self) -> str:
        text = f"heard: {self.heard or '(nothing)'}\n{self.message}"
        return f"{text}\n\n{in_columns(self._rows())}" if self.costs else text


def _quoted(words: list[str]) -> str:
    return some_of([f"'{word}'" for word in words], 10)


def _impossible(graph: Graph, words: list[str]) -> tuple[str, str] | None:
    """The cause and the message, if the graph has no path for these words."""
    numbers = graph.labels.find(words)
    absent = [
        word
        for word, is_in in zip(words, np.isin(numbers, graph.labels.word_of_label))
        if not is_in and not graph.spelled_label
    ]
    if graph.grammar and graph.follows_grammar and not graph.grammar.parse(words):
        read, expected = graph.grammar.departure(words)
        place = f"after '{' '.join(words[:read])}'" if read else "at the start"
        found = f"has '{words[read]}'" if read < len(words) else "ends"
        allowed = _quoted(expected) if expected else "nothing more"
        return "grammar", (
            f"The sentence is outside the grammar: {place} it {found}, where the grammar "
            f"allows {allowed}. Add it to a rule."
        )
    if unknown := [word for word in absent if graph.lexicon and not graph.lexicon.lookup(word)]:
        return (
            "lexicon",
            f"The lexicon lacks {_quoted(unknown)}. Add such words with --add-words.",
        )
    if absent:
        return (
            "vocabulary",
            f"The language model lacks {_quoted(absent)}. Add such words with --add-words.",
        )
    return None


class _Trial:
    """One utterance, to be searched and aligned again and again."""

    def __init__(self, session: Session, utterance: Utterance, scores: Scores) -> None:
        self._graph = graph = session.engine.graph
        self._options = session.options
        self._session = dataclasses.replace(
            session, engine=Engine(graph, Outputs(confidence=False))
        )
        hearing = Hearing(graph.model, scores)
        recording = hearing.hear(utterance, self._session.first_pass)
        too_long = f"explain takes from one frame to {LONG_SECONDS} seconds; cut out the sentence"
        require(not recording.is_empty and not recording.is_long, too_long)
        self._scores = recording.all_scores()
        require(len(self._scores) * graph.model.frame_seconds <= LONG_SECONDS, too_long)
        self._aligner = Aligner.like(graph)

    def decode(self, options: SearchOptions) -> Result:
        session = dataclasses.replace(self._session, options=options)
        search = session.search("")
        search.advance([self._scores])
        return session.finish(search)

    @cached_property
    def _word_model(self) -> WordModel | None:
        return own_word_model(self._graph, _UNKNOWN_COST)

    def costs(self, text: str) -> Costs:
        graph, weight, words = self._graph, self._options.lm_weight, text.split()
        path = self._aligner.align(self._scores, text, scores=True, force=True)
        each, total = [], None
        if graph.grammar and graph.follows_grammar:
            total = parse.cost if (parse := graph.grammar.parse(words)) else np.inf
        elif self._word_model:
            is_spelled = [*(self._word_model.numbers(words) < 0), False]
            each = [
                cost + (graph.letter_cost * len(word) if spelled else 0)
                for cost, word, spelled in zip(
                    self._word_model.costs(words), [*words, ""], is_spelled
                )
            ]
            total = sum(each)
        rows = [
            Cost(
                word.word,
                word.start,
                word.end,
                word.acoustic_cost / weight,
                each[n] if each else None,
            )
            for n, word in enumerate(path.words)
        ]
        rest = path.graph_cost + self._options.word_penalty * len(words)
        return Costs(rows, path.acoustic_cost / weight, None if total is None else total + rest)


def _wider(options: SearchOptions) -> SearchOptions:
    beam = min(_MOST_BEAM, np.floor(options.beam * 1.15 + 1))
    return options.changed(
        beam=float(beam),
        max_active=max(options.max_active, min(_MOST_ACTIVE, int(options.max_active * 1.5) + 10)),
    )


def _model_error(said: Costs, best: Costs) -> str:
    acoustic = said.acoustic - best.acoustic
    if said.graph is None or best.graph is None:
        return (
            "Model error: no wider beam finds the sentence. Its acoustic cost is "
            f"{acoustic:+.1f} against the best path's."
        )
    graph = said.graph - best.graph
    fix = (
        "Make it likelier in the language model or grammar, or lower --lm-weight."
        if graph > acoustic
        else "Check the recording and the words' pronunciations."
    )
    return (
        "Model error: another sentence scores better, so no beam would help. Against it, "
        f"the sentence costs {acoustic:+.1f} in acoustics and {graph:+.1f} in the graph. "
        f"{fix}"
    )


def explain(
    recognizer: Recognizer,
    source: FilePath | Array,
    text: str,
    *,
    sample_rate: int | None = None,
    scores: Scores = False,
) -> Explanation:
    """Why `recognizer` does not hear `text` in one utterance, given as for `Recognizer.decode`."""
    graph, options, words = recognizer.graph, recognizer.options, plain_words(text)
    require(words, "say which words were spoken")
    utterance = utterance_of(source, graph.model, sample_rate)
    trial, text = _Trial(recognizer.session(), utterance, scores), " ".join(words)
    result = trial.decode(options)
    fine = Explanation("none", "That is what was said.", result.guess)

    def verdict(cause: str, message: str) -> Explanation:
        return dataclasses.replace(fine, cause=cause, message=message)

    def is_right(result: Result) -> bool:
        return caseless(result.guess) == caseless(text) and result.reached_final

    if is_right(result):
        return (
            fine
            if result.accepted
            else verdict(
                "rejection",
                f"The words are right, but their confidence {result.confidence:.3f} is below "
                f"--threshold {options.threshold:g}.",
            )
        )
    if impossible := _impossible(graph, words):
        return verdict(*impossible)
    try:
        said = trial.costs(text)
    except InputError as error:
        return verdict("audio", f"The sentence cannot be aligned: {error}.")
    while options.beam < _MOST_BEAM and (
        said.graph is None or not result.reached_final or said.total < result.cost
    ):
        options = _wider(options)
        if is_right(result := trial.decode(options)):
            beam_alone = recognizer.options.changed(beam=options.beam)
            options = beam_alone if is_right(trial.decode(beam_alone)) else options
            flags = f"--beam {options.beam:g}"
            flags += f" --max-active {options.max_active}" * (options != beam_alone)
            message = f"Search error: the right path was pruned. {flags} finds it."
            return dataclasses.replace(verdict("search", message), options=options)
    best = trial.costs(result.guess)
    return dataclasses.replace(
        verdict("model", _model_error(said, best)), costs={"said": said, "best": best}
    )
