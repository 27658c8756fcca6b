"""Telling which of a file's tags are plain, literal or scripts, and checking the scripts.

Many public grammars have scripts without declaring a tag format, so the tags themselves tell too.
The answer is kept in each tag's node, where a plain tag has no data.
"""

import dataclasses
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePath

from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar.compiler import renamed
from wfstasr.language.grammar.document import Document
from wfstasr.language.grammar.parsing import LITERAL, SCRIPT
from wfstasr.language.grammar.plain_tags import assignments, is_quoted
from wfstasr.language.grammar.script_syntax import Term, parse_script
from wfstasr.language.grammar.script_values import ScriptError
from wfstasr.language.grammar.scripts import BUILT_IN_NAMES
from wfstasr.language.grammar.tree import Node

log = logging.getLogger(__name__)

_MAX_COPIED_CHARACTERS = 20_000_000
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|(?<!\w)'(?:[^'\\]|\\.)*+'""")
# These are looked for outside quotation marks.
_SCRIPT_SIGN = re.compile(
    r"""\b(?:rules|meta)\s*(?:\.\w+\s*\(|\[) | \$\$ | (?:\._|\$)value\b | \bSWI_
    | \bnew\s+(?:Object|Array|String|Number|Date)\b | \b(?:if|for|while|switch)\s*\(
    | \bfunction\b[\s\w]{0,80}\( | ^\s*(?:var\s+[\w$]|(?:let|const)\s+[\w$]+\s*=)
    | [\w\]$]\s*[-+*/%]=""",
    re.VERBOSE,
)
_OWN_VALUE = re.compile(r"(?<![\w$])(?:out|this|\$)\s*(?:\.[\w$]|[\[=+])")
_EXPRESSION = re.compile(
    r"""[+*(\[{?"]|^'|\s[-/%]\s|\d/\d|\w\w\.[a-zA-Z_]|^(?:null|undefined|-?\.\d+)$"""
)
_LABEL = re.compile(r"[^\W\d][\w\s.:/'-]*|")


def _looks_like_script(text: str, rules: Collection[str], is_declared: bool) -> bool:
    """Whether a tag says more than a plain one can."""
    bare = _QUOTED.sub('""', text)
    if _SCRIPT_SIGN.search(bare) or is_quoted(text):
        return True
    if any(name in rules for name in re.findall(r"(?:\$|\brules\.|\bmeta\.)(\w+)", bare)):
        return True
    has_own_value = bool(_OWN_VALUE.search(bare))
    assigned = assignments(text)
    if not assigned:
        return (has_own_value or is_declared) and not _LABEL.fullmatch(text)
    for _, written in assigned:
        if is_quoted(written):
            continue
        owner, dot, _ = written.partition(".")
        if (dot and owner in rules) or re.search(r"""["']\s*\+|\+\s*["']""", written):
            return True
        if (has_own_value or is_declared) and _EXPRESSION.search(written):
            return True
    return bare.lstrip().startswith("this.")


def _error(tag: Node, error: ScriptError) -> InputError:
    return InputError(error.message(tag.place, tag.text))


def _parsed(tag: Node) -> Term:
    try:
        return parse_script(tag.text)
    except ScriptError as error:
        raise _error(tag, error) from None


def _names(script: Term, kind: str = "name") -> set[str]:
    return {term.detail for term in script.walk() if term.kind == kind}


def _assigned_names(script: Term) -> set[str]:
    targets = (term.parts[0] for term in script.walk() if term.kind == "assign")
    return {target.detail for target in targets if target.kind == "name"}


def _unknown_names(script: Term, known: set[str], rules: Collection[str]) -> Iterator[Term]:
    """Nuance's tags read a rule as `name.property`, and those of SISR's drafts as `$name`."""
    owners = {id(term.parts[0]) for term in script.walk() if term.kind == "member"}
    for term in script.walk():
        if term.kind == "name" and term.detail not in known:
            may_be_rule = id(term) in owners or term.detail.startswith("$")
            if not (may_be_rule and term.detail.removeprefix("$") in rules):
                yield term


def _warn_of_unknown_rules(tag: Node, rules: Collection[str]) -> None:
    for term in _parsed(tag).walk():
        if term.kind == "member" and term.parts[0][:2] in (("name", "rules"), ("name", "meta")):
            key = term.parts[1]
            if key.kind == "constant" and key.detail not in rules:
                problem = ScriptError(f"no rule is named '{key.detail}'", term.line)
                log.warning(f"{problem.place_in(tag.place)}: {problem}, so its value is undefined")


def _declaring(header_tags: list[Node]) -> list[Node]:
    """Tags outside the rules matter only for the variables that they declare."""
    return [tag for tag in header_tags if re.search(r"\bvar\s", tag.text)]


def _scripts(tags: list[Node], document: Document, rules: Collection[str]) -> list[Node]:
    """The tags to evaluate. There are none if every tag can be read as a plain one."""
    is_declared = "semantics" in document.setting("tag-format")
    certain = [tag for tag in tags if _looks_like_script(tag.text.strip(), rules, is_declared)]
    headers = _declaring(document.header_tags)
    if not certain and not headers:
        return []
    others = {}
    for tag in set(tags).difference(certain):
        try:
            others[tag] = parse_script(tag.text)
        except ScriptError:
            continue  # it is a plain tag, such as {room=living room}
    scripts = [_parsed(tag) for tag in (*headers, *certain)]
    mentioned = {name for script in scripts for name in _names(script) | _names(script, "declare")}
    known = set(BUILT_IN_NAMES)
    for script in scripts:
        known |= _names(script, "declare") | _assigned_names(script)
    for script in others.values():
        known |= _assigned_names(script) & mentioned
    for tag in (*headers, *certain):
        for term in _unknown_names(_parsed(tag), known, rules):
            raise _error(tag, ScriptError(f"'{term.detail[:40]}' is not defined", term.line))
        _warn_of_unknown_rules(tag, rules)
    # Beside scripts, `out = 1` or `total = 0` is one too, while {room} and {room=hall} stay plain.
    return certain + [
        tag
        for tag, script in others.items()
        if not re.fullmatch(r"[\w\s]*", tag.text)
        and not any(_unknown_names(script, known | _assigned_names(script), rules))
        and (_OWN_VALUE.search(tag.text) or _names(script) & (known - set(BUILT_IN_NAMES)))
    ]


def _script_data(scripts: list[Node], header_tags: list[Node]) -> dict[Node, list[str]]:
    """Each script gets its place, and the file's header if it uses a variable from there."""
    declaring = _declaring(header_tags)
    header = "\n;".join(tag.text for tag in declaring)
    shared = set[str]()
    if declaring:
        shared = _names(_parsed(dataclasses.replace(declaring[0], text=header)), "declare")
    data = {}
    for tag in scripts:
        # A stored graph names the file, but not the folder that it was built in.
        place = PurePath(tag.place).name
        data[tag] = [SCRIPT, place, header if _names(_parsed(tag)) & shared else ""]
    if sum(len(copy) for *_, copy in data.values()) > _MAX_COPIED_CHARACTERS:
        raise LimitError(f"{declaring[0].place}: too many tags use this one; write its values out")
    return data


def with_tag_formats(document: Document) -> Mapping[str, Node]:
    """The document's rules, with its literal and script tags marked as such."""
    nodes = [node for body in document.rules.values() for node in body.walk()]
    tags = [node for node in nodes if node.kind == "tag"]
    if document.setting("tag-format").endswith("-literals"):
        data = {tag: [LITERAL] for tag in tags}
    else:
        referred = (node.text.strip("<>") for node in nodes if node.kind == "ref")
        rules = {*document.rules, *(re.split(r"[#.:/]", name)[-1] for name in referred)}
        data = _script_data(_scripts(tags, document, rules), document.header_tags)
    if not data:
        return document.rules

    def marked(tag: Node) -> Node:
        return dataclasses.replace(tag, data=data.get(tag, ()))

    return {name: renamed(body, marked, kind="tag") for name, body in document.rules.items()}
