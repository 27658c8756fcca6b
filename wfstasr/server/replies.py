"""Results as Vosk writes them, with what a grammar adds."""

import json
from typing import Any

from wfstasr.results.reading import read_arcs
from wfstasr.results.result import Result, Word
from wfstasr.server.calls import Final, Setup
from wfstasr.server.wishes import UNKNOWN


def as_vosk(fields: dict[str, Any]) -> str:
    """Some clients search the text of a reply, so its spacing is Vosk's too."""
    return json.dumps(fields, ensure_ascii=False, indent=2, separators=(",", " : "))


def meaning(result: Result) -> dict[str, Any]:
    """The fields that a grammar, a slot or voices add to a result. Plain dictation has none."""
    voice: dict[str, Any] = {}
    if result.speaker_score is not None:
        voice = {name: getattr(result, name) for name in ("accepted", "speaker", "speaker_score")}
    if result.confidence is None and not result.tags:
        return voice
    return voice | {
        "accepted": result.accepted,
        "intent": result.rule,
        "slots": result.slots,
        "confidence": result.confidence,
        "slot_confidences": {tag.name: tag.confidence for tag in result.tags},
        "choices": {
            name: [choice._asdict() for choice in choices]
            for name, choices in result.choices.items()
        },
        "guess": result.guess,
        "dictated": result.dictated,
    }


def _timed(word: Word, offset: float) -> dict[str, Any]:
    end, start = round(offset + word.end, 6), round(offset + word.start, 6)
    return {"end": end, "start": start, "word": word.word}


def _best(final: Final, text: str, with_words: bool) -> dict[str, Any]:
    if not with_words or not final.result.words:
        return {"text": text}
    words = [
        {"conf": 1.0 if word.confidence is None else word.confidence} | _timed(word, final.offset)
        for word in final.result.words
    ]
    return {"result": words, "text": text}


def _words_of(sentence: str, final: Final) -> list[Word]:
    result = final.result
    if sentence == result.text:
        return result.words
    if not result.lattice or result.segments:
        return []
    return read_arcs(result.lattice.path_of(sentence), result.lattice, final.engine.graph)


def _alternatives(final: Final, text: str, with_words: bool) -> dict[str, Any]:
    """As in Vosk, an alternative's confidence is minus its cost. Rejected speech has only one."""
    result = final.result
    costs = {text: result.cost}
    if result.accepted:
        costs = {each.text: each.cost for each in result.nbest} or costs
    listed = []
    for sentence, cost in costs.items():
        fields: dict[str, Any] = {"confidence": -cost}
        if with_words and (words := _words_of(sentence, final)):
            fields["result"] = [_timed(word, final.offset) for word in words]
        listed.append(fields | {"text": sentence})
    return {"alternatives": listed}


def final_fields(final: Final, setup: Setup, with_words: bool) -> dict[str, Any]:
    result = final.result
    text = result.text
    if setup.wish.marks_unknown and result.guess and not text:
        text = UNKNOWN
    write = _alternatives if setup.alternatives else _best
    return write(final, text, with_words) | meaning(result)
