"""One result for a recording that was cut at its silences."""

import dataclasses
import heapq
from functools import reduce

from wfstasr.language.grammar.grammar import MAX_SENTENCE_WORDS, Grammar
from wfstasr.lattice.lattice import Hypothesis
from wfstasr.results.result import Result

_MOST_LISTED_WORDS = 10_000_000  # in all the sentences of a long recording's n-best list


def _best_pairs(first: list[Hypothesis], second: list[Hypothesis], count: int) -> list[Hypothesis]:
    """Find the best ways to follow a sentence of one sorted list by one of another."""
    heap = [(each.cost + second[0].cost, n, 0) for n, each in enumerate(first)]
    found: dict[str, Hypothesis] = {}
    while heap and len(found) < count:
        cost, n, k = heapq.heappop(heap)
        a, b = first[n], second[k]
        text = f"{a.text} {b.text}".strip()
        pair = Hypothesis(
            text, cost, a.graph_cost + b.graph_cost, a.acoustic_cost + b.acoustic_cost
        )
        found.setdefault(text, pair)
        if k + 1 < len(second):
            heapq.heappush(heap, (a.cost + second[k + 1].cost, n, k + 1))
    return list(found.values())


def _nbest(segments: list[Result], count: int) -> list[Hypothesis]:
    """Combine the segments' n-best lists into one for the whole recording."""
    lists = [part.nbest for part in segments if part.nbest]
    words = sum(len(each[0].text.split()) for each in lists)
    count = min(count, max(1, _MOST_LISTED_WORDS // max(words, 1)))
    while len(lists) > 1:  # joining neighbours keeps the work on long texts from being quadratic
        groups = (lists[n : n + 2] for n in range(0, len(lists), 2))
        lists = [reduce(lambda a, b: _best_pairs(a, b, count), group) for group in groups]
    return lists[0] if lists else [Hypothesis("", 0.0, 0.0, 0.0)]


def _as_command(whole: Result, grammar: Grammar) -> Result:
    """Judge a long recording, which is accepted if any of its segments is.

    The parse is that of all the words if they make one sentence, and else the last segment's.
    An accepted result never has dictated words, which then stay in their segments.
    """
    accepted = [part for part in whole.segments if part.accepted]
    if not accepted:
        best = max(whole.segments, key=lambda part: part.confidence or 0.0, default=whole)
        dictated = any(part.dictated for part in whole.segments)
        return dataclasses.replace(
            whole,
            accepted=False,
            confidence=best.confidence or 0.0,
            dictated=dictated,
            choices=best.choices,
        )
    whole = dataclasses.replace(whole, words=[word for part in accepted for word in part.words])
    parse = None
    if len(accepted) > 1 and len(whole.words) <= MAX_SENTENCE_WORDS:
        parse = grammar.parse([word.word for word in whole.words])
    return dataclasses.replace(
        whole,
        parse=parse or accepted[-1].parse,
        confidence=min(part.confidence or 0.0 for part in accepted),
        reached_final=all(part.reached_final for part in accepted),
        choices={name: each for part in accepted for name, each in part.choices.items()},
    )


def _with_speaker(whole: Result, spoken: list[Result]) -> Result:
    """Name the speaker of a long recording if all its segments agree."""
    scores = [part.speaker_score for part in spoken if part.speaker_score is not None]
    if not scores:
        return whole
    speaker, *others = {part.speaker for part in spoken}
    return dataclasses.replace(
        whole,
        speaker=None if others else speaker,
        speaker_score=min(scores),
        accepted=any(part.accepted for part in spoken),
    )


def joined(
    id: str, segments: list[Result], duration: float, grammar: Grammar | None, nbest: int
) -> Result:
    """Join segments into a result that has the same fields as a short recording's.

    `grammar` is the grammar that judged the segments, if one did.
    """
    warnings = [f"from {part.start:.1f} s: {part.warning}" for part in segments if part.warning]
    if len(warnings) > 1:
        warnings[0] += f" (and so for {len(warnings) - 1:,} more of its segments)"
    # The alternatives are to the text, which leaves out the noises that a grammar rejected.
    spoken = [part for part in segments if part.accepted] or segments
    whole = Result(
        id=id,
        words=[word for part in segments for word in part.words],
        duration=round(duration, 6),
        cost=sum(part.cost for part in segments),
        graph_cost=sum(part.graph_cost for part in segments),
        acoustic_cost=sum(part.acoustic_cost for part in segments),
        reached_final=all(part.reached_final for part in segments),
        warning=warnings[0] if warnings else None,
        guess=" ".join(part.guess for part in segments),
        tags=[tag for part in segments for tag in part.tags],
        segments=segments,
        nbest=_nbest(spoken, nbest) if nbest else [],
        lattice=spoken[0].lattice if len(spoken) == 1 else None,
    )
    whole = _with_speaker(whole, spoken)
    return _as_command(whole, grammar) if grammar else whole
