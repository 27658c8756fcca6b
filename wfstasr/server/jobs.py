"""What is done with a caller's grammar in the sandbox."""

import json
from typing import Any

from wfstasr._core.words import plain_words
from wfstasr.graph.build import Builder
from wfstasr.graph.graph import Graph
from wfstasr.language.kinds import Language
from wfstasr.language.sources import LanguageSource
from wfstasr.lexicon.additions import AddedWords
from wfstasr.plots.diagrams import draw_grammar
from wfstasr.server.remarks import diverted_to
from wfstasr.server.wishes import Wish

_MOST_EXPECTED = 12


def compile_wish(
    builder: Builder, wish: Wish, loaded: Language | None, added: AddedWords | None
) -> tuple[Graph, list[str]]:
    """The graph of a caller's grammar, or of a `loaded` G with its slots filled; and warnings."""
    remarks: list[str] = []
    with diverted_to(remarks):
        ngrams, grammar = loaded.editable() if loaded else (None, wish.rules())
        fill = json.loads(wish.fill) if wish.fill else None
        return builder.graph(LanguageSource(ngrams, grammar, fill=fill), None, added), remarks


def try_sentence(wish: Wish, sentence: str) -> dict[str, Any]:
    """What a typed sentence means, or else where it leaves the grammar."""
    grammar = wish.rules()
    if match := grammar.match(sentence):
        return {"accepted": True, "intent": match.rule, "slots": match.slots}
    words = plain_words(sentence)
    count, expected = grammar.departure(words)
    followed = " ".join(words[:count])
    return {"accepted": False, "followed": followed, "expected": expected[:_MOST_EXPECTED]}


def draw(wish: Wish) -> str:
    """The grammar's sentences as SVG."""
    return draw_grammar(wish.rules())._repr_svg_()
