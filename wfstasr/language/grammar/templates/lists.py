"""The rules for the lists of templates, and filling them.

A list's rule has its name. Where sentences take only some of its values, or join letters to them,
they refer to a form of it, which is another rule. Filling a list fills all its forms.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from wfstasr._core.progress import log
from wfstasr.errors import InputError, option, some_of
from wfstasr.formats.files import FilePath, read_text
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.phrase_lists import placed_lines
from wfstasr.language.grammar.plain_tags import assignments, value_of_literal
from wfstasr.language.grammar.templates.slots import fixed_slot, with_output
from wfstasr.language.grammar.templates.spoken import said
from wfstasr.language.grammar.tree import Node, Phrases

RUN_TIME_LISTS = ("name", "area", "floor")  # Home Assistant supplies these
BY_DOMAIN = "domains"  # the name in the keys of the rules that choose among `name.light` and others
_SEPARATOR = "|"


class Form(NamedTuple):
    """What a rule's key says. `number` tells apart the forms that differ only in their values."""

    name: str
    prefix: str = ""
    suffix: str = ""
    number: str = ""

    @property
    def key(self) -> str:
        return _SEPARATOR.join(self) if any(self[1:]) else self.name

    @classmethod
    def of(cls, key: str) -> "Form":
        return cls(*key.split(_SEPARATOR, 3))


def reference(key: str) -> Node:
    return Node("ref", key, data=[Form.of(key).name.strip("<>")])


def _entries(phrases: Phrases | FilePath) -> Iterator[tuple[str, Any, list[Node]]]:
    """Yield each phrase, its value and its fixed slots. By default the value is the phrase."""
    if isinstance(phrases, Mapping):
        for phrase, value in phrases.items():
            yield phrase, value.item() if isinstance(value, np.generic) else value, []
        return
    if isinstance(phrases, str | os.PathLike):
        lines = placed_lines(read_text(phrases), phrases)
    else:
        lines = (("the list", phrase) for phrase in phrases)
    for place, line in lines:
        parts = re.fullmatch(r"([^{]*+)\{(.*)\}", line.strip(), re.DOTALL)
        phrase = (parts[1] if parts else line).strip()
        assigned = {n: value_of_literal(v) for n, v in assignments(parts[2])} if parts else {}
        if parts and not assigned:
            raise InputError(f"{place}: write this list's tags as {{=value}} or {{slot=value}}")
        value = assigned.pop("", phrase)
        yield phrase, value, [fixed_slot(*slot) for slot in assigned.items()]


def filled(
    rules: Mapping[str, Node], name: str, phrases: Phrases | FilePath, language: str
) -> dict[str, Node]:
    """Return the rules with the phrases in every form of one list."""
    entries = [entry for entry in _entries(phrases) if any(map(str.isalnum, entry[0]))]
    changed = dict(rules)
    for form in map(Form.of, rules):
        if form.name == name:
            options = (
                tree.sequence(
                    with_output(said(form.prefix + phrase + form.suffix, language), [value]), *fixed
                )
                for phrase, value, fixed in entries
            )
            changed[form.key] = tree.one_of(*options)
    for key, body in changed.items():
        if key.startswith(BY_DOMAIN + _SEPARATOR):
            # Each name is as likely as any other, and an empty domain takes no share.
            counts = [len(changed[ref.text].items) for ref in body.items]
            changed[key] = tree.one_of(*body.items, weights=counts)
    return changed


def forms_of(names: Collection[str], keys: Iterable[str]) -> list[str]:
    """Pick the keys that are forms of the named rules."""
    return [key for key in keys if Form.of(key).name in names]


def own_names(keys: Iterable[str]) -> list[str]:
    """List the rules as their author knows them, with the lists that are to be filled first."""
    names = dict.fromkeys(Form.of(key).name for key in keys if not key.startswith(BY_DOMAIN + "|"))
    return sorted(
        names, key=lambda name: (name.split(".")[0] not in RUN_TIME_LISTS, name[0] == "<")
    )


def warn_of_empty_lists(rules: Mapping[str, Node]) -> None:
    """Warn if the sentences use Home Assistant's lists, and none of those has been filled."""
    bodies = {key: body for key, body in rules.items() if key.split(".")[0] in RUN_TIME_LISTS}
    if bodies and not any(body.items or body.kind != "choice" for body in bodies.values()):
        names = [name for name in RUN_TIME_LISTS if name in bodies]
        log.warning(
            f"the sentences with {some_of(f'{{{name}}}' for name in names)} match nothing yet; "
            f"give the values with {option('fill', ..., '--fill LIST=FILE')}"
        )
