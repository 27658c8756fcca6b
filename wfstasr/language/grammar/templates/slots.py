"""The tags of sentence templates, and the slots that they give.

Each word of a sentence puts itself out. A tag acts on the output of what it covers: it replaces
that, converts it, or takes it as a slot's value. This is how Rhasspy works, and it serves for Home
Assistant's lists too. Unlike with plain tags, number words stay text unless they are replaced.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wfstasr.errors import InputError
from wfstasr.language.grammar.parsing import Parse, TagSpan
from wfstasr.language.grammar.tree import NULL, Node

# Saved graphs hold the names of these formats, so they cannot change.
OUTPUT, CONVERTER, SLOT, FIXED = "output", "converter", "slot", "fixed"
FORMATS = (OUTPUT, CONVERTER, SLOT, FIXED)


def _one_value(output: Sequence[Any]) -> Any:
    return output[0] if len(output) == 1 else " ".join(map(str, output))


def _each(convert: Callable[[Any], Any]) -> Callable[[list[Any], str], list[Any]]:
    return lambda output, _: [convert(value) for value in output]


# Each takes the output and the converter's argument.
CONVERTERS: dict[str, Callable[[list[Any], str], list[Any]]] = {
    "int": _each(int),
    "float": _each(float),
    "bool": _each(lambda value: value != 0 and str(value).lower() != "false"),
    "lower": _each(str.lower),
    "upper": _each(str.upper),
    "object": lambda output, _: [{"value": _one_value(output)}],
    "kind": lambda output, kind: [{"kind": kind, **value} for value in output],
    "unit": lambda output, unit: [{"unit": unit, **value} for value in output],
}


def _tagged(item: Node, text: str, *data: str) -> Node:
    return Node("sequence", items=(item, Node("tag", text, data=data)))


def _as_json(value: object, place: str) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(
            f"{place or 'the grammar'}: a slot's value must be what JSON can hold; put it in quotes"
        ) from None


def with_output(item: Node, values: Sequence[Any], place: str = "") -> Node:
    """Make a node that matches the item, and puts out these values instead of its words."""
    return _tagged(item, _as_json(values, place), OUTPUT)


def with_converter(item: Node, converter: str, place: str) -> Node:
    """Make a node that converts the item's output. An argument may follow the name and a comma."""
    return _tagged(item, converter, CONVERTER, place)


def as_slot(item: Node, name: str) -> Node:
    """Make a node that gives the item's output to a slot."""
    return _tagged(item, name, SLOT)


def fixed_slot(name: str, value: object, place: str = "") -> Node:
    """Make a node without words that fills a slot, unless the sentence's words fill it."""
    return _tagged(NULL, _as_json([name, value], place), FIXED)


@dataclass(frozen=True)
class Filled:
    """A slot's value, and the words `start:end` that gave it."""

    name: str
    value: Any
    start: int
    end: int


def _converted(output: list[Any], tag: TagSpan) -> list[Any]:
    name, _, argument = tag.text.partition(",")
    try:
        return CONVERTERS[name](output, argument)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{tag.place}: !{name} cannot convert '{_one_value(output)}'; "
            "substitute a value that it can, as in two:2"
        ) from None


def has_template_tags(parse: Parse) -> bool:
    return any(isinstance(child, TagSpan) and child.format in FORMATS for _, child in parse.walk())


def filled_slots(parse: Parse) -> list[Filled]:
    """Return the slots that a sentence's words fill, in order, and then its fixed ones."""
    said: list[Filled] = []
    fixed: dict[str, Filled] = {}
    rules: list[list[list[Any]]] = [[]]  # each open rule has an output for each child so far
    for _, child in parse.walk():
        outputs = rules[-1]
        if isinstance(child, Parse):
            rules.append([])
        elif isinstance(child, str):
            outputs.append([child])
        elif child is None:
            rules.pop()
            if rules:
                rules[-1].append([value for output in outputs for value in output])
        else:
            covered = [value for output in outputs[child.first_child :] for value in output]
            outputs[child.first_child :] = [[] for _ in outputs[child.first_child :]]
            if child.format == OUTPUT:
                outputs.append(json.loads(child.text))
            elif child.format == CONVERTER:
                outputs.append(_converted(covered, child))
            elif child.format == FIXED:
                name, value = json.loads(child.text)
                fixed.setdefault(name, Filled(name, value, parse.start, parse.end))
                outputs.append([])
            else:
                said.append(Filled(child.text, _one_value(covered), child.start, child.end))
                outputs.append([])  # as in Rhasspy, a slot around this one lacks its words
    names = {slot.name for slot in said}
    return said + [slot for slot in fixed.values() if slot.name not in names]
