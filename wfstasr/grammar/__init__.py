"""Grammars: JSGF, SRGS, lists, networks and Python, parsed to one tree and compiled one way."""

from wfstasr.grammar.grammar import Grammar, Match
from wfstasr.grammar.sampling import perplexity, sample
from wfstasr.grammar.tree import (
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
