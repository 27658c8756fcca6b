"""The names of a CTC model's columns: a list, a table with numbers, or a vocab.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wfstasr.errors import InputError, option, some_of
from wfstasr.formats.files import FilePath, read_text

_COMMENT = re.compile(r"\s*#\s+(?![-\d.e]+\s*$)\S.*")  # "# 12" is the token #
_SCORE = re.compile(r"-?\d++\.?\d*+(e[-+]?\d+)?")
_DISAMBIGUATION = re.compile(r"#\d+")  # k2's tables list these after the real tokens
_FORMS = "write one token a line, in the order of the columns, or lines of 'token column'"


@dataclass(frozen=True)
class Declaration:
    """What a Hugging Face tokenizer says of its tokens. None stands for what it does not say."""

    tokenizer: str | None = None  # the name of its class
    delimiter: str | None = None  # the token between words
    blank: str | None = None
    language: str | None = None

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Declaration":
        """Read the content of a tokenizer_config.json, where a token may be an object."""

        def text(key: str) -> str | None:
            value = config.get(key)
            value = value.get("content") if isinstance(value, dict) else value
            return value if isinstance(value, str) else None

        keys = "tokenizer_class", "word_delimiter_token", "pad_token", "target_lang"
        return cls(*map(text, keys))

    @property
    def has_phones(self) -> bool:
        return self.tokenizer == "Wav2Vec2PhonemeCTCTokenizer"

    @property
    def has_letters(self) -> bool:
        return self.tokenizer in ("Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer")


def _in_order(entries: list[tuple[str, int, str]]) -> list[str]:
    """List the tokens of (token, column, place) entries by column. No column may be missing."""
    entries = sorted(entries, key=lambda entry: entry[1])
    for wanted, (token, column, place) in enumerate(entries):
        if column != wanted:
            raise InputError(
                f"{place}: '{token[:40]}' has the column {column} where {wanted} should come; "
                f"{_FORMS}, counting from 0"
            )
    names = [token for token, _, _ in entries]
    while names and _DISAMBIGUATION.fullmatch(names[-1]):
        names.pop()
    return names


def _parsed(text: str, path: FilePath) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: this is not whole JSON ({error})") from None


def languages_of(content: Any) -> list[str]:
    """List the languages of a vocab.json that has a table for each, as an MMS model's does."""
    is_nested = isinstance(content, dict) and all(isinstance(v, dict) for v in content.values())
    return list(content) if is_nested else []


def chosen_language(languages: list[str], wanted: str | None, declared: str | None) -> str | None:
    """Pick the language that was asked for, or else the model's own. A plain model has none."""
    if not languages:
        if wanted:
            raise InputError("it has no languages to choose from; leave out the language")
        return None
    language = wanted or declared or (languages[0] if len(languages) == 1 else None)
    if language not in languages:
        problem = f"it has no language '{language}'" if language else "it has several languages"
        alike = [name for name in languages if language and name[:2] == language[:2].lower()]
        raise InputError(
            f"{problem}; give {option('language', ...)}, such as {some_of(alike or languages)}"
        )
    return language


def _from_json(text: str, path: FilePath, language: str | None) -> list[str]:
    content = _parsed(text, path)
    try:
        language = chosen_language(languages_of(content), language, read_declaration(path).language)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if language:
        content = content[language]
    if isinstance(content, list) and all(isinstance(token, str) for token in content):
        return content
    if isinstance(content, dict) and all(type(column) is int for column in content.values()):
        return _in_order([(token, column, str(path)) for token, column in content.items()])
    raise InputError(f"{path}: expected a list of tokens, or an object from token to column")


def _from_lines(text: str, path: FilePath) -> list[str]:
    """Read a token a line, or a token and a number if most lines have two fields."""
    # A line of one space is the space token, so it is not a blank line.
    lines = [
        (f"{path}:{number}", line.split())
        for number, line in enumerate(text.split("\n"), 1)
        if (line.strip() or line == " ") and not _COMMENT.fullmatch(line)
    ]
    if sum(len(fields) > 1 for _, fields in lines) <= len(lines) / 2:
        for place, fields in lines:
            if len(fields) > 1:
                raise InputError(f"{place}: a token cannot have spaces in it; {_FORMS}")
        return [fields[0] if fields else " " for _, fields in lines]
    rows = [(place, [" ", *fields][-2:]) for place, fields in lines if fields]
    for place, fields in lines:
        if len(fields) > 2 or (fields and not _SCORE.fullmatch(fields[-1])):
            raise InputError(f"{place}: expected a token and its column; {_FORMS}")
    if not all(number.isdecimal() for _, (_, number) in rows):  # SentencePiece's scores
        return [token for _, (token, _) in rows]
    return _in_order([(token, int(number[:18]), place) for place, (token, number) in rows])


def read_declaration(tokens_path: FilePath) -> Declaration:
    """Read the tokenizer_config.json that describes a vocab.json, if it has one beside it."""
    path = Path(tokens_path).with_name("tokenizer_config.json")
    if Path(tokens_path).name != "vocab.json" or not path.exists():
        return Declaration()
    config = _parsed(read_text(path), path)
    return Declaration.of(config) if isinstance(config, dict) else Declaration()


def read_tokens(path: FilePath, language: str | None = None) -> list[str]:
    """Read the tokens in the order of their columns, from any of the three forms."""
    text = read_text(path)
    if re.match(r'\s*[{\[]\s*"[^\n]', text):
        return _from_json(text, path, language)
    if language:
        raise InputError(f"{path}: it has no languages to choose from; leave out the language")
    return _from_lines(text, path)
