"""JSGF 1.0, and the ABNF form of SRGS 1.0 that was modelled on it."""

import bisect
import re
from abc import ABC, abstractmethod

from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar import tree
from wfstasr.language.grammar.document import ABNF, DTMF_KEYS, JSGF, Document
from wfstasr.language.grammar.tree import Node

_SPACE = re.compile(r"(?:\s+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_NUMBER = r"(\d++\.?\d*+(?:[eE][-+]?\d+)?|\.\d+)"


class _Reader(ABC):
    """A cursor over a grammar's text, which parses what JSGF and ABNF have in common."""

    document: Document

    def __init__(self, text: str, source: object) -> None:
        self.text = text
        self.source = source
        self.position = 0
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def skip(self) -> None:
        space = _SPACE.match(self.text, self.position)
        if space:
            self.position = space.end()

    @property
    def place(self) -> str:
        self.skip()
        line = bisect.bisect(self._line_starts, self.position)
        return f"{self.source}:{line}:{self.position - self._line_starts[line - 1] + 1}"

    def accept(self, pattern: str) -> re.Match[str] | None:
        """Move past a pattern and return its match, if it comes next."""
        self.skip()
        match = re.compile(pattern, re.DOTALL).match(self.text, self.position)
        if match:
            self.position = match.end()
        return match

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        if match := self.accept(pattern):
            return match
        rest = self.text[self.position : self.position + 20].partition("\n")[0]
        unclosed = {"/*": "comment", '"': "quotation", "{": "tag"}.get(
            rest[:2] if rest[:2] == "/*" else rest[:1]
        )
        if unclosed:
            found = f"a {unclosed} that is never closed"
        elif rest:
            found = f"'{rest}'"
        else:
            found = "the end of the file"
        raise InputError(f"{self.place}: expected {what} but found {found}")

    @abstractmethod
    def atom(self) -> Node | None: ...

    @abstractmethod
    def operator(self, item: Node) -> Node | None:
        """Return `item` with the operator that follows it, or None if none does."""

    @abstractmethod
    def group(self, depth: int, closing: str) -> Node: ...

    def item(self, depth: int) -> Node | None:
        if opening := self.accept(r"[(\[]"):
            if depth >= tree.MAX_NESTING:
                raise LimitError(f"{self.place}: brackets may be nested {tree.MAX_NESTING} deep")
            closing = ")" if opening[0] == "(" else "]"
            inner = self.group(depth + 1, closing)
            self.expect(re.escape(closing), f"'{closing}'")
            item: Node | None = inner if closing == ")" else tree.optional(inner)
        else:
            item = self.atom()
        while item and (longer := self.operator(item)):
            item = longer
        return item

    def expansion(self, depth: int) -> Node:
        place = self.place
        options = []
        weights = []
        while True:
            weight = self.accept(rf"/\s*{_NUMBER}[fF]?\s*/")
            items = []
            while item := self.item(depth):
                items.append(item)
            if not items:
                self.expect("(?!)", "a word, a rule or a bracket")
            options.append(tree.sequence(*items))
            weights.append(float(weight[1]) if weight else 1.0)
            if not self.accept(r"\|"):
                return (
                    options[0]
                    if weights == [1.0]
                    else tree.one_of(*options, weights=weights, place=place)
                )

    def end_rule(self, name: str) -> None:
        self.expect(";", f"';' to end the rule {name}")


class _JsgfReader(_Reader):
    _RULE = r"<\s*([^\s<>]+)\s*>"

    def atom(self) -> Node | None:
        place = self.place
        if re.compile(rf"(public\s+)?{self._RULE}\s*=").match(self.text, self.position):
            return None  # the next rule, so the ';' before it is missing
        if match := self.accept(self._RULE):
            return Node("ref", match[1], place=place)
        if match := self.accept(r'"((?:[^"\\]|\\.)*+)"'):
            return tree.token(re.sub(r"\\(.)", r"\1", match[1]))
        match = self.accept(
            r'(?:(?!//|/\*)[^\s;=|*+<>()\[\]{}"/])(?:(?!//|/\*)[^\s;=|*+<>()\[\]{}"])*'
        )
        return Node("token", match[0], place=place) if match else None

    def operator(self, item: Node) -> Node | None:
        if match := self.accept("[*+]"):
            return tree.repeat(item, int(match[0] == "+"))
        place = self.place
        match = self.accept(r"\{((?:[^}\\]|\\.)*+)\}")
        if not match:
            return None
        return tree.tag(item, re.sub(r"\\([\\}])", r"\1", match[1]), place)

    def group(self, depth: int, closing: str) -> Node:
        return self.expansion(depth)

    def read(self) -> Document:
        self.document = document = Document(JSGF)
        self.accept(r"(?i:#JSGF)[^;\n]*;?")
        if name := self.accept(r"(?i:grammar)\s+([^\s;]+)"):
            document.name = name[1]
            self.expect(";", "';' after the grammar's name")
        while not self.accept(r"\Z"):
            place = self.place
            if self.accept(r"(?i:import)\b"):
                document.imports.append((self.expect(self._RULE, "<grammar.rule>")[1], place))
                self.expect(";", "';' after the import")
                continue
            is_public = bool(self.accept(r"(?i:public)\b"))
            rule = self.expect(self._RULE, "a rule such as 'public <name> = words;'")[1]
            self.expect("=", "'='")
            document.define(rule, self.expansion(0), is_public, place)
            self.end_rule(f"<{rule}>")
        return document


class _AbnfReader(_Reader):
    _NAME = r"\$(\w+)"
    _URI = r"<([^<>\s]*)>(?:~<([^<>\s]*)>)?"
    _QUOTED = r"""(?:"([^"]*)"|'([^']*)')"""
    _TAG = r"\{!\{(.*?)\}!\}|\{(?!!\{)([^}]*)\}"

    def atom(self) -> Node | None:
        place = self.place
        if re.compile(rf"((public|private)\s+)?{self._NAME}\s*=").match(self.text, self.position):
            return None
        if match := self.accept(self._NAME):
            return Node("ref", match[1], place=place)
        if match := self.accept(r"\$" + self._URI):
            return Node("ref", f"<{match[1]}>", data=[match[2]], place=place)
        if match := self.accept(self._TAG):
            return Node("tag", match[1] or match[2] or "", place=place)
        if match := self.accept(r'"([^"]*)"'):
            return tree.token(match[1])
        match = self.accept(r'[^\s;=|*+?<>()\[\]{}"/$!]+')
        if not match:
            return None
        word = match[0]
        if self.document.setting("mode") == "dtmf":
            word = DTMF_KEYS.get(word, word)
        return Node("token", word, place=place)

    def operator(self, item: Node) -> Node | None:
        place = self.place
        if self.accept(r"![\w-]+"):  # a language, which does not change the match
            return item
        if self.accept("[*+?]"):
            raise InputError(
                f"{place}: ABNF writes repeats as <0->, <1-> and <0-1>; "
                "quote a token that has * + or ?"
            )
        match = self.accept(rf"<\s*(\d{{1,18}})\s*(-\s*(\d{{0,18}}))?\s*(?:/\s*{_NUMBER}\s*/\s*)?>")
        if not match:
            return None
        most: int | None = int(match[1])
        if match[2]:
            most = int(match[3]) if match[3] else None
        return tree.repeat(item, int(match[1]), most, float(match[4] or 0.5), place)

    def group(self, depth: int, closing: str) -> Node:
        return tree.NULL if self.accept(f"(?={re.escape(closing)})") else self.expansion(depth)

    def declaration(self) -> bool:
        """Read one declaration of the header, and return whether there was one."""
        place, document = self.place, self.document
        if match := self.accept(r"(language|mode)\b"):
            document.declare(match[1], self.expect(r"[\w-]+", f"a {match[1]}")[0], place)
        elif self.accept(r"root\b"):
            document.declare("root", self.expect(self._NAME, "a $rule")[1], place)
        elif match := self.accept(r"(base|tag-format|lexicon)\b"):
            uri = self.expect(self._URI, "a <uri>")[1]
            if match[1] != "lexicon":
                document.declare(match[1], uri, place)
        elif self.accept(r"(meta|http-equiv)\b"):
            name = self.expect(self._QUOTED, "a quoted name")
            self.expect(r"is\b", "'is'")
            value = self.expect(self._QUOTED, "a quoted value")
            document.settings[f"meta {name[1] or name[2]}"] = value[1] or value[2] or "", place
        elif match := self.accept(self._TAG):
            document.header_tags.append(Node("tag", match[1] or match[2] or "", place=place))
        else:
            return False
        self.expect(";", "';'")
        return True

    def read(self) -> Document:
        self.document = Document(ABNF)
        start = self.place
        self.expect(
            r"#ABNF 1\.0( [\w.:-]+)?;[ \t]*\n", "the header '#ABNF 1.0;' on a line of its own"
        )
        while self.declaration():
            pass
        while not self.accept(r"\Z"):
            place = self.place
            scope = self.accept(r"(public|private)\b")
            name = self.expect(self._NAME, "a rule such as 'public $name = words;'")[1]
            self.expect("=", "'='")
            self.document.define(
                name, self.expansion(0), bool(scope and scope[0] == "public"), place
            )
            self.end_rule(f"${name}")
        self.document.check_srgs(start)
        return self.document


def read_jsgf(text: str, source: object) -> Document:
    return _JsgfReader(text, source).read()


def read_abnf(text: str, source: object) -> Document:
    return _AbnfReader(text, source).read()
