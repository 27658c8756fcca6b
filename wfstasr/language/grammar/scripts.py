"""Evaluating the script tags of one match of a rule, as SISR 1.0 describes.

A script sees only the values that are built here, so it can reach no file, module or process.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from wfstasr.language.grammar import script_values as values
from wfstasr.language.grammar.parsing import TagSpan
from wfstasr.language.grammar.script_syntax import Term, parse_script
from wfstasr.language.grammar.script_values import UNDEFINED, Record, ScriptError

OWN_NAMES = ("out", "$", "this")  # SISR's name for a rule's value, then those of its forerunners
BUILT_IN_NAMES = (*OWN_NAMES, "rules", "meta", "$$", "$value")


class Matched(NamedTuple):
    """A rule that has matched the words `start:end` within the current one."""

    value: Any
    start: int
    end: int
    slots: range  # where its slots are among those of the sentence


def _has_effect(script: Term) -> bool:
    return any(
        term.kind in ("assign", "declare") or (term.kind == "method" and term.detail == "push")
        for term in script.walk()
    )


class Scope:
    """What the scripts of a rule share while it matches."""

    def __init__(self, text_of: Callable[[int, int], str], start: int, end: int) -> None:
        self.out: Any = Record()
        self.last_tag: TagSpan | None = None
        self.latest: Matched | None = None
        self.used: list[Matched] = []  # the rules whose values were read, in order
        self._text_of = text_of
        self._span = start, end
        self._rules: dict[str, Matched] = {}
        self._variables: dict[str, Any] = {}
        self._undeclared = Record()  # Nuance's tags name slots without `out.`
        self._used_before = 0  # how much of `used` came before the current statement
        self._has_header = False

    def add_rule(self, names: set[str], matched: Matched) -> None:
        self._rules.update(dict.fromkeys(names, matched))
        self.latest = matched

    def run(self, tag: TagSpan) -> None:
        self.last_tag = tag
        if tag.header and not self._has_header:
            self._has_header = True
            self._evaluate(parse_script(tag.header))
        script = parse_script(tag.text)
        value = self._evaluate(script)
        if script.parts and not _has_effect(script):
            self.out = value  # in SISR's drafts, a tag such as {"yes"} is the rule's value

    def result(self) -> Any:
        if isinstance(self.out, Record):
            self.out.update(self._undeclared)
            self.out.origins.update(self._undeclared.origins)
        return values.simplified(self.out)

    def _evaluate(self, term: Term) -> Any:
        try:
            return getattr(self, f"_{term.kind}")(term)
        except ScriptError as error:
            error.line = error.line or term.line
            raise

    def _all(self, term: Term) -> list[Any]:
        return [self._evaluate(part) for part in term.parts]

    def _value_of(self, matched: Matched | None) -> Any:
        if matched is None:
            return UNDEFINED
        self.used.append(matched)
        return matched.value

    def _meta_of(self, matched: Matched | None) -> Any:
        if matched is None:
            return UNDEFINED
        self.used.append(matched._replace(slots=range(0)))
        return Record({"text": self._text_of(matched.start, matched.end)})

    def _block(self, term: Term) -> Any:
        value = UNDEFINED
        for statement in term.parts:
            self._used_before = len(self.used)
            value = self._evaluate(statement)
        return value

    def _constant(self, term: Term) -> Any:
        return term.detail

    def _array(self, term: Term) -> Any:
        return self._all(term)

    def _object(self, term: Term) -> Any:
        return Record(zip(term.detail, self._all(term)))

    def _name(self, term: Term) -> Any:
        name = term.detail
        for variables in (self._variables, self._undeclared):
            if name in variables:
                return variables[name]
        if name in OWN_NAMES or (name == "$value" and "value" not in self._rules):
            return self.out
        if name == "$$":
            return self._value_of(self.latest)
        if name in ("rules", "meta"):
            raise ScriptError(f"'{name}' needs a rule's name after it")
        return self._value_of(self._rules.get(name.removeprefix("$")))

    def _member(self, term: Term) -> Any:
        owner = term.parts[0]
        key = values.as_text(self._evaluate(term.parts[1]))
        if owner.kind == "name" and owner.detail == "rules":
            return self._value_of(self._rules.get(key))
        if owner.kind == "name" and owner.detail == "meta":
            return self._meta_of(self._rules.get(key))
        return values.property_of(self._evaluate(owner), key)

    def _function(self, term: Term) -> Any:
        if term.detail == "rules.latest":
            return self._value_of(self.latest)
        if term.detail == "meta.latest":
            return self._meta_of(self.latest)
        if term.detail == "meta.current":
            return self._meta_of(Matched(None, *self._span, range(0)))
        return values.call_function(term.detail, *self._all(term))

    def _method(self, term: Term) -> Any:
        return values.call_method(term.detail, *self._all(term))

    def _unary(self, term: Term) -> Any:
        (operand,) = self._all(term)
        if term.detail == "typeof":
            return values.type_of(operand)
        if term.detail == "!":
            return not values.is_true(operand)
        number = values.as_number(operand)
        return -number if term.detail == "-" else number

    def _binary(self, term: Term) -> Any:
        if term.detail not in ("&&", "||"):
            return values.combine(term.detail, *self._all(term))
        left = self._evaluate(term.parts[0])
        is_decided = values.is_true(left) == (term.detail == "||")
        return left if is_decided else self._evaluate(term.parts[1])

    def _choice(self, term: Term) -> Any:
        condition, chosen, other = term.parts
        return self._evaluate(chosen if values.is_true(self._evaluate(condition)) else other)

    def _declare(self, term: Term) -> None:
        if term.parts:
            self._store(term.detail, self._evaluate(term.parts[0]), declares=True)
        elif term.detail not in BUILT_IN_NAMES:
            self._variables.setdefault(term.detail, UNDEFINED)

    def _store(self, name: str, value: Any, declares: bool = False) -> None:
        if name in (*OWN_NAMES, "$value"):
            self.out = value
        elif declares or name in self._variables:
            self._variables[name] = value
        else:
            self._set(self._undeclared, name, value)

    def _set(self, owner: Any, key: str, value: Any, extends: bool = False) -> None:
        """Set a property, and note the words of the rules that it read, or else of its tag."""
        values.set_property(owner, key, value)
        if isinstance(owner, Record) and (tag := self.last_tag):
            spans = [(rule.start, rule.end) for rule in self.used[self._used_before :]]
            if not spans:
                spans = [(tag.start, tag.end) if tag.start < tag.end else self._span]
            if extends and key in owner.origins:
                spans.append(owner.origins[key][1:])
            owner.origins[key] = tag.text.strip(), min(spans)[0], max(end for _, end in spans)

    def _owner(self, term: Term) -> Any:
        """Missing objects are made, since Microsoft's `_attributes` exists without being set."""
        if term.kind != "member" or term.parts[0].detail in ("rules", "meta"):
            return self._evaluate(term)
        parent = self._owner(term.parts[0])
        key = values.as_text(self._evaluate(term.parts[1]))
        if values.property_of(parent, key) is UNDEFINED:
            self._set(parent, key, Record())
        return values.property_of(parent, key)

    def _assign(self, term: Term) -> Any:
        target, source = term.parts

        def new_value(old: Any) -> Any:
            value = self._evaluate(source)
            return values.combine(term.detail, old, value) if term.detail else value

        if target.kind == "name":
            value = new_value(self._evaluate(target) if term.detail else UNDEFINED)
            self._store(target.detail, value)
            return value
        owner = self._owner(target.parts[0])
        key = values.as_text(self._evaluate(target.parts[1]))
        value = new_value(values.property_of(owner, key))
        self._set(owner, key, value, extends=bool(term.detail))
        return value
