"""Pairing the words that were heard with those of a transcript, and listing where they differ."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel

from wfstasr.formats.scripts import CUE_END
from wfstasr.language.script import Token, key_of
from wfstasr.language.written.text import sayable_forms
from wfstasr.results.cues import ends_sentence
from wfstasr.results.parts import Caption, Mismatch, Word

_FEW_WORDS = 3  # a gap of more is a passage, and one of fewer a slip
_SHORTEST_RUN = 5  # words; any text has a few in common with any speech
_SLIP_SECONDS = 2.0
_PAUSE_SECONDS = 0.25
_SHORTEST_SPEECH = 0.12
_LONGEST_JOINED = 20  # letters
_ALIKE = 70  # percent of the letters


class Pair(NamedTuple):
    """A token's number, and the words `first:end` that were heard for it."""

    token: int
    first: int
    end: int


class Matching:
    """Matches tokens with heard words, among which any garbage has no text.

    Args:
        language: For a model that wrote its own text, the language in which numbers may have been
            spelled out. Words that are nearly alike then count too.
    """

    def __init__(self, tokens: list[Token], heard: list[Word], language: str | None = None) -> None:
        self._tokens = tokens
        self._heard = heard
        self._keys = [key_of(token.word) for token in tokens]
        pairs = self._common()
        if language:
            pairs = self._with_near_ones(pairs, language)
        self.pairs = self._trimmed(self._slid(self._in_runs(pairs)))

    def _common(self) -> list[Pair]:
        spoken = [number for number, word in enumerate(self._heard) if word.word]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(self._keys))}
        said = [numbers.get(key_of(self._heard[n].word), -1) for n in spoken]
        blocks = Indel.opcodes([numbers[key] for key in self._keys], said).as_matching_blocks()
        return [
            Pair(a + n, spoken[b + n], spoken[b + n] + 1)
            for a, b, size in blocks
            for n in range(size)
        ]

    def _gaps(self, pairs: list[Pair]) -> list[tuple[range, range]]:
        """The tokens and the heard words before each pair, and after the last."""
        ends = Pair(-1, 0, 0), *pairs, Pair(len(self._tokens), len(self._heard), 0)
        return [(range(a.token + 1, b.token), range(a.end, b.first)) for a, b in pairwise(ends)]

    def _near(self, tokens: range, words: range, language: str) -> list[Pair]:
        """Give each token in turn the next few words that are most like it, if any are."""
        found, first = [], words.start
        for number in tokens:
            word = self._tokens[number].word
            forms = [key_of(form) for form in (word, *sayable_forms(word, language))]
            best = 0.0, first
            for end in range(first + 1, min(first + 8, words.stop) + 1):
                said = " ".join(each.word for each in self._heard[first:end])
                ways = [key_of(way) for way in (said, *sayable_forms(said, language))]
                best = max(best, (max(fuzz.ratio(a, b) for a in forms for b in ways), end))
            if best[0] >= _ALIKE:
                found.append(Pair(number, first, best[1]))
            first = best[1] if best[0] >= _ALIKE else min(first + 1, words.stop)
        return found

    def _with_near_ones(self, pairs: list[Pair], language: str) -> list[Pair]:
        slips = [gap for gap in self._gaps(pairs) if len(gap[0]) <= 2 * _FEW_WORDS]
        return sorted([*pairs, *(pair for gap in slips for pair in self._near(*gap, language))])

    def _seconds(self, words: range) -> float:
        return sum(self._heard[n].end - self._heard[n].start for n in words)

    def _is_passage(self, tokens: range, words: range) -> bool:
        return len(tokens) > _FEW_WORDS or self._seconds(words) > _SLIP_SECONDS

    def _runs(self, pairs: list[Pair]) -> list[list[Pair]]:
        runs: list[list[Pair]] = []
        for pair, gap in zip(pairs, self._gaps(pairs)):
            if not runs or self._is_passage(*gap):
                runs.append([])
            runs[-1].append(pair)
        return runs

    def _is_lone(self, run: list[Pair]) -> bool:
        """A short run still counts if it is a whole sentence of two words or more."""
        first, end = run[0].token, run[-1].token + 1
        is_sentence = 1 < end - first == len(run) and self._is_edge(first) and self._is_edge(end)
        if len(run) < 0.5 * (end - first):
            return True
        return len(run) < min(_SHORTEST_RUN, 0.6 * len(self._tokens)) and not is_sentence

    def _in_runs(self, pairs: list[Pair]) -> list[Pair]:
        """Words that the chance runs took are given back to any real run that goes on with them."""
        kept = [pair for run in self._runs(pairs) if not self._is_lone(run) for pair in run]
        for number, (tokens, words) in reversed(list(enumerate(self._gaps(kept)))):
            ends = list(zip(reversed(tokens), reversed(words))) if number < len(kept) else []
            late = self._leading(ends)[::-1]
            starts = list(zip(tokens, words))[: min(len(tokens), len(words)) - len(late)]
            kept[number:number] = (self._leading(starts) if number else []) + late
        return kept

    def _leading(self, neighbours: list[tuple[int, int]]) -> list[Pair]:
        found = []
        for token, word in neighbours:
            if self._keys[token] != key_of(self._heard[word].word):
                break
            found.append(Pair(token, word, word + 1))
        return found

    def _is_edge(self, number: int) -> bool:
        """Whether a sentence or a cue begins at a token."""
        if number in (0, len(self._tokens)):
            return True
        before = self._tokens[number - 1]
        is_marked = CUE_END in before.space or before.space.count("\n") > 1
        return is_marked or ends_sentence(before.written, self._tokens[number].written)

    def _pause_before(self, pairs: list[Pair], number: int) -> float:
        return self._heard[pairs[number].first].start - self._heard[pairs[number - 1].end - 1].end

    def _parting(self, pairs: list[Pair], number: int, before: int, after: int) -> float:
        """How likely a gap is to come before a pair, and to have the tokens `before:after`."""
        lines = sum("\n" in self._tokens[n - 1].space for n in (before, after) if n)
        edges = self._is_edge(before) + self._is_edge(after)
        return edges + 0.3 * lines + min(self._pause_before(pairs, number), 0.9)

    def _slid(self, pairs: list[Pair]) -> list[Pair]:
        """Where an unread passage begins or ends as its neighbour does, move it to the sentence."""
        pairs = list(pairs)
        for number in range(1, len(pairs)):
            before, after = pairs[number - 1].token + 1, pairs[number].token
            size = after - before
            if size <= _FEW_WORDS:
                continue
            shifts = [0]
            for step, at, by in ((-1, number - 1, size), (1, number, -size)):
                while 0 < at < len(pairs) - 1 and abs(at - number) <= _FEW_WORDS:
                    token = pairs[at].token
                    is_next = token == (before + at - number if step < 0 else after + at - number)
                    if not is_next or self._keys[token] != self._keys[token + by]:
                        break
                    shifts.append(at - number + (step > 0))
                    at += step
            shift = max(
                shifts, key=lambda n: self._parting(pairs, number + n, before + n, after + n)
            )
            for at in range(number + min(shift, 0), number + max(shift, 0)):
                pairs[at] = pairs[at]._replace(
                    token=pairs[at].token + (size if shift < 0 else -size)
                )
        return pairs

    def _stray_count(self, run: list[Pair], is_start: bool) -> int:
        """How many words at one end of a run belong to the unread passage beside it."""
        if self._is_edge(run[0].token if is_start else run[-1].token + 1):
            return 0
        for count in range(1, min(_FEW_WORDS, len(run) - 1) + 1):
            number = count if is_start else len(run) - count
            between = range(run[number - 1].token + 1, run[number].token + 1)
            is_brief = count < _FEW_WORDS and self._pause_before(run, number) >= _PAUSE_SECONDS
            if is_brief or any(map(self._is_edge, between)):
                return count
        return 0

    def _trimmed(self, pairs: list[Pair]) -> list[Pair]:
        """A search may hear the first words of an unread passage in the speech that follows."""
        runs = self._runs(pairs)
        kept = []
        for number, run in enumerate(runs):
            before = runs[number - 1][-1].token + 1 if number else 0
            after = runs[number + 1][0].token if number + 1 < len(runs) else len(self._tokens)
            first = self._stray_count(run, True) if run[0].token - before > _FEW_WORDS else 0
            last = self._stray_count(run, False) if after - run[-1].token > _FEW_WORDS + 1 else 0
            kept += run[first : len(run) - last]
        return kept

    def words(self) -> list[Word]:
        """The transcript's words that were spoken, with their times."""
        return [
            dataclasses.replace(
                self._heard[first], word=self._tokens[token].word, end=self._heard[end - 1].end
            )
            for token, first, end in self.pairs
        ]

    def _text(self, tokens: range) -> str:
        return " ".join(self._tokens[number].written for number in tokens)

    def mismatches(self) -> list[Mismatch]:
        found = []
        for tokens, words in self._gaps(self.pairs):
            has_speech = self._seconds(words) >= _SHORTEST_SPEECH
            start = end = self._heard[words.start - 1].end if words.start else 0.0
            if has_speech:
                start, end = self._heard[words[0]].start, self._heard[words[-1]].end
            if tokens and has_speech and not self._is_passage(tokens, words):
                found.append(Mismatch("replaced", self._text(tokens), start, end))
                continue
            if tokens:
                found.append(Mismatch("unspoken", self._text(tokens), start, start))
            if has_speech:
                found.append(Mismatch("untranscribed", "", start, end))
        return found

    def captions(self) -> list[Caption]:
        """A word or two that were not heard stay in their sentence, so that it still reads well."""
        spans = {
            token: (word.start, word.end) for (token, _, _), word in zip(self.pairs, self.words())
        }
        for tokens, words in self._gaps(self.pairs):
            if not tokens or len(tokens) > _FEW_WORDS or not spans:
                continue
            begins, ends = self._is_edge(tokens.start), self._is_edge(tokens.stop)
            if not (begins and ends):
                time = spans[tokens.stop][0] if begins else spans[tokens.start - 1][1]
                is_replaced = words and not self._is_passage(tokens, words)
                span = (
                    (self._heard[words[0]].start, self._heard[words[-1]].end)
                    if is_replaced
                    else (time, time)
                )
                spans |= dict.fromkeys(tokens, span)
        return captions_of(self._tokens, spans)


def captions_of(tokens: Sequence[Token], spans: dict[int, tuple[float, float]]) -> list[Caption]:
    """The tokens that have times. Those with no space between them, as in "well—no", become one."""
    has_cues = any(CUE_END in token.space for token in tokens)
    found: list[Caption] = []
    for number, following in pairwise([*sorted(spans), len(tokens)]):
        ends_cue = any(CUE_END in token.space for token in tokens[number:following])
        caption = Caption(tokens[number].written, *spans[number], ends_cue if has_cues else None)
        is_joined = number - 1 in spans and not tokens[number - 1].space
        if is_joined and len(found[-1].text) < _LONGEST_JOINED:
            before = found.pop()
            caption = caption._replace(text=before.text + caption.text, start=before.start)
        found.append(caption)
    return found
