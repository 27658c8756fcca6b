"""Reading words off a hypothesis: as the model wrote them, or as G has them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, offsets
from wfstasr._core.options import SearchOptions
from wfstasr.acoustic.letters import BLANK, SPACE, word_letters
from wfstasr.graph.graph import Graph
from wfstasr.results.reading import read_path
from wfstasr.results.result import Word
from wfstasr.search.decoder import Decoder
from wfstasr.search.hypotheses import Said

#: For the search that finds which of G's words some letters were. The letters leave few paths.
SPELLING_OPTIONS = SearchOptions(beam=200, max_active=5000, min_active=0, lm_weight=1, blank_skip=1)


class Labelled(NamedTuple):
    word: Word
    label: int


def written_text(tokens: Array, pieces: Sequence[bytes]) -> str:
    return b"".join(pieces[token] for token in tokens["token"].tolist()).decode(errors="replace")


def _word(text: str, start: float, end: float, cost: float, pronunciation: str | None) -> Word:
    return Word(text, round(start, 3), round(max(start, end), 3), cost, pronunciation, "")


def written_words(tokens: Array, pieces: Sequence[bytes], label: int) -> list[Labelled]:
    """The model's own words, with their punctuation, which takes no time."""
    own = [pieces[token] for token in tokens["token"].tolist()]
    firsts = offsets(np.array(list(map(len, own)), np.int64))
    is_spoken = np.array([bool(word_letters(piece.decode(errors="ignore"))) for piece in own], bool)
    words = []
    for match in re.finditer(rb"\S+", b"".join(own)):
        first = np.searchsorted(firsts, match.start(), "right") - 1
        end = np.searchsorted(firsts, match.end())
        parts = tokens[first:end]
        timed = parts[is_spoken[first:end]] if is_spoken[first:end].any() else parts
        start, stop = float(timed["start"][0]), float(timed["end"][-1])
        word = _word(
            match[0].decode(errors="replace"), start, stop, float(parts["cost"].sum()), None
        )
        words.append(Labelled(word, label))
    return words


def _timed_letters(said: Said) -> tuple[list[int], list[float], list[float]]:
    """The letters of a hypothesis's best reading, each with its share of its tokens' time."""
    links, link = [], said.text.readings[0].spelled
    while link:
        links.append(link)
        link = link.before
    letters: list[int] = []
    starts: list[float] = []
    ends: list[float] = []
    for _, own, first, last in reversed(links):
        edges = np.linspace(said.tokens["start"][first], said.tokens["end"][last], len(own) + 1)
        for letter, start, end in zip(own, edges.tolist(), edges[1:].tolist()):
            if letter != SPACE or letters[-1:] not in ([], [SPACE]):
                letters.append(letter)
                starts.append(start)
                ends.append(end)
    return letters, starts, ends


def spoken_words(said: Said, graph: Graph, decoder: Decoder, must_end: bool) -> list[Labelled]:
    """G's words for a hypothesis. `decoder` searches the graph that it was spelled through."""
    letters, starts, ends = _timed_letters(said)
    if not letters:
        return []
    # Each letter gets a frame that allows nothing else, and then a frame of the blank.
    scores = np.full((2 * len(letters), graph.model.units.pdf_count), -np.inf, np.float32)
    scores[np.arange(0, len(scores), 2), letters] = scores[1::2, BLANK] = 0
    decoder.start(SPELLING_OPTIONS)
    decoder.advance(scores)
    path, seconds = decoder.best_path(must_end), 2 * graph.model.frame_seconds
    labels = path.arcs["label"][path.arcs["label"] > 0].tolist()
    middles = (said.tokens["start"] + said.tokens["end"]) / 2
    words = []
    for word, label in zip(read_path("", path, graph, 1, len(scores)).words, labels):
        first = min(int(word.start / seconds + 0.01), len(letters) - 1)
        last = max(first, min(int(word.end / seconds - 0.01), len(letters) - 1))
        start, end = starts[first], ends[last]
        cost = float(said.tokens["cost"][(middles >= start) & (middles <= end)].sum())
        words.append(Labelled(_word(word.word, start, end, cost, word.pronunciation), label))
    return words
