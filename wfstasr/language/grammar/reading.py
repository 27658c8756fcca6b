"""Telling a grammar file's syntax, and joining it with the local files that it refers to."""

import codecs
import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from wfstasr._core.shipped import shipped
from wfstasr.errors import InputError, LimitError, some_of
from wfstasr.formats import openfst
from wfstasr.formats.files import FilePath, decode_text, open_bytes
from wfstasr.language.grammar import machines, tree
from wfstasr.language.grammar.bnf import read_abnf, read_jsgf
from wfstasr.language.grammar.compiler import renamed
from wfstasr.language.grammar.document import ABNF, JSGF, PLAIN, XML, Document
from wfstasr.language.grammar.phrase_lists import phrase_list, placed_lines
from wfstasr.language.grammar.srgs_xml import read_xml
from wfstasr.language.grammar.tag_formats import with_tag_formats
from wfstasr.language.grammar.templates.files import HOME_ASSISTANT, RHASSPY, syntax_of
from wfstasr.language.grammar.templates.finding import parse_templates, read_folder
from wfstasr.language.grammar.templates.rhasspy import read_rhasspy_alone
from wfstasr.language.grammar.tree import Node

MAX_BYTES = 20_000_000
MAX_FILES = 200
MAIN = "main"
_JSGF_SUFFIXES = (".gram", ".jsgf")
_DECLARED_ENCODING = re.compile(rb"#(?:ABNF|JSGF) +[vV]?[\d.]+ +([\w.:-]+)")
_JSGF_SIGN = re.compile(r"(?im)^[^\S\n]*+(#JSGF|grammar\s+\S+\s*;|(public\s+)?<[^\s<>]+>\s*=)")
_ABNF_SIGN = re.compile(r"(?im)^[^\S\n]*+(#ABNF|((public|private)\s+)?\$\w+\s*=)")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in shipped("graphs").glob("*.gram"))


def _shipped_hint(name: str) -> str:
    """The end of a message about a grammar that was not found."""
    close = difflib.get_close_matches(name[:100].lower(), shipped_names(), 1)
    listed = f"shipped grammars are: {some_of(shipped_names(), 20)}"
    return f"did you mean '{close[0]}'? The {listed}" if close else f"the {listed}"


def find_grammar(path: FilePath) -> Path:
    """The file at a path or, if there is none, the shipped grammar of that name."""
    given = Path(path)
    if not given.is_file() and path in shipped_names():
        return shipped(f"graphs/{path}.gram")
    is_name = str(path) == given.name and (not given.suffix or given.stem in shipped_names())
    if is_name and not given.exists():
        raise InputError(f"{path}: there is no such file or grammar; {_shipped_hint(given.stem)}")
    return given


def _start_of(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read(65536)


def _text(data: bytes, source: object) -> str:
    """Both standards have a grammar say its encoding, by a byte-order mark or in its header."""
    declared = _DECLARED_ENCODING.match(data)
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_wide else declared[1].decode() if declared else "utf-8"
    try:
        is_usual = codecs.lookup(encoding).name == "utf-8"
        text = data.decode("utf-8-sig", "replace") if is_usual else data.decode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(f"{source}:1:1: it cannot be read in its encoding, {encoding}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def single_rule(body: Node) -> Document:
    return Document(PLAIN, rules={MAIN: body}, public=[MAIN])


def parse_document(
    data: bytes | str, source: object, folder: Path | None, strict: bool = False
) -> Document:
    """Parse a grammar in whichever syntax it has. `folder` may hold an FST's words.txt."""

    def symbols() -> list[str] | None:
        table = folder / "words.txt" if folder else None
        return openfst.read_symbols(table) if table and table.is_file() else None

    if isinstance(data, bytes) and data.startswith(openfst.MAGIC):
        return single_rule(machines.from_fst(openfst.decode_fst(data, source), source, symbols()))
    start = (
        data[:400]
        if isinstance(data, str)
        else data[:400].replace(b"\0", b"").decode("ascii", "ignore")
    )
    if re.match(r"\ufeff?\s*<(\?xml|!|(\w+:)?grammar(?!>\s*=)\b)", start):
        return read_xml(data.lstrip() if start[0].isspace() else data, source, strict)
    text = _text(data, source) if isinstance(data, bytes) else data.removeprefix("\ufeff")
    if syntax := syntax_of(text, source):
        if isinstance(data, bytes) and "\ufffd" in text:
            decode_text(data, str(source))
        return parse_templates(syntax, text, source, folder)
    is_jsgf = re.match(r"(?i)\s*#JSGF", text)
    lines = [
        (n, line.split())
        for n, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]
    if not is_jsgf and machines.is_fsg(lines):
        return single_rule(machines.read_fsg(lines, source))
    if not is_jsgf and _ABNF_SIGN.search(text):
        return read_abnf(text, source)
    if _JSGF_SIGN.search(text) or Path(str(source)).suffix in _JSGF_SUFFIXES:
        return read_jsgf(text, source)
    if machines.is_text_fst(lines):
        return single_rule(machines.read_text_fst(lines, source, symbols()))
    phrases = list(placed_lines(text, source))
    for place, line in phrases:
        if mark := re.search(r"[|<>\[\]=]", re.sub(r"^([^{]*+)\{.*\}$", r"\1", line)):
            raise InputError(
                f"{place}: a list of phrases cannot have '{mark[0]}'; "
                "for rules, begin the file with '#JSGF V1.0;'"
            )
    if not phrases:
        raise InputError(f"{source}:1:1: there are no phrases or rules in it")
    return single_rule(phrase_list(phrases))


def parse_alone(text: str, source: object) -> Document:
    """Parse a grammar without reading any file."""
    text = text.removeprefix("\ufeff")
    if syntax_of(text, source) == RHASSPY:
        return read_rhasspy_alone(text, source)
    return parse_document(text, source, None)


def read_document(path: Path, strict: bool = False) -> Document:
    if path.is_dir():
        return read_folder(path)
    with open_bytes(path) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise LimitError(f"{path}: a grammar file may have {MAX_BYTES:,} bytes")
    document = parse_document(data, path, path.parent, strict)
    # Stray bytes do no harm in a comment, but a word or tag with one is not what was meant.
    if not data.startswith(openfst.MAGIC) and any(
        "\ufffd" in node.text for body in document.rules.values() for node in body.walk()
    ):
        decode_text(data, path)
    return document


class Linker:
    """Gathers the rules of a document and of those it refers to, each under a key of its own.

    Without `local_files`, it may refer only to the shipped grammars.
    """

    def __init__(
        self,
        document: Document,
        path: FilePath | None,
        strict: bool = False,
        local_files: bool = True,
    ) -> None:
        self._local_files = local_files
        self._strict = strict
        self.rules: dict[str, Node] = {}
        self._by_path: dict[Path, tuple[Document, str]] = {}
        self._pending = [(document, "", Path(path).parent if path else Path())]
        if path:
            self._by_path[Path(path).resolve()] = document, ""
        for each, prefix, folder in self._pending:
            imported = [
                (name, *self._import(name, each, folder, place)) for name, place in each.imports
            ]

            def resolve(ref: Node) -> Node:
                return self._resolve(ref, each, prefix, folder, imported)  # noqa: B023

            self.rules |= {
                prefix + name: renamed(body, resolve)
                for name, body in with_tag_formats(each).items()
            }

    def _open(self, path: Path, place: str) -> tuple[Document, str]:
        if path.resolve() not in self._by_path:
            if len(self._by_path) >= MAX_FILES:
                raise LimitError(f"{place}: a grammar may refer to {MAX_FILES} files")
            document = read_document(path, self._strict)
            if document.syntax in (HOME_ASSISTANT, RHASSPY):
                raise InputError(f"{place}: {path.name} has templates, so it cannot be imported")
            prefix = f"{path.stem}."
            while prefix in (taken for _, taken in self._by_path.values()):
                prefix = "_" + prefix
            self._by_path[path.resolve()] = document, prefix
            self._pending.append((document, prefix, path.parent))
        return self._by_path[path.resolve()]

    @staticmethod
    def _local_places(name: str, importer: Document, folder: Path) -> Iterator[Path]:
        """Where a JSGF grammar may be: by its package, or beside the importer."""
        *package, simple = name.split(".")
        root = folder.resolve().joinpath(*[".."] * importer.name.count("."))
        for base in (folder.joinpath(*package), root.joinpath(*package), folder):
            yield from (
                base / f"{stem}{suffix}" for stem in (simple, name) for suffix in _JSGF_SUFFIXES
            )
        declaration = re.compile(rb"(?m)\bgrammar\s+%s\s*;" % re.escape(name.encode()))
        siblings = sorted(
            p for suffix in _JSGF_SUFFIXES for p in folder.glob(f"*{suffix}") if p.is_file()
        )
        yield from (path for path in siblings if declaration.search(_start_of(path)))

    def _places(self, name: str, importer: Document, folder: Path) -> Iterator[Path]:
        if self._local_files:
            yield from self._local_places(name, importer, folder)
        *package, simple = name.split(".")
        if package in ([], ["wfstasr"]):
            yield shipped(f"graphs/{simple}.gram")

    def _import(
        self, name: str, importer: Document, folder: Path, place: str
    ) -> tuple[Document, str]:
        """Open the grammar of a JSGF import. Return it with the prefix of its rules' keys."""
        grammar, _, rule = name.rpartition(".")
        places = (
            self._places(grammar, importer, folder)
            if re.fullmatch(r"[\w$-]{1,100}(\.[\w$-]{1,100}){0,20}", grammar)
            else ()
        )
        path = next((path for path in places if path.is_file()), None)
        if not path:
            fix = "put it in this grammar's folder" if self._local_files else "copy its rules in"
            raise InputError(
                f"{place}: cannot find the grammar of <{name}>; {fix}, "
                f"or use a shipped one; {_shipped_hint(grammar)}"
            )
        document, prefix = self._open(path, place)
        if rule != "*" and rule not in document.public:
            raise InputError(
                f"{place}: {path.name} has no public rule <{rule}>; "
                f"it has {some_of(document.public)}"
            )
        return document, prefix

    def _external(self, ref: Node, referrer: Document, folder: Path) -> Node:
        """Follow an SRGS reference to another file, and return a reference to the rule's key."""
        uri = ref.text[1:-1]
        base = referrer.setting("base") or referrer.setting("meta base")
        if uri.lower() == "builtin:dictation":
            return tree.DICTATION
        uri = uri if ":" in uri or uri.startswith(("/", "#")) else base[: base.rfind("/") + 1] + uri
        try:
            scheme, host, name, _, rule = urlsplit(uri)
        except ValueError:
            raise InputError(f"{ref.place}: '{uri}' is not a URI") from None
        is_shipped = scheme == "builtin" and name.removeprefix("grammar/") in shipped_names()
        if scheme == "builtin" and not is_shipped:
            hint = _shipped_hint(name.removeprefix("grammar/"))
            raise InputError(f"{ref.place}: there is no grammar '{uri[:60]}'; {hint}")
        if not is_shipped and not self._local_files:
            raise InputError(
                f"{ref.place}: this grammar may not refer to files; copy the rules of "
                f"'{uri[:60]}' into it"
            )
        if not is_shipped and (scheme not in ("", "file") or host):
            raise InputError(
                f"{ref.place}: '{uri}' is not a local file, and URLs are never fetched; "
                "save it beside this grammar"
            )
        path = (
            shipped(f"graphs/{name.removeprefix('grammar/')}.gram")
            if is_shipped
            else folder / unquote(name).replace("\0", "")
        )
        if not path.is_file():
            raise InputError(f"{ref.place}: there is no file {path}")
        document, prefix = self._open(path, ref.place)
        has_root = document.syntax in (ABNF, XML)
        wanted = rule or (document.setting("root") if has_root else "".join(document.public[:1]))
        where = f"{ref.place}: {path.name}"
        if ref.data and ref.data[0] not in (None, document.syntax):
            raise InputError(f"{where} is not of the type {ref.data[0]}")
        if document.setting("mode", "voice") != referrer.setting("mode", "voice"):
            raise InputError(f"{where} has another mode")
        if not wanted:
            raise InputError(f"{where} declares no root rule; name one with #rule")
        if rule and rule not in document.public:
            raise InputError(f"{where} has no public rule '{rule}'")
        return Node("ref", prefix + wanted, data=[f"<{uri}>"], place=ref.place)

    def _resolve(
        self,
        ref: Node,
        document: Document,
        prefix: str,
        folder: Path,
        imported: list[tuple[str, Document, str]],
    ) -> Node:
        """Turn a reference as it is written into a reference to the key of one rule."""
        name = ref.text
        if name.startswith("<"):
            return self._external(ref, document, folder)
        grammar, _, simple = name.rpartition(".")
        is_own = name in document.rules or (
            grammar and f".{document.name}".endswith(f".{grammar}") and simple in document.rules
        )
        keys = set()
        if is_own:
            keys.add(prefix + (name if name in document.rules else simple))
        else:
            for imported_name, theirs, their_prefix in imported:
                full, _, rule = imported_name.rpartition(".")
                is_meant = not grammar or f".{full}".endswith(f".{grammar}")
                if is_meant and rule in ("*", simple) and simple in theirs.public:
                    keys.add(their_prefix + simple)
        if not keys and name in tree.SPECIAL_RULES:
            return tree.SPECIAL_RULES[name]
        if not keys and grammar and document.syntax == JSGF:  # a full name needs no import
            keys = {self._import(name, document, folder, ref.place)[1] + simple}
        if len(keys) > 1:
            raise InputError(
                f"{ref.place}: <{name}> is imported from several grammars; "
                f"write one of: {some_of(sorted(keys))}"
            )
        if not keys:
            close = difflib.get_close_matches(name[:100], list(document.rules)[:2000], 1)
            hint = (
                f"did you mean '{close[0]}'?"
                if close
                else "define it, as VOID if it is a slot to fill later"
            )
            raise InputError(
                f"{ref.place or 'the grammar'}: the rule '{name}' is not defined; {hint}"
            )
        return Node("ref", keys.pop(), data=[name], place=ref.place)
