"""The public names for reading, writing in Python, sampling and measuring grammars."""

from wfstasr.language.grammar.grammar import Grammar, Match
from wfstasr.language.grammar.sampling import perplexity, sample
from wfstasr.language.grammar.tree import (
    DICTATION,
    GARBAGE,
    NULL,
    VOID,
    one_of,
    optional,
    repeat,
    rule,
    sequence,
    tag,
)

__all__ = [
    "DICTATION",
    "GARBAGE",
    "NULL",
    "VOID",
    "Grammar",
    "Match",
    "one_of",
    "optional",
    "perplexity",
    "repeat",
    "rule",
    "sample",
    "sequence",
    "tag",
]
