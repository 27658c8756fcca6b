"""YAML and JSON as plain data, within limits, with the place of each text, list and mapping."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any

import yaml

from wfstasr.errors import InputError, LimitError, first_line

log = logging.getLogger(__name__)

MAX_NESTING = 30
MAX_VALUES = 500_000  # with every alias written out
MAX_CHARACTERS = 20_000_000  # likewise
_SURROGATE_PAIR = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w", re.IGNORECASE)
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Text(str):
    place = ""


class Items(list[Any]):
    place = ""


class Fields(dict[Any, Any]):
    place = ""


def _place(source: object, mark: Any) -> str:
    return f"{source}:{mark.line + 1}:{mark.column + 1}" if mark else f"{source}:1:1"


class _Loader(_SafeLoader):
    source: object = ""

    def text(self, node: yaml.Node) -> Text:
        text = Text(self.construct_scalar(node))
        text.place = _place(self.source, node.start_mark)
        return text

    def items(self, node: yaml.Node) -> Items:
        items = Items(self.construct_sequence(node, deep=True))
        items.place = _place(self.source, node.start_mark)
        return items

    def fields(self, node: yaml.Node) -> Fields:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen and key.value != "<<":
                    place = _place(self.source, key.start_mark)
                    log.warning(f"{place}: '{key.value[:40]}' replaces an earlier one; join them")
                seen.add(key.value)
        fields = Fields(self.construct_mapping(node, deep=True))
        fields.place = _place(self.source, node.start_mark)
        return fields


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:seq", _Loader.items)
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.fields)


def _check_limits(events: Iterator[Any], source: object) -> None:
    """Measure the data before it is built, since a few aliases can stand for billions of values."""
    values, characters = 0, 0
    anchors: dict[str, tuple[int, int]] = {}
    opened: list[tuple[str, int, int]] = []
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            more_values, more_characters = anchors.get(str(event.anchor), (0, 0))
            values += more_values
            characters += more_characters
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor or ""] = 1, len(event.value)
            values += 1
            characters += len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor or "", values, characters))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            anchors[anchor] = values - values_before, characters - characters_before
        if len(opened) > MAX_NESTING:
            place = _place(source, event.start_mark)
            raise LimitError(f"{place}: the data is nested over {MAX_NESTING} deep; flatten it")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            raise LimitError(
                f"{_place(source, event.start_mark)}: with aliases written out, a file may have "
                f"{MAX_VALUES:,} values and {MAX_CHARACTERS:,} characters; use fewer"
            )


def parse_yaml(text: str, source: object) -> Any:
    """Parse YAML or JSON to `Fields`, `Items`, `Text` and scalars. No tag can run code."""
    try:
        if text.lstrip().startswith("{"):  # JSON escapes some characters in a way that YAML lacks
            text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
        _check_limits(yaml.parse(text, _SafeLoader), source)
        loader = _Loader(text)
        loader.source = source
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        raise InputError(
            f"{_place(source, error.problem_mark)}: this is not plain YAML or JSON "
            f"({error.problem}); indent with spaces, and put each template in quotes"
        ) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        # PyYAML lets the errors of its conversions through, as for the date 2024-13-01.
        raise InputError(
            f"{source}:1:1: it cannot be read as YAML or JSON ({first_line(error)}); "
            "save it as UTF-8, with its text in quotes"
        ) from None
