"""Letting "12 oz." on one side of a comparison count as "twelve ounces" on the other."""

from wfstasr._core.words import caseless, plain_words
from wfstasr.language.written.text import SIGNS, language_of, written_in


def read_like(text: str, other: str) -> str:
    """Spell out each written form in the way that the other text has it, if that has it."""
    if not SIGNS.search(text):
        return text
    chunks = text.split()
    theirs = f" {' '.join(map(caseless, plain_words(other.replace('-', ' '))))} "
    same = f" {caseless(other)} "
    language = language_of([*chunks, *theirs.split()]) or "en"
    for first, end, forms in reversed(written_in(chunks, language)):
        said = [form for form in forms if f" {form} " in theirs]
        if said and f" {caseless(' '.join(chunks[first:end]))} " not in same:
            chunks[first:end] = [max(said, key=len)]
    return " ".join(chunks)
