"""Rhasspy's `sentences.ini` and its folder of slots as rules. No program of a profile is run."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from wfstasr.errors import InputError, LimitError
from wfstasr.language.grammar import structure, tree
from wfstasr.language.grammar.compiler import calls_of
from wfstasr.language.grammar.document import Document
from wfstasr.language.grammar.templates import spoken
from wfstasr.language.grammar.templates.files import RHASSPY, Texts, rhasspy_files
from wfstasr.language.grammar.templates.rhasspy_syntax import (
    Resolver,
    TemplateParser,
    number_choice,
)
from wfstasr.language.grammar.tree import Node

_PROFILES = "ca cs de el en es fr hi it nl pl pt ru sv vi zh".split()
_SECTION = re.compile(r"\s*\[([^\[\]]+)\]\s*(?:[#;].*)?")
_COMMENT = re.compile(r"\s[#;](?:\s|$)")  # after a template, where Rhasspy would take it as words
_RULE = re.compile(r"\s*([^=()\[\]{}<>|]+?)\s*=")
_NUMBERS = re.compile(r"rhasspy/number,(-?[0-9]{1,15}),(-?[0-9]{1,15})(?:,([0-9]{1,15}))?")
# A profile's settings may have comments, so they cannot be parsed as JSON. Deeper keys of this name
# belong to other services.
_LANGUAGE = re.compile(r'(?m)(?:\A\{ ?|^ {0,4}|^\t)"language" *: *"([\w-]+)"')
_BUILT_IN_SLOTS = {
    "rhasspy/days": {
        "en": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
        "de": "Montag Dienstag Mittwoch Donnerstag Freitag Samstag Sonntag",
        "es": "lunes martes miércoles jueves viernes sábado domingo",
        "fr": "lundi mardi mercredi jeudi vendredi samedi dimanche",
        "it": "lunedì martedì mercoledì giovedì venerdì sabato domenica",
        "nl": "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag",
    },
    "rhasspy/months": {
        "en": "January February March April May June July August September October November "
        "December",
        "de": "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "es": "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre "
        "diciembre",
        "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre "
        "décembre",
        "it": "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre "
        "novembre dicembre",
        "nl": "januari februari maart april mei juni juli augustus september oktober november "
        "december",
    },
}


def _lines(text: str, source: object) -> Iterator[tuple[str, str]]:
    """Yield the lines that are not blank or comments, each after its file and number."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith(("#", ";")):
            yield f"{source}:{number}", _COMMENT.split(line)[0].rstrip()


def _unescaped(line: str) -> str:
    """A space takes the place of the backslash, so that the columns in messages stay right."""
    return line.replace("\\[", " [")


def slot_values(text: str, source: object, language: str, resolve: Resolver | None = None) -> Node:
    """Parse the file of a slot, which has a template on each line."""

    def refuse(name: str, place: str) -> Node:
        raise InputError(f"{place}: a list that is filled in cannot use {name[:40]}; write it out")

    parsers = (
        TemplateParser(_unescaped(line), place, language, resolve or refuse)
        for place, line in _lines(text, source)
    )
    return tree.one_of(*(parser.parse() for parser in parsers))


def _language(profile: Path | None, texts: Texts) -> str:
    """A profile names its language in its settings, or else by its folder."""
    if not profile:
        return "en"
    settings = profile / "profile.json"
    if settings.is_file() and (named := _LANGUAGE.search(texts.read(settings))):
        return named[1].replace("-", "_")
    name = profile.resolve().name
    return name if name in _PROFILES else "en"


class _Profile:
    """Gathers the intents and rules of some files, and then the slots that they use."""

    def __init__(self, folder: Path | None, texts: Texts) -> None:
        self._folder = folder or Path()
        self._texts = texts
        self.reads_slots = True
        self._language = _language(folder, texts)
        self._sentences: dict[str, list[Node]] = {}
        self._rules: dict[str, Node] = {}
        self._used_rules: dict[str, str] = {}  # each has the place of its first use
        self._used_slots: dict[str, str] = {}
        self._number_count = 0

    def _resolver(self, intent: str) -> Resolver:
        def resolve(written: str, place: str) -> Node:
            if written.startswith("$"):
                self._used_slots.setdefault(written[1:], place)
                return Node("ref", written[1:], data=[written[1:]], place=place)
            name = written[1:-1].strip()
            key = name if "." in name else f"{intent}.{name}"
            self._used_rules.setdefault(key, place)
            return Node("ref", key, data=[name], place=place)

        return resolve

    def add(self, text: str, source: object) -> None:
        intent = None
        for place, line in _lines(text, source):
            if section := _SECTION.fullmatch(line):
                intent = section[1].strip()
                self._sentences.setdefault(intent, [])
                continue
            if intent is None:
                raise InputError(
                    f"{place}:1: this is not in an intent; put a line such as [TurnOn] above it, "
                    "or # before it"
                )
            rule = _RULE.match(line)
            start = rule.end() if rule else 0
            resolve = self._resolver(intent)
            node = TemplateParser(_unescaped(line), place, self._language, resolve, start).parse()
            if not rule:
                self._sentences[intent].append(node)
            elif f"{intent}.{rule[1]}" in self._rules:
                raise InputError(f"{place}:1: '{rule[1][:40]}' is defined twice; join them with |")
            else:
                self._rules[f"{intent}.{rule[1]}"] = node

    def _slot(self, name: str, place: str) -> Node:
        if ends := _NUMBERS.fullmatch(name):
            numbers = spoken.whole_numbers(int(ends[1]), int(ends[2]), int(ends[3] or 1), place)
            self._number_count += len(numbers)
            if self._number_count > 5 * spoken.MAX_NUMBERS:
                raise LimitError(f"{place}: the ranges have too many numbers; narrow them")
            return number_choice(numbers, self._language, place)
        if not re.fullmatch(r"\w[^\\\0]{0,200}", name) or ".." in PurePosixPath(name).parts:
            raise InputError(f"{place}: ${name[:40]} must name a file inside the folder 'slots'")
        path = self._folder / "slots" / name
        if self.reads_slots and path.is_file():
            return slot_values(self._texts.read(path), path, self._language, self._resolver(""))
        if built_in := _BUILT_IN_SLOTS.get(name, {}).get(self._language[:2]):
            return tree.one_of(*built_in.split())
        if not self.reads_slots:
            return tree.VOID
        if (self._folder / "slot_programs" / name.partition(",")[0]).is_file():
            raise InputError(
                f"{place}: ${name} is a slot program, and programs are never run; "
                f"save its output as {path}"
            )
        raise InputError(
            f"{place}: there is no file {path} for ${name}; make one with a value on each line, "
            "or an empty one to fill later"
        )

    def _check_rules(self) -> None:
        for key, place in self._used_rules.items():
            if key not in self._rules:
                close = difflib.get_close_matches(key[:100], list(self._rules)[:2000], 1)
                hint = f"did you mean <{close[0]}>?" if close else "define it as 'name = ...'"
                raise InputError(f"{place}: the rule <{key[:60]}> is not defined; {hint}")
        calls = calls_of(self._rules)
        for group in structure.components(calls):
            if len(group) > 1 or group[0] in calls[group[0]]:
                place = (self._used_rules | self._used_slots)[group[0]]
                raise InputError(
                    f"{place}: '{group[0]}' refers to itself, which has no end; write it out"
                )

    def document(self, source: object) -> Document:
        while waiting := [name for name in self._used_slots if name not in self._rules]:
            for name in waiting:
                self._rules[name] = self._slot(name, self._used_slots[name])
        self._check_rules()
        document = Document(RHASSPY, rules=self._rules)
        document.settings["language"] = self._language, ""
        for name, sentences in self._sentences.items():
            if not sentences:  # such a section only holds rules for others
                continue
            if name in document.rules or "|" in name:
                raise InputError(
                    f"{sentences[0].place}: the intent {name[:40]} cannot have a slot's name, "
                    "or a |; rename it"
                )
            document.rules[name] = tree.one_of(*sentences)
            document.public.append(name)
        if not document.public:
            raise InputError(
                f"{source}:1:1: there are no sentences in it; write some under an [Intent]"
            )
        return document


def _document(
    files: Iterable[tuple[str, object]], source: object, folder: Path | None, texts: Texts
) -> Document:
    is_within = folder and folder.resolve().name == "intents" and not (folder / "slots").is_dir()
    profile = _Profile(folder.resolve().parent if folder and is_within else folder, texts)
    for text, path in files:
        profile.add(text, path)
    return profile.document(source)


def read_rhasspy_text(text: str, source: object, folder: Path | None) -> Document:
    """Parse one file of sentences, with the slots of the profile that it lies in."""
    return _document([(text, source)], source, folder, Texts())


def read_rhasspy_alone(text: str, source: object) -> Document:
    """Parse sentences without reading any file. Their slots are empty, and can be filled later."""
    profile = _Profile(None, Texts())
    profile.reads_slots = False
    profile.add(text, source)
    return profile.document(source)


def read_rhasspy_folder(folder: Path) -> Document:
    """Parse all the sentences of a profile."""
    texts = Texts()
    files = ((texts.read(path), path) for path in rhasspy_files(folder))
    return _document(files, folder, folder, texts)
