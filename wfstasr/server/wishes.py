"""What a caller asks to be heard. Every value is checked here, so that none can be a path."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wfstasr._core.arrays import require
from wfstasr._core.words import plain_words
from wfstasr.errors import InputError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.grammar import Grammar
from wfstasr.language.hotwords.lists import Hotwords, hotwords_of
from wfstasr.server.settings import MAX_HOTWORDS

UNKNOWN = "[unk]"
_LOOSE_SHARE = 0.4  # of the probability, for the words of a phrase list out of their phrases


def json_object(text: str | bytes, what: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object")
    return value


def is_text(value: object) -> bool:
    """JSON can also hold halves of characters, which nothing can encode."""
    return isinstance(value, str) and value.encode(errors="replace").decode() == value


def _is_texts(value: object) -> bool:
    return isinstance(value, list) and all(map(is_text, value))


def _is_mapping(value: object, *kinds: type) -> bool:
    if not isinstance(value, dict):
        return False
    return all(is_text(key) and isinstance(each, kinds) for key, each in value.items())


def _hotwords(value: Any) -> Hotwords:
    require(
        _is_texts(value) or _is_mapping(value, int, float),
        "hotwords must be a list of phrases, or an object with a weight for each",
    )
    require(len(value) <= MAX_HOTWORDS, f"the limit is {MAX_HOTWORDS:,} hotwords")
    try:
        return hotwords_of(value)
    except OverflowError:
        raise InputError("a hotword's weight is enormous") from None


def _fills(value: Any) -> str:
    require(
        _is_mapping(value, list, dict)
        and all(_is_texts(each) or _is_mapping(each, str, int, float) for each in value.values()),
        "fill must give each rule a list of phrases, or an object with a value for each",
    )
    return json.dumps(value) if value else ""


@dataclass(frozen=True)
class Wish:
    """At most one of the first three is given. With none, it is for the server's default.

    Attributes:
        grammar: A grammar's text, or its phrases.
        phrase_list: Phrases as Vosk takes them.
        name: The name of a G that the server has loaded.
        fill: The phrases for slots, as JSON, since a wish is a key of the cache.
    """

    grammar: str | tuple[str, ...] | None = None
    phrase_list: tuple[str, ...] = ()
    name: str | None = None
    fill: str = ""
    hotwords: Hotwords = ()

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Wish":
        """Read the fields of a request. Raises an InputError if one is bad."""
        grammar = fields.get("grammar")
        phrases = fields.get("phrase_list") or []
        name = fields.get("name")
        require(
            grammar is None or is_text(grammar) or (grammar and _is_texts(grammar)),
            "grammar must be a grammar's text, or a list of phrases",
        )
        require(_is_texts(phrases), "phrase_list must be a list of phrases")
        require(name is None or is_text(name), "name must be text")
        require(
            sum(map(bool, (grammar is not None, phrases, name))) <= 1,
            "give only one of grammar, phrase_list and name",
        )
        return cls(
            grammar=tuple(grammar) if isinstance(grammar, list) else grammar,
            phrase_list=tuple(phrases),
            name=name,
            fill=_fills(fields.get("fill") or {}),
            hotwords=_hotwords(fields.get("hotwords") or []),
        )

    @property
    def has_grammar(self) -> bool:
        return self.grammar is not None or bool(self.phrase_list)

    @property
    def marks_unknown(self) -> bool:
        """Whether rejected speech is to be written as Vosk's word for it."""
        return any(UNKNOWN in phrase for phrase in self.phrase_list)

    def rules(self) -> Grammar:
        """The caller's own grammar, before any slot is filled."""
        if isinstance(self.grammar, str):
            return Grammar.from_text(self.grammar, local_files=False)
        if self.grammar:
            return Grammar.from_phrases(self.grammar)
        return _as_vosk_hears(self.phrase_list)


def _as_vosk_hears(listed: tuple[str, ...]) -> Grammar:
    """Vosk favours the phrases, but takes their words in any order. Its clients rely on that."""
    split = (plain_words(phrase.replace(UNKNOWN, " ")) for phrase in listed)
    phrases = list(dict.fromkeys(" ".join(words) for words in split if words))
    require(phrases, "phrase_list has no words")
    known = set(phrases)
    words = [word for word in dict.fromkeys(" ".join(phrases).split()) if word not in known]
    choice = tree.one_of(*phrases)
    if words:
        choice = tree.one_of(choice, tree.one_of(*words), weights=[1 - _LOOSE_SHARE, _LOOSE_SHARE])
    return Grammar.from_rules({"main": tree.repeat(choice)})
