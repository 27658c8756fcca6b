"""Home Assistant's sentence templates as rules. The hassil package parses each template."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.util import find_spec
from typing import Any

import hassil
from hassil.numbers import get_rbnf_engine
from hassil.parser import ParseError
from hassil.util import check_excluded_context, check_required_context, is_template

from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.document import Document
from wfstasr.language.grammar.templates import spoken, word_parts
from wfstasr.language.grammar.templates.files import HOME_ASSISTANT
from wfstasr.language.grammar.templates.home_assistant_files import checked, field, place_of
from wfstasr.language.grammar.templates.lists import BY_DOMAIN, RUN_TIME_LISTS, Form, reference
from wfstasr.language.grammar.templates.slots import as_slot, fixed_slot, with_output
from wfstasr.language.grammar.templates.word_parts import SPACE, Affixable, Options, Part
from wfstasr.language.grammar.tree import Node

MAX_TEMPLATE_CHARACTERS = 10_000
_SKIP_WORDS = "<skip words>"
_MOST_SKIPPED = 3  # before a sentence, and again after it
_SKIP_PROBABILITY = 0.1
_OTHER_DOMAINS = "other"
_FRACTIONS = {None: [], "halves": [0.5], "tenths": [n / 10 for n in range(1, 10)]}
_CLOSING = dict(zip("([{<", ")]}>"))


def _check_brackets(template: str, place: str) -> None:
    """hassil's own errors do not say which bracket is wrong."""
    expected: list[str] = []
    for sign in re.findall(r"\\.|[][(){}<>]", template):
        if sign in _CLOSING:
            expected.append(_CLOSING[sign])
        elif len(sign) == 1 and (not expected or expected.pop() != sign):
            raise InputError(f"{place}: a '{sign}' closes nothing in '{template[:60]}'; pair it up")
        if len(expected) > tree.MAX_NESTING // 2:
            raise LimitError(f"{place}: brackets may nest {tree.MAX_NESTING // 2} deep; use fewer")
    if expected:
        raise InputError(f"{place}: '{template[:60]}' lacks a '{expected[-1]}'; add it")


def _expression(template: str, place: str) -> hassil.Expression:
    if len(template) > MAX_TEMPLATE_CHARACTERS:
        raise LimitError(
            f"{place}: a template may have {MAX_TEMPLATE_CHARACTERS:,} characters; use a list"
        )
    _check_brackets(template, place)
    try:
        return hassil.parse_sentence(template).expression
    except (ParseError, AssertionError):
        raise InputError(
            f"{place}: hassil cannot parse '{template[:60]}'; leave no brackets empty"
        ) from None


def _wanted(requirement: object) -> object:
    return requirement.get("value") if isinstance(requirement, dict) else requirement


def _number_names(language: str, place: str) -> Callable[[float], Sequence[str]]:
    def names(number: float) -> Sequence[str]:
        try:
            return list(get_rbnf_engine(language).format_number(number).text_by_ruleset.values())
        except Exception:  # each language's rules have gaps, which fail in ways of their own
            raise InputError(
                f"{place}: hassil has no words for {number} in the language '{language[:20]}'; "
                "give the range a 'words_language', or list its values"
            ) from None

    return names


def _range(settings: dict[Any, Any], language: str, place: str) -> Node:
    try:
        ends = int(settings["from"]), int(settings["to"])
        step = int(settings.get("step", 1))
        fractions = _FRACTIONS[settings.get("fractions")]
        multiplier = None if settings.get("multiplier") is None else float(settings["multiplier"])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"{place}: a range has the whole numbers 'from' and 'to', and may have a 'step', "
            "a 'multiplier', and 'fractions' of halves or tenths"
        ) from None
    values: dict[float, float] = {}
    for whole in spoken.whole_numbers(*ends, step, place, 1 + len(fractions)):
        for number in (whole, *(whole + fraction for fraction in fractions)):
            values[number] = number if multiplier is None else number * multiplier
    language = field(settings, "words_language", str) or language
    return spoken.number_choice(values, _number_names(language, place), language)


@dataclass(frozen=True, eq=False)
class _Scope:
    """What the sentences of one item of `data` see. Items that see the same share one."""

    rules: dict[Any, Any]
    lists: dict[Any, Any]
    required: dict[Any, Any]
    excluded: dict[Any, Any]

    def allows(self, context: dict[Any, Any], given_keys: Iterable[str] = ()) -> bool:
        """Whether a value may be said. It needs any required key that its list gives."""
        if any(key not in context and _wanted(self.required.get(key)) for key in given_keys):
            return False
        is_required = check_required_context(self.required, context, allow_missing_keys=True)
        return is_required and check_excluded_context(self.excluded, context)

    def slots_from(self, context: dict[Any, Any], place: str) -> list[Node]:
        """A requirement with `slot` copies a value's context to a slot."""
        found = []
        for key, requirement in self.required.items():
            if key in context and isinstance(requirement, dict) and requirement.get("slot"):
                name = requirement["slot"] if isinstance(requirement["slot"], str) else key
                found.append(fixed_slot(name, _wanted(context[key]), place))
        return found


class _Converter:
    """Gathers the rules of all the intents."""

    def __init__(self, data: dict[Any, Any]) -> None:
        self.language = field(data, "language", str) or "en"
        self.rules: dict[str, Node] = {}
        self._data = data
        self._joiner = word_parts.WordJoiner(self.language)
        self._is_unspaced = bool(field(data, "settings", dict).get("ignore_whitespace"))
        self._scopes: dict[str, _Scope] = {}
        self._keys: dict[tuple[Form, str], str] = {}  # by the form and the content of the rule
        self._open: list[str] = []  # the rules and lists that are being converted
        self._parse = cache(_expression)
        self._rule = cache(self._new_rule)
        self._list = cache(self._new_list)
        self._values = cache(self._new_values)
        self._domains: list[str] = []
        self._ranges: dict[str, Node] = {}

    @cached_property
    def _built_in(self) -> dict[Any, Any]:
        """Custom sentences may use the rules and lists of Home Assistant's own."""
        if not find_spec("home_assistant_intents") or not re.fullmatch(r"[\w-]+", self.language):
            return {}
        from home_assistant_intents import get_intents

        return get_intents(self.language) or get_intents(self.language.split("-")[0]) or {}

    def _definition(self, name: str, section: str, local: dict[Any, Any], place: str) -> Any:
        own = field(self._data, section, dict)
        for definitions in (local, own):
            if name in definitions:
                return definitions[name]
        if section == "lists" and name in RUN_TIME_LISTS:
            return None
        if name in self._built_in.get(section, {}):
            return self._built_in[section][name]
        close = difflib.get_close_matches(name[:100], list(map(str, [*local, *own][:2000])), 1)
        fix = f"define it under '{section}'"
        if section == "lists":
            fix += ", with 'values: []' if it is to be filled later"
        if not self._built_in:
            fix += ", or for Home Assistant's own run: pip install home-assistant-intents"
        shown = f"list {{{name[:40]}}}" if section == "lists" else f"rule <{name[:40]}>"
        hint = f"did you mean '{close[0]}'? If not, {fix}" if close else fix
        raise InputError(f"{place}: the {shown} is not defined; {hint}")

    def _define(self, form: Form, body: Node, content: str) -> Node:
        """Keep a rule, unless an equal one is there. Scopes can give one name several bodies."""
        if (form, content) not in self._keys:
            number = str(len(self._keys)) if form.key in self.rules else ""
            self._keys[form, content] = form._replace(number=number).key
            self.rules[self._keys[form, content]] = body
            self.rules.setdefault(form.name, body)
        return reference(self._keys[form, content])

    def _named(self, form: Form, body: Node) -> Node:
        nodes = list(body.walk())
        numbers = {id(node): number for number, node in enumerate(nodes)}
        content = [(n.kind, n.text, n.data, [numbers[id(i)] for i in n.items]) for n in nodes]
        return self._define(form, body, repr(content))

    def _enter(self, name: str, place: str) -> None:
        if name in self._open:
            raise InputError(f"{place}: {name} refers to itself, which has no end; write it out")
        if len(self._open) >= tree.MAX_NESTING // 2:
            raise LimitError(f"{place}: rules may nest {tree.MAX_NESTING // 2} deep; use fewer")
        self._open.append(name)

    def _template(self, template: object, what: str, scope: _Scope, owner: object) -> list[Part]:
        text = checked(template, str, what, owner)
        place = place_of(text, owner)
        return self._parts(self._parse(str(text), place), scope, place) if text.strip() else []

    def _parts(self, expression: hassil.Expression, scope: _Scope, place: str) -> list[Part]:
        if isinstance(expression, hassil.TextChunk):
            parts = word_parts.text_parts(expression.text)
            return [SPACE, *parts, SPACE] if self._is_unspaced else parts
        if isinstance(expression, hassil.RuleReference):
            rule = self._definition(expression.rule_name, "expansion_rules", scope.rules, place)
            return [self._rule(expression.rule_name, scope, place_of(rule, place))]
        if isinstance(expression, hassil.ListReference):
            return [self._slot(expression, scope, place)]
        assert isinstance(expression, hassil.Group)
        items = [self._parts(item, scope, place) for item in expression.items]
        if isinstance(expression, hassil.Alternative):
            return [Options(items)]
        if isinstance(expression, hassil.Permutation):
            nodes = [self._joiner.node(parts, place) for parts in items]
            named = [self._named(Form("<any order>"), n) if n.depth > 2 else n for n in nodes]
            return [word_parts.permutation(named, place)]
        return [part for parts in items for part in parts]

    def _new_rule(self, name: str, scope: _Scope, place: str) -> Options:
        template = self._definition(name, "expansion_rules", scope.rules, place)
        self._enter(f"<{name}>", place)
        parts = self._template(template, f"the rule <{name}>", scope, place)
        self._open.pop()
        return Options([parts], partial(self._named, Form(f"<{name}>")))

    def _slot(self, ref: hassil.ListReference, scope: _Scope, place: str) -> Part:
        def tagged(node: Node) -> Node:
            return node if ref.is_capture else as_slot(node, ref.slot_name)

        name = ref.list_name
        if "|" in name or name.startswith("<"):
            raise InputError(f"{place}: {{{name[:40]}}} must be the name of one list")
        if inline := re.fullmatch(r"(-?\d{1,15})\.\.(-?\d{1,15})(?:,(\d{1,15}))?", name):
            settings = {"from": inline[1], "to": inline[2], "step": inline[3] or 1}
            return tagged(self._numbers(name, settings, place))
        definition = self._definition(name, "lists", scope.lists, place)
        if definition is not None:
            checked(definition, dict, f"the list {{{name}}}", place)
            place = place_of(definition, place)
        if definition is None or "values" in definition:
            if self._is_unspaced:
                return tagged(self._list(name, "", "", scope, place))
            return Affixable(lambda *ends: tagged(self._list(name, *ends, scope, place)))
        if "range" in definition:
            return tagged(self._numbers(name, field(definition, "range", dict), place))
        if definition.get("wildcard"):
            return tagged(self._define(Form(name), tree.DICTATION, "wildcard"))
        raise InputError(f"{place}: give {{{name}}} 'values', a 'range' or 'wildcard: true'")

    def _numbers(self, name: str, settings: dict[Any, Any], place: str) -> Node:
        content = repr(settings)
        if content not in self._ranges:
            self._ranges[content] = _range(settings, self.language, place)
            if sum(len(body.items) for body in self._ranges.values()) > 10 * spoken.MAX_NUMBERS:
                raise LimitError(f"{place}: the ranges have too many numbers; narrow them")
        return self._define(Form(name), self._ranges[content], content)

    def _names_by_domain(self, prefix: str, suffix: str, scope: _Scope) -> Node:
        """Names that are filled in later say their domain by their rule, such as `name.light`."""
        refs = [self._define(Form("name", prefix, suffix), tree.VOID, "")]
        for domain in self._domains:
            ref = self._define(Form(f"name.{domain}", prefix, suffix), tree.VOID, "")
            context = {"domain": domain}
            if scope.allows(context):
                refs.append(ref)
        form = Form(BY_DOMAIN, number=str(len(self._keys)))
        key = self._keys.setdefault((Form(BY_DOMAIN), repr([ref.text for ref in refs])), form.key)
        self.rules[key] = tree.one_of(*refs)
        return Node("ref", key, data=["name"])

    def _new_values(self, name: str, scope: _Scope, place: str) -> list["_Value"]:
        listed = field(self._definition(name, "lists", scope.lists, place), "values", list)
        values = []
        self._enter(f"{{{name}}}", place)
        for each in listed:
            where = place_of(each, place_of(listed, place))
            fields = each if isinstance(each, dict) else {"in": each}
            text = checked(fields.get("in"), str, "a value, or its 'in',", where)
            out = fields.get("out")
            if is_template(text):
                parts = self._template(text, "a value", scope, where)
            else:
                parts = word_parts.text_parts(text.strip())
                out = out if isinstance(each, dict) else text
            if parts:
                values.append(_Value(parts, out, field(fields, "context", dict), where))
        self._open.pop()
        return values

    def _new_list(self, name: str, prefix: str, suffix: str, scope: _Scope, place: str) -> Node:
        if self._definition(name, "lists", scope.lists, place) is None:
            if name == "name" and self._domains:
                return self._names_by_domain(prefix, suffix, scope)
            return self._define(Form(name, prefix, suffix), tree.VOID, "")
        values = self._values(name, scope, place)
        given_keys = {key for value in values for key in value.context}
        options = []
        for value in values:
            if scope.allows(value.context, given_keys):
                if value.out is None:  # the slot gets the words, which must not have the affixes
                    words = self._joiner.node(value.parts, value.place)
                    before, after = (spoken.said(end, self.language) for end in (prefix, suffix))
                    node = tree.sequence(with_output(before, []), words, with_output(after, []))
                    node = node if prefix or suffix else words
                else:
                    parts = [part for part in (prefix, *value.parts, suffix) if part]
                    words = self._joiner.node(parts, value.place)
                    node = with_output(words, [value.out], value.place)
                options.append(tree.sequence(node, *scope.slots_from(value.context, value.place)))
        return self._named(Form(name, prefix, suffix), tree.one_of(*options))

    def _scope(self, block: dict[Any, Any]) -> _Scope:
        keys = ("expansion_rules", "lists", "requires_context", "excludes_context")
        parts = [field(block, key, dict) for key in keys]
        return self._scopes.setdefault(repr(parts), _Scope(*parts))

    def _skipped(self) -> list[Node]:
        phrases = field(self._data, "skip_words", list)
        texts = (checked(phrase, str, "a skip word", phrases) for phrase in phrases)
        options = [spoken.said(text, self.language) for text in texts if text.strip()]
        if not options:
            return []
        self.rules[_SKIP_WORDS] = tree.one_of(*options)
        return [tree.repeat(reference(_SKIP_WORDS), 0, _MOST_SKIPPED, _SKIP_PROBABILITY)]

    def _sentences(self, block: dict[Any, Any]) -> list[Node]:
        scope, place = self._scope(block), place_of(block, "the grammar")
        fixed = [fixed_slot(str(k), v, place) for k, v in field(block, "slots", dict).items()]
        if "sentences" not in block:
            raise InputError(f"{place}: this item of 'data' needs a list of 'sentences'")
        templates = field(block, "sentences", list)
        found = []
        for template in templates:
            where = place_of(template, place_of(templates, place))
            try:
                parts = self._template(template, "a sentence", scope, where)
                body = self._joiner.node(parts, where)
            except RecursionError:
                raise LimitError(f"{where}: this is nested too deep; use fewer rules") from None
            if parts:
                found.append(Node("sequence", items=(body, *fixed), place=where))
        return found

    def intents(self, source: object) -> dict[str, Node]:
        """Convert the intents. The rules that they use are then in `rules`."""
        blocks = _blocks(self._data, source)
        domains = set[str]()
        for scope in (self._scope(block) for each in blocks.values() for block in each):
            for context in (scope.required, scope.excluded):
                wanted = _wanted(context.get("domain"))
                domains.update(map(str, wanted if isinstance(wanted, list) else [wanted or ""]))
        domains = {domain for domain in domains if re.fullmatch(r"\w+", domain)}
        self._domains = sorted(domains | {_OTHER_DOMAINS}) if domains else []
        skipped = self._skipped()
        intents = {}
        for name, each in blocks.items():
            sentences = [sentence for block in each for sentence in self._sentences(block)]
            intents[name] = tree.sequence(*skipped, tree.one_of(*sentences), *skipped)
        return intents


@dataclass(frozen=True)
class _Value:
    parts: list[Part]
    out: object
    context: dict[Any, Any]
    place: str


def _blocks(data: Mapping[Any, Any], source: object) -> dict[str, list[dict[Any, Any]]]:
    """List the items of each intent's `data`."""
    intents = field(dict(data), "intents", dict)
    if not intents:
        raise InputError(
            f"{source}:1:1: there are no 'intents' in it; Home Assistant's sentences go under "
            "intents: NAME: data: - sentences:"
        )
    blocks = {}
    for name, intent in intents.items():
        checked(name, str, "an intent's name", intents)
        if "data" not in checked(intent, dict, f"the intent {name[:40]}", name):
            raise InputError(f"{place_of(name, source)}: the intent {name[:40]} needs 'data'")
        items = field(intent, "data", list)
        blocks[name] = [checked(item, dict, "an item of 'data'", items) for item in items]
    return blocks


def home_assistant_document(data: dict[Any, Any], source: object) -> Document:
    """Convert merged files of sentences."""
    converter = _Converter(data)
    intents = converter.intents(source)
    document = Document(HOME_ASSISTANT, rules=converter.rules)
    document.settings["language"] = str(converter.language), ""
    for name, body in intents.items():
        if name in document.rules or "|" in name:
            raise InputError(
                f"{place_of(name, source)}: an intent cannot have a list's name, or a |; rename it"
            )
        document.rules[str(name)] = body
        document.public.append(str(name))
    return document
