"""The part of ECMAScript that tags may use, parsed to a tree.

It has no loops and defines no functions, so a script takes one step for each of its terms.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from wfstasr.language.grammar.script_values import FUNCTIONS, METHODS, UNDEFINED, ScriptError

MAX_SCRIPT_CHARACTERS = 20_000
MAX_SCRIPT_NESTING = 60

_LEXEME = re.compile(
    r"""(?P<space>\s+|//[^\n]*|/\*.*?\*/)
    |(?P<number>(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?)(?![\w$])
    |(?P<name>[\w$]+)
    |(?P<text>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    |(?P<sign>[=!]==?|[-+*/%<>]=|&&|\|\||\+\+|--|.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_REFUSED_WORDS = (
    "break case catch class continue delete do else for function in instanceof return switch throw "
    "try void while with SWI_literal SWI_spoken SWI_confidence"
).split()
_LOOSEST_FIRST = ("||", "&&", "== != === !==", "< > <= >=", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=")


class Term(NamedTuple):
    """A statement or an expression.

    kind        detail                  parts
    constant    the value
    name        the name
    member                              the owner and the key
    array                               the items
    object      the keys                their values
    function    its name                the arguments
    method      its name                the owner, then the arguments
    unary       the operator            the operand
    binary      the operator            the operands
    choice                              the condition and both branches, of `if` or `? :`
    assign      the operator, or ""     the target and the value
    declare     the variable            its value, if it is given one
    block                               the statements
    """

    kind: str
    detail: Any
    parts: tuple["Term", ...]
    line: int  # counted from 0 at the start of the tag
    depth: int

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class _Lexeme(NamedTuple):
    kind: str
    text: str
    line: int


def unescaped(text: str) -> str:
    """The text that the inside of an ECMAScript string stands for."""

    def character(escape: re.Match[str]) -> str:
        if code := escape[1] or escape[2]:
            return chr(int(code, 16))
        return _ESCAPED.get(escape[3], escape[3])

    # Two \u escapes may be the halves of one character.
    halves = _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass")
    return halves.decode("utf-16", "replace")


def _lexemes(text: str) -> Iterator[_Lexeme]:
    line = 0
    for match in _LEXEME.finditer(text):
        if match.lastgroup != "space":
            yield _Lexeme(str(match.lastgroup), match[0], line)
        line += match[0].count("\n")
    yield _Lexeme("end", "", line)


class _Parser:
    def __init__(self, text: str) -> None:
        self._lexemes = list(_lexemes(text))
        self._position = 0
        self._nesting = 0

    @property
    def _next(self) -> _Lexeme:
        return self._lexemes[self._position]

    @property
    def _last(self) -> _Lexeme:
        return self._lexemes[self._position - 1]

    def _accept(self, *texts: str) -> str:
        if self._next.text not in texts:
            return ""
        self._position += 1
        return self._last.text

    def _refuse_next(self) -> NoReturn:
        if self._next.kind == "end":
            raise ScriptError("it ends too soon", self._last.line)
        raise ScriptError(f"'{self._next.text[:30]}' is not supported here", self._next.line)

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            self._refuse_next()

    def _take(self, *kinds: str) -> _Lexeme:
        if self._next.kind not in kinds:
            self._refuse_next()
        self._position += 1
        return self._last

    def _name(self) -> str:
        if self._next.text in _REFUSED_WORDS:
            self._refuse_next()
        return self._take("name").text

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_SCRIPT_NESTING:
            raise ScriptError(f"it is nested over {MAX_SCRIPT_NESTING} deep", self._last.line)

    def _term(self, kind: str, detail: Any, *parts: Term) -> Term:
        depth = 1 + max((part.depth for part in parts), default=0)
        self._check_depth(depth)
        line = parts[0].line if parts else self._last.line
        return Term(kind, detail, parts, line, depth)

    def statements(self, closing: str) -> Term:
        found = []
        while self._next.text != closing:
            if not self._accept(";"):
                found.append(self._statement())
        return self._term("block", None, *found)

    def _statement(self) -> Term:
        self._nesting += 1
        self._check_depth(self._nesting)
        if self._accept("{"):
            statement = self.statements("}")
            self._expect("}")
        elif self._accept("if"):
            self._expect("(")
            condition = self._expression()
            self._expect(")")
            chosen = self._statement()
            other = self._statement() if self._accept("else") else self._term("block", None)
            statement = self._term("choice", None, condition, chosen, other)
        else:
            statement = self._simple_statement()
        self._nesting -= 1
        return statement

    def _simple_statement(self) -> Term:
        read = self._declaration if self._accept("var", "let", "const") else self._expression
        parts = [read()]
        while self._accept(","):
            parts.append(read())
        ends_line = self._next.line > self._last.line
        if not (self._accept(";") or ends_line or self._next.text in ("", "}")):
            self._refuse_next()
        return parts[0] if len(parts) == 1 else self._term("block", None, *parts)

    def _declaration(self) -> Term:
        name = self._name()
        if self._accept("="):
            return self._term("declare", name, self._expression())
        return self._term("declare", name)

    def _expression(self) -> Term:
        self._nesting += 1
        self._check_depth(self._nesting)
        term = self._binary(0)
        if self._accept("?"):
            chosen = self._expression()
            self._expect(":")
            term = self._term("choice", None, term, chosen, self._expression())
        elif sign := self._accept(*_ASSIGNMENTS):
            term = self._assignment(sign[:-1], term, self._expression())
        self._nesting -= 1
        return term

    def _assignment(self, operator: str, target: Term, value: Term) -> Term:
        if target.kind not in ("name", "member"):
            raise ScriptError("only a variable or a property can be assigned to", target.line)
        return self._term("assign", operator, target, value)

    def _binary(self, loosest: int) -> Term:
        term = self._unary()
        while (level := _PRECEDENCE.get(self._next.text, -1)) >= loosest:
            sign = self._take("sign").text
            term = self._term("binary", sign, term, self._binary(level + 1))
        return term

    def _unary(self) -> Term:
        signs = []
        while sign := self._accept("-", "+", "!", "typeof", "++", "--"):
            signs.append(sign)
        term = self._chain()
        if self._next.line == self._last.line and (sign := self._accept("++", "--")):
            # The value of `n++` is the one from before the step.
            step = self._term("constant", 1.0 if sign == "++" else -1.0)
            term = self._term("binary", "-", self._stepped(term, sign), step)
        for sign in reversed(signs):
            if sign in ("++", "--"):
                term = self._stepped(term, sign)
            else:
                term = self._term("unary", sign, term)
        return term

    def _stepped(self, target: Term, sign: str) -> Term:
        """`++` subtracts -1, because adding 1 to text would join the two."""
        return self._assignment("-", target, self._term("constant", -1.0 if sign == "++" else 1.0))

    def _list(self, closing: str) -> list[Term]:
        items = []
        while not self._accept(closing):
            items.append(self._expression())
            if self._next.text != closing:
                self._expect(",")
        return items

    def _chain(self) -> Term:
        term = self._primary()
        while sign := self._accept(".", "[", "("):
            if sign == ".":
                term = self._term("member", None, term, self._term("constant", self._key()))
            elif sign == "[":
                term = self._term("member", None, term, self._expression())
                self._expect("]")
            else:
                term = self._call(term, self._list(")"))
        return term

    def _key(self) -> str:
        """A property may have a reserved word as its name, but Nuance's own ones have no value."""
        return self._name() if self._next.text.startswith("SWI_") else self._take("name").text

    def _call(self, callee: Term, arguments: list[Term]) -> Term:
        name = callee.detail if callee.kind == "name" else ""
        if callee.kind == "member" and callee.parts[1].kind == "constant":
            owner, key = callee.parts
            if key.detail in METHODS:
                return self._term("method", key.detail, owner, *arguments)
            name = f"{owner.detail}.{key.detail}" if owner.kind == "name" else f".{key.detail}"
        if name not in (*FUNCTIONS, "rules.latest", "meta.latest", "meta.current"):
            raise ScriptError(f"the function {name[:40]}() is not supported", callee.line)
        return self._term("function", name, *arguments)

    def _object(self) -> Term:
        keys, values = [], []
        while not self._accept("}"):
            key = self._take("name", "text", "number")
            keys.append(unescaped(key.text[1:-1]) if key.kind == "text" else key.text)
            self._expect(":")
            values.append(self._expression())
            if self._next.text != "}":
                self._expect(",")
        return self._term("object", keys, *values)

    def _primary(self) -> Term:
        if self._accept("("):
            inner = self._expression()
            self._expect(")")
            return inner
        if self._accept("["):
            return self._term("array", None, *self._list("]"))
        if self._accept("{"):
            return self._object()
        if self._accept("new"):
            callee = self._term("name", self._name())
            return self._call(callee, self._list(")") if self._accept("(") else [])
        if self._next.kind == "number":
            return self._term("constant", float(self._take("number").text))
        if self._next.kind == "text":
            return self._term("constant", unescaped(self._take("text").text[1:-1]))
        name = self._name()
        if name in _CONSTANTS:
            return self._term("constant", _CONSTANTS[name])
        return self._term("name", name)


@lru_cache(maxsize=4096)
def parse_script(text: str) -> Term:
    """The block of a tag's statements. It raises ScriptError for anything outside the subset."""
    if len(text) > MAX_SCRIPT_CHARACTERS:
        raise ScriptError(f"it has over {MAX_SCRIPT_CHARACTERS:,} characters")
    return _Parser(text).statements("")
