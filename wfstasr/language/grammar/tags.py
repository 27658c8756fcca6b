"""The slots that the tags of a parse give."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wfstasr.errors import InputError
from wfstasr.language.grammar.fragments import GARBAGE_WORD
from wfstasr.language.grammar.numbers import value_of
from wfstasr.language.grammar.parsing import LITERAL, SCRIPT, Parse, TagSpan
from wfstasr.language.grammar.plain_tags import Scalar, assignments, value_of_literal
from wfstasr.language.grammar.script_syntax import unescaped
from wfstasr.language.grammar.script_values import (
    UNDEFINED,
    Record,
    ScriptError,
    from_python,
    to_python,
)
from wfstasr.language.grammar.scripts import Matched, Scope
from wfstasr.language.grammar.templates.slots import filled_slots, has_template_tags

Value = Scalar | list[Any] | dict[str, Any] | None  # only scripts give more than scalars


class Meaning(NamedTuple):
    """A slot that a tag has filled."""

    tag: str  # as written
    name: str
    value: Value
    start: int  # the words that it covers
    end: int


class _Slot(NamedTuple):
    name: str
    value: Any  # as a script holds it, if it is from one
    tag: str
    start: int
    end: int
    script: TagSpan | None = None  # the last script of the rule that gave it


@dataclass
class _OpenRule:
    """A rule whose children are still being read."""

    parse: Parse
    scope: Scope
    first_slot: int
    named: Record = field(default_factory=Record)  # what plain tags in it or below it have named
    unnamed: Any = UNDEFINED  # the value of its last tag such as {=hall}


def _failure(tag: TagSpan, error: ScriptError) -> InputError:
    return InputError(error.message(tag.place, tag.text))


class _Reader:
    """Plain tags give slots at once. A rule's scripts give theirs when the rule ends."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._slots: list[_Slot | None] = []  # None is one that a script has replaced
        self._unnamed: dict[tuple[int, int], _Slot] = {}

    def _text(self, start: int, end: int) -> str:
        return " ".join(word for word in self._words[start:end] if word != GARBAGE_WORD)

    def _open(self, parse: Parse) -> _OpenRule:
        return _OpenRule(parse, Scope(self._text, parse.start, parse.end), len(self._slots))

    def _read_plain(self, tag: TagSpan, rule: _OpenRule) -> None:
        text = tag.text.strip()
        span = tag.start, tag.end
        shown = span if tag.start < tag.end else (rule.parse.start, rule.parse.end)
        assigned = [(name, value_of_literal(written)) for name, written in assignments(text)]
        if tag.format == LITERAL:
            assigned = [("", unescaped(text))]
        if not assigned:
            slot = self._unnamed.get(span) or _Slot("", value_of(self._text(*span)), "", *span)
            self._slots.append(_Slot(text, slot.value, text, *shown, slot.script))
            rule.named[text] = slot.value if slot.script else from_python(slot.value)
        for name, value in assigned:
            slot = _Slot(name or rule.parse.name, value, text, *shown)
            self._slots.append(slot)
            if name:
                rule.named[name] = from_python(value)
            else:
                self._unnamed[span] = slot
                rule.unnamed = from_python(value)

    def _plain_value(self, rule: _OpenRule) -> Any:
        """What a script sees of a rule that has none. Without tags, that is SISR's default."""
        if rule.unnamed is not UNDEFINED:
            return rule.unnamed
        if rule.named:
            return Record(rule.named)
        if rule.scope.latest:
            return rule.scope.latest.value
        return self._text(rule.parse.start, rule.parse.end)

    def _script_value(self, rule: _OpenRule, script: TagSpan) -> Any:
        """The value of a rule with scripts, whose slots take the place of those it is made from."""
        value = rule.scope.result()
        if isinstance(value, Record) and not value:
            return value if rule.unnamed is UNDEFINED else rule.unnamed
        used = {n for slots in {each.slots for each in rule.scope.used} for n in slots}
        for number in range(rule.first_slot, len(self._slots)):
            slot = self._slots[number]
            if slot and (slot.script or number in used):
                self._slots[number] = None
        whole = script.text.strip(), rule.parse.start, rule.parse.end
        if isinstance(value, Record):
            for name, item in value.items():
                self._slots.append(_Slot(name, item, *value.origins.get(name, whole), script))
        else:
            self._unnamed[whole[1:]] = _Slot(rule.parse.name, value, *whole, script)
            self._slots.append(self._unnamed[whole[1:]])
        return value

    def _close(self, rule: _OpenRule, outer: _OpenRule | None) -> None:
        script = rule.scope.last_tag
        value = self._script_value(rule, script) if script else self._plain_value(rule)
        if outer is None:
            return
        if not script:
            outer.named.update(rule.named)
        slots = range(rule.first_slot, len(self._slots))
        last = self._slots[-1] if slots else None
        if last and not script and list(rule.named) == [rule.parse.name] == [last.name]:
            # The rule <number> with the plain tag {number} is that number, not an object.
            value = value if re.match(r"(out|\$)\.", last.tag) else rule.named[last.name]
        matched = Matched(value, rule.parse.start, rule.parse.end, slots)
        outer.scope.add_rule({rule.parse.rule, rule.parse.name}, matched)

    def read(self, parse: Parse) -> list[_Slot]:
        rules = [self._open(parse)]
        for _, child in parse.walk():
            if isinstance(child, Parse):
                rules.append(self._open(child))
            elif child is None:
                self._close(rules.pop(), rules[-1] if rules else None)
            elif isinstance(child, TagSpan) and child.format == SCRIPT:
                try:
                    rules[-1].scope.run(child)
                except ScriptError as error:
                    raise _failure(child, error) from None
            elif isinstance(child, TagSpan):
                self._read_plain(child, rules[-1])
        return [slot for slot in self._slots if slot and slot.value is not UNDEFINED]


def meanings(parse: Parse, words: Sequence[str]) -> list[Meaning]:
    """Return the slots in order. It raises InputError if a script fails on this sentence."""
    if has_template_tags(parse):
        return [Meaning(s.name, s.name, s.value, s.start, s.end) for s in filled_slots(parse)]
    found = []
    for slot in _Reader(words).read(parse):
        value = slot.value
        if slot.script:
            try:
                value = to_python(value)
            except ScriptError as error:
                raise _failure(slot.script, error) from None
        found.append(Meaning(slot.tag, slot.name, value, slot.start, slot.end))
    return found
