"""What follows search, in order: rescore, decide, confidence, parse, accept, name the speaker.

A stage takes a draft and returns the next one. `stages_for` lists those that a graph needs.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from wfstasr._core.arrays import require
from wfstasr._core.words import caseless
from wfstasr.decoding.neural_rescoring import NeuralRescorer, SpeechRescorer
from wfstasr.decoding.search import Draft
from wfstasr.decoding.speakers import SpeakerCheck
from wfstasr.formats.openfst import Fst
from wfstasr.graph.graph import Graph
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.kinds import Commands, NgramsWithSlots
from wfstasr.language.ngram.evaluation import KenModel
from wfstasr.lattice.lattice import MAX_NBEST
from wfstasr.lattice.rescoring import Rescorer, rerank
from wfstasr.results.choices import Senses
from wfstasr.results.commands import accepted, parsed, with_classes, with_confidences
from wfstasr.results.reading import read_arcs
from wfstasr.results.result import Result

Stage = Callable[[Draft], Draft]
SentenceCost = Callable[[str], float]

_RERANKED = 100  # sentences, where the caller has not asked for a number


@dataclass(frozen=True)
class Outputs:
    """What a caller wants beyond the best path. See `Recognizer` for each."""

    confidence: bool = True
    lattices: bool = False
    nbest: int = 0
    minimum_risk: bool = False
    rescore: Fst | KenModel | NeuralRescorer | SentenceCost | None = None
    speakers: SpeakerCheck | None = None

    def __post_init__(self) -> None:
        require(0 <= self.nbest <= MAX_NBEST, f"nbest must be from 0 to {MAX_NBEST:,}")

    @property
    def use_lattice(self) -> bool:
        return bool(self.lattices or self.nbest or self.minimum_risk or self.rescore)

    @property
    def use_audio(self) -> bool:
        return isinstance(self.rescore, SpeechRescorer) or self.speakers is not None

    @property
    def second_lm(self) -> Fst | KenModel | None:
        return self.rescore if isinstance(self.rescore, Fst | KenModel) else None


def _with(draft: Draft, result: Result, **changes: Any) -> Draft:
    return dataclasses.replace(draft, result=dataclasses.replace(result, **changes))


def _replace_lm(rescorer: Rescorer, draft: Draft) -> Draft:
    assert draft.lattice
    lattice = rescorer(draft.lattice).pruned(draft.options.lattice_beam)
    return dataclasses.replace(draft, lattice=lattice)


def _rerank(cost_of: SentenceCost, count: int, draft: Draft) -> Draft:
    assert draft.lattice
    return dataclasses.replace(draft, ranking=rerank(draft.lattice.nbest(count), cost_of))


def _rerank_by_network(rescorer: NeuralRescorer, count: int, draft: Draft) -> Draft:
    assert draft.lattice
    ranking = rescorer.reranked(draft.lattice.nbest(count), draft.samples, draft.options)
    return dataclasses.replace(draft, ranking=ranking)


def _list_alternatives(outputs: Outputs, draft: Draft) -> Draft:
    assert draft.lattice
    nbest = (draft.ranking or draft.lattice.nbest(outputs.nbest)) if outputs.nbest else []
    return _with(
        draft,
        draft.result,
        nbest=nbest[: outputs.nbest],
        lattice=draft.lattice if outputs.lattices else None,
    )


def _decide(graph: Graph, by_risk: bool, draft: Draft) -> Draft:
    """Take the words from the lattice, since the search's best path may no longer be the best."""
    lattice = draft.lattice
    assert lattice
    if draft.ranking:
        lattice = lattice.of_sentences(draft.ranking[: _RERANKED if by_risk else 1])
    words = read_arcs(lattice.minimum_risk_arcs() if by_risk else lattice.path_of(), lattice, graph)
    best = (draft.ranking or lattice.nbest(1))[0]
    return _with(
        draft,
        draft.result,
        words=words,
        guess=" ".join(word.word for word in words),
        trace=None,
        cost=best.cost,
        graph_cost=best.graph_cost,
        acoustic_cost=best.acoustic_cost,
    )


def _judge_words(draft: Draft) -> Draft:
    assert draft.evidence
    return dataclasses.replace(draft, result=with_confidences(draft.result, draft.evidence))


def _respell(spellings: Mapping[str, str], draft: Draft) -> Draft:
    """Write the words that were spelled out as the list of hotwords has them."""
    words = list(draft.result.words)
    for number, word in enumerate(words):
        if not word.pronunciation and (listed := spellings.get(caseless(word.word))):
            words[number] = dataclasses.replace(word, word=listed)
    return _with(draft, draft.result, words=words, guess=" ".join(word.word for word in words))


def _parse(senses: Senses, draft: Draft) -> Draft:
    assert draft.evidence
    return dataclasses.replace(draft, result=parsed(draft.result, senses, draft.evidence))


def _accept(draft: Draft) -> Draft:
    return dataclasses.replace(draft, result=accepted(draft.result, draft.options.threshold))


def _tag_slots(grammar: Grammar, classes: list[str], draft: Draft) -> Draft:
    return dataclasses.replace(draft, result=with_classes(draft.result, grammar, classes))


def stages_for(
    graph: Graph, outputs: Outputs, rescorer: Rescorer | None, spellings: Mapping[str, str]
) -> list[Stage]:
    """The stages for a graph's results. `spellings` has the hotwords by their caseless form."""
    stages: list[Stage] = []
    language = graph.language
    if rescorer:
        stages.append(partial(_replace_lm, rescorer))
    if callable(outputs.rescore):
        stages.append(partial(_rerank, outputs.rescore, outputs.nbest or _RERANKED))
    if isinstance(outputs.rescore, NeuralRescorer):
        count = max(outputs.nbest, outputs.rescore.sentences)
        stages.append(partial(_rerank_by_network, outputs.rescore, count))
    if outputs.nbest or outputs.lattices:
        stages.append(partial(_list_alternatives, outputs))
    if outputs.rescore or outputs.minimum_risk:
        stages.append(partial(_decide, graph, outputs.minimum_risk))
    if outputs.confidence or graph.follows_grammar:
        stages.append(_judge_words)
    if spellings and graph.spelled_label:
        stages.append(partial(_respell, spellings))
    if isinstance(language, Commands):
        stages += [partial(_parse, Senses(language.grammar)), _accept]
    if isinstance(language, NgramsWithSlots) and language.grammar:
        classes = language.grammar.classes_of(language.ngrams)
        stages.append(partial(_tag_slots, language.grammar, classes))
    if outputs.speakers:
        stages.append(outputs.speakers)
    return stages
