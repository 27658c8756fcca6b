"""Scoring texts that another model wrote, which have no punctuation or meaningful capitals.

Whisper would charge much for every comma that is missing. So a token gets the probability of all
its cases, out of what is left without punctuation, and a prompt shows Whisper the plain style.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from wfstasr._core.arrays import Array
from wfstasr.acoustic.attention.decoder import Prefix, prefixes_of
from wfstasr.acoustic.attention.vocabulary import START, Vocabulary
from wfstasr.acoustic.attention.window import WhisperWindow
from wfstasr.acoustic.letters import word_letters

_PROMPTS = {"en": "so then i said that it was twenty five past one and mister brown went on"}
_BATCH = 96  # tokens in a call, each of which has a row of logits
_UNREAD_TOKEN_COST = 10.0  # for each token beyond the longest text that the network can read


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _opening(window: WhisperWindow, vocabulary: Vocabulary, room: int) -> list[Prefix]:
    """The prompt, if there is room for it, and the task."""
    tokens = [vocabulary.marks[START], *vocabulary.task(window.language)]
    prompt = vocabulary.tokens_of(_PROMPTS.get(window.language, ""))
    if prompt and "<|startofprev|>" in vocabulary.marks and len(prompt) + len(tokens) < room:
        tokens = [vocabulary.marks["<|startofprev|>"], *prompt, *tokens]
    return prefixes_of(tokens)


def _costs_in(
    window: WhisperWindow, vocabulary: Vocabulary, texts: Sequence[str], most_places: int
) -> Array:
    """The texts form a tree, so that each distinct prefix is run once."""
    encoded = [vocabulary.tokens_of(text) for text in texts]
    *before, root = _opening(window, vocabulary, most_places - max(map(len, encoded)))
    window.decoder.logits(before)
    costs = np.zeros(len(texts))
    children: dict[tuple[Prefix, int], Prefix] = {}
    asked: dict[Prefix, list[tuple[int, int]]] = {}  # each text's number and its next token
    for number, tokens in enumerate(encoded):
        readable = tokens[: most_places - root.place - 1]
        costs[number] = _UNREAD_TOKEN_COST * (len(tokens) - len(readable))
        prefix = root
        for token in [*readable, vocabulary.end]:
            asked.setdefault(prefix, []).append((number, token))
            prefix = children.setdefault((prefix, token), prefix.then(token))
    prefixes, forms = list(asked), vocabulary.plain_forms
    is_punctuation = forms < 0
    for first in range(0, len(prefixes), _BATCH):
        batch = prefixes[first : first + _BATCH]
        for prefix, logits in zip(batch, window.decoder.logits(batch)[:, : len(forms)]):
            row = logits.copy()
            row[is_punctuation] = row[vocabulary.suppressed] = -np.inf
            total = row.max() + np.log(np.exp(row - row.max()).sum())
            own = {}
            for token in {token for _, token in asked[prefix]}:
                cases = [token] if is_punctuation[token] else forms == forms[token]
                own[token] = max(total - np.logaddexp.reduce(logits[cases]), 0)
            for number, token in asked[prefix]:
                costs[number] += own[token]
    return costs


def _own_letters(window: WhisperWindow, vocabulary: Vocabulary) -> bytes:
    """The letters of the model's greedy text."""
    state, written = window.start, b""
    for position in range(window.length):
        token = int(window.moves([state], position).log_probabilities.argmax())
        if token == vocabulary.end:
            break
        state, written = state.then(token), written + vocabulary.pieces[token]
    return word_letters(written.decode(errors="ignore"))


def _shared_out(text: str, own: Sequence[bytes]) -> list[str]:
    """Cut a text between words, into the part that matches each of the windows' own texts."""
    words = text.split()
    letters = [word_letters(word) + b"\1" for word in words]
    ends = np.cumsum([0, *map(len, letters)])
    edits = Levenshtein.opcodes(b"\1".join([*own, b""]), b"".join(letters))
    places = [0, *(edit.src_end for edit in edits)], [0, *(edit.dest_end for edit in edits)]
    borders = np.interp(np.cumsum([len(each) + 1 for each in own[:-1]]), *places)
    cuts = [0, *(int(np.abs(ends - border).argmin()) for border in borders), len(words)]
    return [" ".join(words[first:end]) for first, end in pairwise(cuts)]


def costs_of_texts(
    windows: Sequence[WhisperWindow], vocabulary: Vocabulary, texts: Sequence[str], most_places: int
) -> Array:
    """The cost in nats of each text, for audio that has been cut into windows."""
    if not texts:
        return np.zeros(0)
    parts = [[_plain(text)] for text in texts]
    if len(windows) > 1:
        own = [_own_letters(window, vocabulary) for window in windows]
        parts = [_shared_out(_plain(text), own) for text in texts]
    costs = [
        _costs_in(window, vocabulary, said, most_places)
        for window, said in zip(windows, zip(*parts))
    ]
    return np.sum(costs, axis=0)
