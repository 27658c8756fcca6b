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
from wfstasr.errors import InputError, option, some_of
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
_MOST_BEAM = 60  # or three times the model's own, if that is more
_MOST_ACTIVE = 100_000


class Cost(NamedTuple):
    """What one word of a path costs, in the units of the beam.

    Attributes:
        word: The word.
        start, end: Its times, in seconds.
        acoustic: Its acoustic cost, divided by the LM weight.
        language: Its cost in G, or None if G's costs cannot be told word by word.
    """

    word: str
    start: float
    end: float
    acoustic: float
    language: float | None


@dataclass(frozen=True)
class Costs:
    """What a sentence's best path costs. The totals include its pauses, transitions and end.

    Attributes:
        words: The costs of each word.
        acoustic: The whole acoustic cost, divided by the LM weight.
        graph: The whole graph cost, or None if the graph no longer has its G.
    """

    words: list[Cost]
    acoustic: float
    graph: float | None

    @property
    def total(self) -> float:
        return self.acoustic + (self.graph or 0)


def _cells(name: str, acoustic: float, language: float | None) -> list[str]:
    return [name, f"{acoustic:.1f}", "" if language is None else f"{language:.1f}"]


def _side_by_side(sentences: dict[str, Costs]) -> list[list[str]]:
    """A table of the sentences' costs, in which words at about the same time share a row."""
    heading = ["time"]
    totals = [""]
    for name, costs in sentences.items():
        heading += [name, "acoustic", "LM"]
        totals += _cells("(whole path)", costs.acoustic, costs.graph)
    rows = []
    sides = [list(costs.words) for costs in sentences.values()]
    while any(sides):
        first = min((side[0] for side in sides if side), key=lambda cost: cost.end)
        middle = (first.start + first.end) / 2
        row = [f"{first.start:.2f}"]
        for side in sides:
            if side and (side[0] is first or side[0].start < middle):
                cost = side.pop(0)
                row += _cells(cost.word, cost.acoustic, cost.language)
            else:
                row += ["", "", ""]
        rows.append(row)
    return [heading, *rows, totals]


@dataclass(frozen=True)
class Explanation:
    """What `explain` found. Print it for the message and any table of costs.

    Attributes:
        cause: One of none, lexicon, vocabulary, grammar, rejection, search, model and audio.
        message: The cause in words, and what to do about it.
        heard: The words of the recognizer's best path.
        options: For a search error, options that mend it.
        costs: For a model error, the costs of the sentence "said" and of the "best" one.
    """

    cause: str
    message: str
    heard: str
    options: SearchOptions | None = None
    costs: dict[str, Costs] = field(default_factory=dict)

    def __str__(self) -> str:
        text = f"heard: {self.heard or '(nothing)'}\n{self.message}"
        return f"{text}\n\n{in_columns(_side_by_side(self.costs))}" if self.costs else text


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
    fix = f"Add such words with {option('add_words', ...)}."
    if unknown := [word for word in absent if graph.lexicon and not graph.lexicon.lookup(word)]:
        return "lexicon", f"The lexicon lacks {_quoted(unknown)}. {fix}"
    if absent:
        return "vocabulary", f"The language model lacks {_quoted(absent)}. {fix}"
    return None


class _Trial:
    """One utterance, to be searched and aligned again and again."""

    def __init__(self, session: Session, utterance: Utterance, scores: Scores) -> None:
        self._graph = graph = session.engine.graph
        self._options = session.options
        self._session = dataclasses.replace(
            session, engine=Engine(graph, Outputs(confidence=False), repeats=True)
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

    def _language_costs(self, words: list[str]) -> tuple[list[float], float | None]:
        """What G makes each word cost, if that can be told, and what it makes them all cost."""
        graph = self._graph
        if graph.grammar and graph.follows_grammar:
            parse = graph.grammar.parse(words)
            return [], parse.cost if parse else np.inf
        if not self._word_model:
            return [], None
        each = self._word_model.costs(words)
        for spelled in np.flatnonzero(self._word_model.numbers(words) < 0).tolist():
            each[spelled] += graph.letter_cost * len(words[spelled])
        return each, sum(each)

    def costs(self, text: str) -> Costs:
        """The costs of a sentence's best path. Raises an InputError if it cannot be aligned."""
        weight = self._options.lm_weight
        words = text.split()
        path = self._aligner.align(self._scores, text, scores=True, force=True)
        each, total = self._language_costs(words)
        rows = []
        for number, word in enumerate(path.words):
            language = each[number] if each else None
            rows.append(
                Cost(word.word, word.start, word.end, word.acoustic_cost / weight, language)
            )
        if total is not None:
            penalty = self._options.word_penalty - self._graph.word_bonus
            total += path.graph_cost + penalty * len(words)
        return Costs(rows, path.acoustic_cost / weight, total)


def _wider(options: SearchOptions, most_beam: float) -> SearchOptions:
    beam = min(most_beam, np.floor(options.beam * 1.15 + 1))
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
        f"Make it likelier in the language model or grammar, or lower {option('lm_weight', ...)}."
        if graph > acoustic
        else "Check the recording and the words' pronunciations."
    )
    return (
        "Model error: another sentence scores better, so no beam would help. Against it, "
        f"the sentence costs {acoustic:+.1f} in acoustics and {graph:+.1f} in the graph. "
        f"{fix}"
    )


def _search_error(given: SearchOptions, mending: SearchOptions) -> str:
    changes = [option("beam", mending.beam, f"--beam {mending.beam:g}")]
    if mending.max_active != given.max_active:
        changes.append(option("max_active", mending.max_active))
    return f"Search error: the right path was pruned. {' '.join(changes)} finds it."


def explain(
    recognizer: Recognizer,
    source: FilePath | Array,
    text: str,
    *,
    sample_rate: int | None = None,
    scores: Scores = False,
) -> Explanation:
    """Say why a recognizer does not hear a sentence in an utterance of up to a minute.

    Args:
        recognizer: The recognizer, with the graph and options to examine.
        text: What was said. Punctuation and letter case do not matter.
        source, sample_rate, scores: As for `Recognizer.decode`.

    Returns:
        The cause, and what to do about it.

    Raises:
        InputError: If the input is bad, empty or too long, or the text has no words.

    Example:
        >>> import wfstasr
        >>> asr = wfstasr.Recognizer(grammar=["turn off the light"])
        >>> wfstasr.explain(asr, "examples/kitchen.wav", "turn on the light in the kitchen").cause
        'grammar'
    """
    words = plain_words(text)
    require(words, "say which words were spoken")
    text = " ".join(words)
    session = recognizer.session()
    graph = session.engine.graph
    options = session.options
    trial = _Trial(session, utterance_of(source, graph.model, sample_rate), scores)
    result = trial.decode(options)
    fine = Explanation("none", "That is what was said.", result.guess)

    def verdict(cause: str, message: str) -> Explanation:
        return dataclasses.replace(fine, cause=cause, message=message)

    def is_right(result: Result) -> bool:
        return caseless(result.guess) == caseless(text) and result.reached_final

    if is_right(result):
        if result.accepted:
            return fine
        threshold = option("threshold", options.threshold, f"--threshold {options.threshold:g}")
        return verdict(
            "rejection",
            f"The words are right, but their confidence {result.confidence:.3f} is below "
            f"{threshold}.",
        )
    if impossible := _impossible(graph, words):
        return verdict(*impossible)
    try:
        said = trial.costs(text)
    except InputError as error:
        return verdict("audio", f"The sentence cannot be aligned: {error}.")
    most_beam = max(_MOST_BEAM, 3 * session.engine.graph.model.defaults.beam)
    while options.beam < most_beam and (
        said.graph is None or not result.reached_final or said.total < result.cost
    ):
        options = _wider(options, most_beam)
        if is_right(result := trial.decode(options)):
            beam_alone = session.options.changed(beam=options.beam)
            if is_right(trial.decode(beam_alone)):
                options = beam_alone
            message = _search_error(session.options, options)
            return dataclasses.replace(verdict("search", message), options=options)
    best = trial.costs(result.guess)
    return dataclasses.replace(
        verdict("model", _model_error(said, best)), costs={"said": said, "best": best}
    )
