"""One grammar file as parsed, before its references to other files are followed."""

from dataclasses import dataclass, field

from wfstasr.errors import InputError
from wfstasr.language.grammar.tree import SPECIAL_RULES, Node

ABNF = "application/srgs"
XML = "application/srgs+xml"
JSGF = "JSGF"
PLAIN = "plain"
DTMF_KEYS = {"star": "*", "pound": "#"}


@dataclass
class Document:
    """The rules and declarations of a grammar file.

    In SRGS, a reference to another file is `<uri>`, with any media type as its data.
    """

    syntax: str
    name: str = ""
    rules: dict[str, Node] = field(default_factory=dict)
    public: list[str] = field(default_factory=list)
    imports: list[tuple[str, str]] = field(default_factory=list)  # a name, and its place
    settings: dict[str, tuple[str, str]] = field(default_factory=dict)  # a value, and its place
    header_tags: list[Node] = field(default_factory=list)  # those outside any rule

    def setting(self, name: str, default: str = "") -> str:
        return self.settings.get(name, (default, ""))[0]

    def declare(self, name: str, value: str, place: str) -> None:
        if name in self.settings:
            raise InputError(f"{place}: '{name}' is declared twice; remove one")
        self.settings[name] = value, place

    def define(self, name: str, body: Node, is_public: bool, place: str) -> None:
        if (
            name in SPECIAL_RULES
            and name != "DICTATION"
            and (self.syntax != JSGF or name != "GARBAGE")
        ):
            raise InputError(f"{place}: {name} is a special rule; give yours another name")
        if name in self.rules:
            raise InputError(f"{place}: the rule '{name}' is defined twice; join them with |")
        self.rules[name] = body
        if is_public:
            self.public.append(name)

    def check_srgs(self, start: str, needs_language: bool = True) -> None:
        mode, place = self.settings.get("mode", ("voice", start))
        if mode not in ("voice", "dtmf"):
            raise InputError(f"{place}: the mode must be voice or dtmf")
        if needs_language and mode == "voice" and not self.setting("language"):
            example = 'xml:lang="en-US"' if self.syntax == XML else "language en-US;"
            raise InputError(f"{start}: SRGS requires a language; add {example}")
        root, place = self.settings.get("root", ("", start))
        if root and root not in self.rules:
            raise InputError(f"{place}: the root rule '{root}' is not defined")
