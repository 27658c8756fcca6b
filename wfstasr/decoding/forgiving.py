"""Aligning the part of a transcript that matches its audio."""

import dataclasses

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.acoustic.adaptation import PAUSE
from wfstasr.acoustic.hearing import Hearing, Speaker
from wfstasr.acoustic.model import AcousticModel
from wfstasr.acoustic.recording import Recording
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.forcing import Vocabulary, follow, in_stretches
from wfstasr.decoding.session import Session
from wfstasr.decoding.stages import Outputs
from wfstasr.errors import option
from wfstasr.graph.background import background_graph
from wfstasr.graph.build import Builder
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.script import Costs, Token
from wfstasr.results.matching import Matching
from wfstasr.results.reading import read_path
from wfstasr.results.result import Result
from wfstasr.results.timing import spread_result

_LEAST_SHARE = 0.3  # of the text or of the speech; with less of both, it is another recording's
_FEWEST_WORDS = 3  # one or two may be found in any speech
_EVEN_ODDS, _STEEPNESS = 1.6, 5.0  # in the deficits at which a whole transcript is refused


def judged(result: Result, model: AcousticModel, bests: Array) -> Result:
    """Give each word a confidence by its deficit, and then the times of its sound."""
    rules = model.units.alignment
    best = np.append(0, np.cumsum(bests, dtype=np.float64))
    words = []
    for word in result.words:
        first, end = (round(time / model.frame_seconds) for time in (word.start, word.end))
        deficit = (word.acoustic_cost + best[end] - best[first]) / model.deficit_weight
        count = len(word.phones.split()) if rules.counts_phones else end - first
        excess = deficit / max(count, 1) / rules.most_deficit - _EVEN_ODDS
        confidence = float(1 - np.tanh(_STEEPNESS * excess / 2)) / 2
        words.append(dataclasses.replace(word, confidence=confidence))
    timed = dataclasses.replace(result, words=words)
    return spread_result(timed, model.units.spread, timed)


def _followed(
    id: str,
    builder: Builder,
    tokens: list[Token],
    hearing: Hearing,
    unadapted: Recording,
    speaker: Speaker | None,
) -> tuple[Result, Matching]:
    model = builder.model
    vocabulary = Vocabulary(builder, [[token.word for token in tokens], [GARBAGE_WORD]])
    tokens = [token for token in tokens if vocabulary.has_sound(token.word)]
    costs = Costs(*model.units.alignment.forgiving_costs)
    network = vocabulary.forgiving([token.word for token in tokens], costs)

    def first_pass(recording: Recording) -> list[Array]:
        path, bests = follow(model, network, recording)
        pdfs = path.spoken_pdfs(model.units)
        pdfs = np.pad(pdfs, (0, len(bests) - len(pdfs)), constant_values=PAUSE)
        return in_stretches(pdfs, recording)

    path, bests = follow(model, network, hearing.adapted(unadapted, first_pass, speaker))
    result = read_path(id, path, vocabulary.graph, model.deficit_weight, len(bests))
    result = judged(result, model, bests)
    heard = [
        dataclasses.replace(word, word="") if word.word == GARBAGE_WORD else word
        for word in result.words
    ]
    return result, Matching(tokens, heard)


def _compared(
    id: str, builder: Builder, tokens: list[Token], recording: Recording
) -> tuple[Result, Matching]:
    """A model that writes text is left to write its own, which is then compared."""
    model = builder.model
    engine = Engine(background_graph(model, builder.lexicon), Outputs())
    result = Session(engine, model.defaults).decode_recording(id, recording)
    language = next(iter(model.units.written_languages or ()), "en")
    return dataclasses.replace(result, segments=[]), Matching(tokens, result.words, language)


def align_forgivingly(
    id: str,
    builder: Builder,
    tokens: list[Token],
    hearing: Hearing,
    unadapted: Recording,
    speaker: Speaker | None,
) -> Result:
    """Raises an InputError if next to nothing matches."""
    if builder.model.predictor:
        result, matching = _compared(id, builder, tokens, unadapted)
    else:
        result, matching = _followed(id, builder, tokens, hearing, unadapted, speaker)
    words = matching.words()
    matched, spoken = (sum(w.end - w.start for w in each) for each in (words, result.words))
    enough_words = max(_LEAST_SHARE * len(tokens), _FEWEST_WORDS)
    require(
        words and (len(words) >= enough_words or matched >= _LEAST_SHARE * spoken),
        "the transcript does not fit the audio: its words do not sound like the audio; correct it, "
        f"or add {option('force')}",
    )
    mismatches = matching.mismatches()
    warning = f"places where the transcript differs from the audio: {len(mismatches):,}"
    return dataclasses.replace(
        result,
        words=words,
        guess=" ".join(word.word for word in words),
        reached_final=True,
        warning=warning if mismatches else None,
        mismatches=mismatches,
        captions=matching.captions(),
    )
