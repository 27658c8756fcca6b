"""Home Assistant's files of sentences, merged into the one mapping that hassil describes."""

from pathlib import Path
from typing import Any, TypeVar

from wfstasr.errors import InputError
from wfstasr.formats.yaml_files import Fields, Items, parse_yaml
from wfstasr.language.grammar.templates.files import Texts, home_assistant_files

Kind = TypeVar("Kind")
_COMMON = "_common.yaml"
_NAMES: dict[type, str] = {
    dict: "a mapping",
    list: "a list, with - before each item",
    str: "text, in quotes",
}
_SECTIONS = ("intents", "lists", "expansion_rules", "skip_words", "settings")


def place_of(value: object, otherwise: object) -> str:
    return getattr(value, "place", "") or getattr(otherwise, "place", "") or str(otherwise)


def checked(value: object, kind: type[Kind], what: str, owner: object) -> Kind:
    """Return a value that has the right type. Numbers and booleans have their owner's place."""
    if not isinstance(value, kind):
        wanted = _NAMES[kind]
        raise InputError(f"{place_of(value, owner)}: {what} must be {wanted}, not {value!r:.40}")
    return value


def field(fields: dict[Any, Any], key: str, kind: type[Kind]) -> Kind:
    """Return a mapping's value, or an empty one if it has none."""
    return kind() if fields.get(key) is None else checked(fields[key], kind, f"'{key}'", fields)


def _merge(merged: dict[Any, Any], more: dict[Any, Any]) -> None:
    """Join mappings and lists as hassil does, but change none that an alias may share."""
    for key, value in more.items():
        old = merged.get(key)
        if isinstance(old, dict) and value is not None:
            merged[key] = Fields(old)
            merged[key].place = place_of(old, "")
            _merge(merged[key], checked(value, dict, f"'{key}'", more))
        elif isinstance(old, list) and value is not None:
            merged[key] = Items(old + checked(value, list, f"'{key}'", more))
            merged[key].place = place_of(old, "")
        elif old is None or value is not None:
            merged[key] = value


def _parsed(text: str, source: object) -> dict[Any, Any]:
    data = parse_yaml(text, source)
    return {} if data is None else checked(data, dict, "a file of sentences", f"{source}:1:1")


def _repository(folder: Path) -> Path | None:
    """Find the root of the intents repository, if this is one of its languages' folders."""
    sentences = folder.resolve().parent
    is_inside = sentences.name == "sentences" and (sentences.parent / "intents.yaml").is_file()
    return sentences.parent if is_inside else None


def _long_form(block: Any, combination: dict[Any, Any], owner: object) -> Fields:
    """Write out the repository's shorthands for domains, as its own scripts do."""
    whole = Fields(checked(block, dict, "an item of 'data'", owner))
    whole.place = place_of(block, owner)
    domains = whole.get("name_domains")
    if isinstance(domains, str):
        groups = field(combination, "name_domain_groups", dict)
        if domains not in groups:
            raise InputError(
                f"{place_of(domains, whole)}: the repository's intents.yaml has no group "
                f"'{domains[:40]}' for this file; list the domains here"
            )
        domains = groups[domains]
    if domains:
        whole["requires_context"] = field(whole, "requires_context", dict) | {"domain": domains}
    elif whole.get("inferred_domain"):
        whole["slots"] = field(whole, "slots", dict) | {"domain": whole["inferred_domain"]}
    return whole


class _Gatherer:
    def __init__(self, folder: Path | None, texts: Texts) -> None:
        self.merged: dict[Any, Any] = {}
        self._texts = texts
        self._described: dict[Any, Any] = {}
        if folder and (root := _repository(folder)):
            language = folder.resolve().name
            self._described = self._read(root / "intents.yaml")
            for shared in ("lists", f"lists/{language}", f"rules/{language}"):
                for path in sorted((root / shared).glob("*.yaml")):
                    self.add_file(path)

    def _read(self, path: Path) -> dict[Any, Any]:
        return _parsed(self._texts.read(path), path)

    def add_file(self, path: Path) -> None:
        self.add(self._read(path), path)

    def add(self, data: dict[Any, Any], path: Path | None) -> None:
        language, known = data.get("language"), self.merged.get("language")
        if language is False:  # YAML reads Norwegian's code as a boolean
            language = "no"
        if isinstance(language, str) and not language.partition("-")[0].islower():
            language = language.lower()
        if known and language and str(known).split("-")[0] != str(language).split("-")[0]:
            raise InputError(
                f"{place_of(language, data)}: the language is '{language}' here, and '{known}' in "
                "another file; give the folder of one language"
            )
        sections = Fields({key: data[key] for key in _SECTIONS if key in data})
        sections.place = place_of(data, path)
        if "data" in data and path:  # such a file lies in a folder that is named for its intent
            intent = path.resolve().parent.name
            combinations = field(field(self._described, intent, dict), "slot_combinations", dict)
            combination = field(combinations, path.stem, dict)
            blocks = [_long_form(block, combination, data) for block in field(data, "data", list)]
            sections["intents"] = {intent: {"data": blocks}}
        _merge(self.merged, sections)
        if language:
            self.merged["language"] = checked(language, str, "'language'", data)


def merged_text(text: str, source: object, folder: Path | None) -> dict[Any, Any]:
    """Parse one file, after the `_common.yaml` of its language if there is one."""
    data = _parsed(text, source)
    home = folder.resolve().parent if folder and "data" in data else folder
    gatherer = _Gatherer(home, Texts())
    if home and (home / _COMMON).is_file() and Path(str(source)).name != _COMMON:
        gatherer.add_file(home / _COMMON)
    gatherer.add(data, Path(str(source)) if folder else None)
    return gatherer.merged


def merged_folder(folder: Path) -> dict[Any, Any]:
    """Parse all the files of one language."""
    gatherer = _Gatherer(folder, Texts())
    for path in home_assistant_files(folder):
        gatherer.add_file(path)
    return gatherer.merged
