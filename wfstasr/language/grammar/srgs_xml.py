"""The XML form of SRGS 1.0. Entities are never expanded, and no DTD is fetched."""

import re
from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.document import DTMF_KEYS, XML, Document
from wfstasr.language.grammar.tree import Node

NAMESPACE = "http://www.w3.org/2001/06/grammar"
_OWN_ATTRIBUTES = "http://www.w3.org/XML/1998/namespace "
_REPEAT = re.compile(r"\s*(\d{1,18})\s*(-\s*(\d{0,18}))?\s*")


@dataclass
class _Element:
    name: str  # without SRGS's namespace
    attributes: dict[str, str]
    place: str
    children: list["_Element | str"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(child for child in self.children if isinstance(child, str))

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.place}: {problem}")

    def number(self, name: str, default: float) -> float:
        try:
            return float(self.attributes.get(name, default))
        except ValueError:
            self.fail(f"{name} must be a number")


def _elements(data: bytes | str, source: object, strict: bool) -> _Element:
    parser = expat.ParserCreate(namespace_separator=" ")
    stack = [_Element("", {}, "")]
    lacks_namespace = False

    def place() -> str:
        return f"{source}:{parser.CurrentLineNumber}:{parser.CurrentColumnNumber + 1}"

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal lacks_namespace
        if len(stack) == 1:
            lacks_namespace = " " not in name
        if len(stack) > tree.MAX_NESTING:
            raise LimitError(f"{place()}: elements may be nested {tree.MAX_NESTING} deep")
        if " " in name:
            name = name.removeprefix(f"{NAMESPACE} ")
        elif strict or not lacks_namespace:
            name = f" {name}"  # the space marks an element that is not SRGS's
        element = _Element(
            name, {k.replace(_OWN_ATTRIBUTES, "xml:"): v for k, v in attributes.items()}, place()
        )
        stack[-1].children.append(element)
        stack.append(element)

    def characters(text: str) -> None:
        children = stack[-1].children
        if children and isinstance(children[-1], str):
            text = str(children.pop()) + text
        children.append(text)

    def refuse_entity(name: str, *details: Any) -> None:
        raise InputError(
            f"{place()}: XML entities such as '{name}' are never expanded; write the text out"
        )

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.CharacterDataHandler = characters
    parser.EndElementHandler = lambda name: stack.pop()
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"{place()}: this is not well-formed XML: {str(error).partition(': line')[0]}"
        ) from None
    root = stack[0].children[0]
    assert isinstance(root, _Element)
    return root


def _content(element: _Element, is_dtmf: bool) -> list[Node]:
    items = []
    for child in element.children:
        if isinstance(child, str):
            if child.count('"') % 2:
                element.fail("a quotation in this element is never closed")
            tokens = (
                quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|([^\s"]+)', child)
            )
            items += [tree.token(DTMF_KEYS.get(text, text) if is_dtmf else text) for text in tokens]
        elif child.name != "example":
            items.append(_node(child, is_dtmf))
    return items


def _reference(element: _Element) -> Node:
    uri = element.attributes.get("uri")
    special = element.attributes.get("special")
    if special in tree.SPECIAL_RULES and uri is None:
        return tree.SPECIAL_RULES[special]
    if not uri or special:
        element.fail('a <ruleref> needs a uri, or special="NULL", "VOID" or "GARBAGE"')
    name = uri[1:] if uri.startswith("#") else f"<{uri}>"
    return Node("ref", name, data=[element.attributes.get("type")], place=element.place)


def _with_tag_attribute(node: Node, element: _Element) -> Node:
    """Nuance's grammars write tags as attributes, as the drafts of SRGS did."""
    if "tag" not in element.attributes:
        return node
    return tree.tag(node, element.attributes["tag"], element.place)


def _node(element: _Element, is_dtmf: bool) -> Node:
    if element.name == "token":
        return tree.token(element.text)
    if element.name == "tag":
        return Node("tag", element.text, place=element.place)
    if element.name == "ruleref":
        return _with_tag_attribute(_reference(element), element)
    if element.name == "one-of":
        items = [child for child in element.children if isinstance(child, _Element)]
        if not items or element.text.strip() or any(item.name != "item" for item in items):
            element.fail("a <one-of> must hold <item> elements, and nothing else")
        weights = [item.number("weight", 1) for item in items]
        return tree.one_of(
            *[_node(item, is_dtmf) for item in items], weights=weights, place=element.place
        )
    if element.name != "item":
        element.fail(
            f"<{element.name.rpartition(' ')[2]}> is not an element of SRGS that may stand here"
        )
    body = Node("sequence", items=tuple(_content(element, is_dtmf)))
    body = _with_tag_attribute(body, element)
    if "repeat" not in element.attributes:
        return body
    counts = _REPEAT.fullmatch(element.attributes["repeat"])
    if not counts:
        element.fail('repeat must be a count, or a range such as "0-1" or "1-"')
    most: int | None = int(counts[1])
    if counts[2]:
        most = int(counts[3]) if counts[3] else None
    return tree.repeat(
        body, int(counts[1]), most, element.number("repeat-prob", 0.5), element.place
    )


def read_xml(data: bytes | str, source: object, strict: bool = False) -> Document:
    """Unless `strict`, the file may lack its namespace and its language, as many do."""
    root = _elements(data, source, strict)
    document = Document(XML)
    if root.name != "grammar" or root.attributes.get("version") != "1.0":
        root.fail(f'the outer element must be <grammar version="1.0" xmlns="{NAMESPACE}" ...>')
    for name, attribute in (
        ("language", "xml:lang"),
        ("base", "xml:base"),
        ("mode", "mode"),
        ("root", "root"),
        ("tag-format", "tag-format"),
    ):
        if attribute in root.attributes:
            document.declare(name, root.attributes[attribute], root.place)
    if root.text.strip():
        root.fail(f"the words '{root.text.split()[0][:30]}' are outside any <rule>")
    for element in (child for child in root.children if isinstance(child, _Element)):
        if element.name == "meta":
            document.settings[f"meta {element.attributes.get('name')}"] = (
                element.attributes.get("content", ""),
                element.place,
            )
        elif element.name == "rule":
            items = _content(element, document.setting("mode") == "dtmf")
            if not items or not element.attributes.get("id"):
                element.fail(
                    'a <rule> needs an id and content; <ruleref special="NULL"/> matches nothing'
                )
            is_public = element.attributes.get("scope") == "public"
            document.define(
                element.attributes["id"], tree.sequence(*items), is_public, element.place
            )
        elif element.name == "tag":
            document.header_tags.append(_node(element, False))
        elif element.name not in ("metadata", "lexicon") and " " not in element.name:
            element.fail(f"<{element.name}> must be inside a <rule>")
    document.check_srgs(root.place, needs_language=strict)
    return document
