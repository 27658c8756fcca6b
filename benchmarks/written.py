"""Comparing what a model writes with libri-dev: no case or punctuation, and numerals are errors."""

import re

import numpy as np
from harness import wer
from neural import SAID
from rapidfuzz.distance import Levenshtein


def plain(text):
    return " ".join(re.sub(r"[^\w' ]", "", re.sub("[-—]", " ", text.lower())).split())


def errors(heard):
    return wer({id: plain(text) for id, text in heard.items()}, {id: SAID[id] for id in heard})


def time_errors(words, aligned):
    """How far each start and end of the words that both have is from the alignment's."""
    edits = Levenshtein.opcodes([plain(w.word) for w in words], [w.word.lower() for w in aligned])
    for edit in (edit for edit in edits if edit.tag == "equal"):
        for word, other in zip(words[edit.src_start : edit.src_end], aligned[edit.dest_start :]):
            yield abs(word.start - other.start), abs(word.end - other.end)


def within_100_ms(gaps):
    starts, ends = np.mean(np.array(gaps) < 0.1005, axis=0)
    return f"{starts:.1%} of starts, {ends:.1%} of ends"
