"""What a grammar makes of a result: its parse, its tags, and whether it is accepted."""

import dataclasses

from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.grammar.parsing import Parse
from wfstasr.language.grammar.tags import Meaning, meanings
from wfstasr.lattice.confidence import Evidence, Reading
from wfstasr.results.choices import Senses, free_words, sense_of
from wfstasr.results.result import Result, Tag, Word

_LONGEST_CLASS_MEMBER = 30  # in words


def _tag(meaning: Meaning, words: list[Word], at: float) -> Tag:
    """Give a meaning its words and times. One that covers no words is placed `at` that time."""
    covered = [word for word in words[meaning.start : meaning.end] if word.word != GARBAGE_WORD]
    confidences = [word.confidence for word in covered if word.confidence is not None]
    return Tag(
        tag=meaning.tag,
        name=meaning.name,
        value=meaning.value,
        words=" ".join(word.word for word in covered),
        start=covered[0].start if covered else at,
        end=covered[-1].end if covered else at,
        confidence=min(confidences, default=None),
    )


def _tags(parse: Parse, words: list[Word]) -> list[Tag]:
    found = meanings(parse, [word.word for word in words])
    return [
        _tag(meaning, words, words[meaning.start - 1].end if meaning.start else 0.0)
        for meaning in found
    ]


def with_confidences(result: Result, evidence: Evidence) -> Result:
    """Return a copy of the result in which each spoken word has a confidence."""
    words = [
        w if w.word == GARBAGE_WORD else dataclasses.replace(w, confidence=evidence.of_word(w))
        for w in result.words
    ]
    return dataclasses.replace(result, words=words)


def parsed(result: Result, senses: Senses, evidence: Evidence) -> Result:
    """Return the result with its parse, its tags and its confidence, and without any garbage."""
    words = result.words
    texts = [word.word for word in words]
    parse = senses.grammar.parse(texts) if result.reached_final else None
    spoken = [word for word in words if word.word != GARBAGE_WORD]
    guess = " ".join(word.word for word in spoken)
    confidence = 0.0
    choices = {}
    if parse and spoken:
        own = sense_of(parse, texts, senses.is_only_rule)
        rivals = senses.rivals(guess, own, evidence.sentences)
        slots = [range(each.start, each.end) for each in meanings(parse, texts)]
        reading = Reading(free_words(parse), max(parse.cost, 0), slots, rivals.posteriors())
        confidence = evidence.of_sentence(words, reading)
        choices = rivals.choices()
    return dataclasses.replace(
        result,
        words=spoken,
        guess=guess,
        confidence=confidence,
        parse=parse,
        tags=_tags(parse, words) if parse else [],
        choices=choices,
    )


def accepted(result: Result, threshold: float) -> Result:
    """Keep a parsed result if its confidence is high enough, and otherwise only its guess."""
    if (result.confidence or 0) >= threshold:
        return result
    return rejected(result)


def rejected(result: Result) -> Result:
    # The warning goes too, since it is normal for rejected speech to reach no final state.
    return dataclasses.replace(result, words=[], parse=None, tags=[], accepted=False, warning=None)


def with_classes(result: Result, grammar: Grammar, classes: list[str]) -> Result:
    """Tag the longest runs of words that an n-gram model's classes match."""
    tags: list[Tag] = []
    start = 0
    while start < len(result.words):
        words = result.words[start : start + _LONGEST_CLASS_MEMBER]
        parses = filter(
            None, (grammar.parse([word.word for word in words], name) for name in classes)
        )
        parse = max(parses, key=lambda parse: parse.end, default=None)
        if parse:
            inner = _tags(parse, words)
            whole = _tag(Meaning(parse.rule, parse.rule, "", 0, parse.end), words, 0.0)
            tags += inner
            if not any(tag.name == parse.rule for tag in inner):
                tags.append(dataclasses.replace(whole, value=whole.words))
            start += parse.end
        else:
            start += 1
    words = [word for word in result.words if word.word != GARBAGE_WORD]
    return dataclasses.replace(result, words=words, tags=tags)
