"""The syntax of Rhasspy's sentences, the bodies of its rules and the lines of its slots."""

import re
from collections.abc import Callable
from pathlib import PurePath

from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.templates import spoken
from wfstasr.language.grammar.templates.slots import (
    CONVERTERS,
    as_slot,
    with_converter,
    with_output,
)
from wfstasr.language.grammar.tree import Node

Resolver = Callable[[str, str], Node]  # takes `$slot` or `<rule>`, and its place

_CLOSING = {"(": ")", "[": "]"}
_WORD = re.compile(r"[^\s()\[\]<>{}|:!]*")
_SUBSTITUTION = re.compile(r":(?:\(([^()]*)\)|([^\s()\[\]<>{}|!]*))")
_CONVERTER = re.compile(r"!([^\s()\[\]<>{}|!]*)")
_TAG = re.compile(r"\s*\{([^{}:!]*)(?::([^{}!]*))?((?:![^{}]*)?)\}")
_RULE = re.compile(r"<[^<>]+>")
_SPACE = re.compile(r"\s*")
_RANGE = re.compile(r"(-?[0-9]{1,15})\.\.(-?[0-9]{1,15})(,[0-9]{1,15})?")
_NUMBER = re.compile(r"-?[0-9]{1,12}")


def number_choice(numbers: range, language: str, place: str) -> Node:
    """Make a choice of whole numbers, named by num2words as they are in Rhasspy."""
    from num2words import num2words

    def names(number: float) -> list[str]:
        try:
            return [num2words(number, lang=language)]
        except Exception:  # each converter has gaps, and fails on them in a way of its own
            raise InputError(
                f"{place}: num2words has no words for {number} in the language '{language[:20]}'; "
                "write them out, as in two:2!int"
            ) from None

    return spoken.number_choice({number: number for number in numbers}, names, language)


class TemplateParser:
    """Parses one line by recursive descent. `line` is its file and number."""

    def __init__(self, text: str, line: str, language: str, resolve: Resolver, at: int = 0) -> None:
        self._text = text
        self._line = line
        self._language = language
        self._resolve = resolve
        self._at = at

    @property
    def _place(self) -> str:
        return f"{self._line}:{self._at + 1}"

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _next(self) -> str:
        self._take(_SPACE)
        return self._text[self._at : self._at + 1]

    def parse(self) -> Node:
        place = self._place
        node = self._choice(0)
        if self._next():
            raise InputError(f"{self._place}: this '{self._next()}' closes nothing; pair it up")
        return Node("sequence", items=(node,), place=place)

    def _choice(self, depth: int) -> Node:
        if depth > tree.MAX_NESTING // 2:
            raise LimitError(f"{self._place}: brackets may nest {tree.MAX_NESTING // 2} deep")
        options: list[list[Node]] = [[]]
        while (sign := self._next()) not in ("", ")", "]"):
            if sign == "|":
                self._at += 1
                options.append([])
            else:
                options[-1].append(self._item(depth))
        nodes = [tree.sequence(*items) for items in options]
        return nodes[0] if len(nodes) == 1 else tree.one_of(*nodes)

    def _group(self, depth: int) -> Node:
        place, opening = self._place, self._next()
        self._at += 1
        node = self._choice(depth + 1)
        if self._next() != _CLOSING[opening]:
            raise InputError(f"{place}: this '{opening}' lacks its '{_CLOSING[opening]}'; add it")
        self._at += 1
        return tree.optional(node) if opening == "[" else node

    def _word(self, word: str, place: str) -> Node:
        if word.startswith("$"):
            return self._resolve(word, place)
        if ends := _RANGE.fullmatch(word):
            return self._resolve(f"$rhasspy/number,{ends[1]},{ends[2]}{ends[3] or ''}", place)
        if _NUMBER.fullmatch(word):
            return number_choice(range(int(word), int(word) + 1), self._language, place)
        word = word.strip('"')
        node = spoken.said(word, self._language)
        is_as_written = not word or (node.kind == "token" and node.text == word)
        return node if is_as_written else with_output(node, [word])

    def _converted(self, node: Node, converter: str) -> Node:
        name = converter.partition(",")[0].strip()
        if not name:  # this is an exclamation mark
            return node
        if name not in CONVERTERS:
            raise InputError(
                f"{self._place}: !{name[:40]} is not among the converters {some_of(CONVERTERS)}, "
                "and custom converters are never run; convert the slot in your program"
            )
        # A stored graph names the file, but not the folder that it was built in.
        return with_converter(node, converter.strip(), PurePath(self._place).name)

    def _item(self, depth: int) -> Node:
        sign, place = self._next(), self._place
        if sign in _CLOSING:
            node = self._group(depth)
        elif rule := self._take(_RULE):
            node = self._resolve(rule[0], place)
        elif sign in "<>{}":
            raise InputError(
                f"{place}: '{sign}' is out of place; write a rule as <name>, "
                "and a tag after its words, as in (red | green){color}"
            )
        else:
            word = self._take(_WORD)
            node = self._word(word[0] if word else "", place)
        if substitution := self._take(_SUBSTITUTION):
            output = (substitution[1] or substitution[2] or "").split()
            if output or sign not in "([$":  # in Rhasspy, only a word can be dropped
                node = with_output(node, output)
        while converter := self._take(_CONVERTER):
            node = self._converted(node, converter[1])
        if tag := self._take(_TAG):
            if not tag[1].strip():
                raise InputError(f"{self._place}: this tag needs a name, as in {{color}}")
            if output := (tag[2] or "").strip().removeprefix("(").removesuffix(")").split():
                node = with_output(node, output)
            for name in tag[3].split("!"):
                node = self._converted(node, name)
            node = as_slot(node, tag[1].strip())
        return node
