"""Whisper's tokens: the text that each writes, and the marks that tell it what to do."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr._core.extras import import_extra
from wfstasr._core.words import pattern
from wfstasr.acoustic.attention.building import settings_of
from wfstasr.acoustic.preparation import ModelFiles
from wfstasr.errors import InputError
from wfstasr.formats.files import read_text

END, START = "<|endoftext|>", "<|startoftranscript|>"
_LANGUAGE = re.compile(r"<\|([a-z]{2,3})\|>")
_OTHER_CODES = {"jv": "jw", "nb": "no", "fil": "tl", "iw": "he"}
_ENGLISH_ONLY_END = 50256  # the multilingual models have one more token of text
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
# The files write each byte as a printable character, as GPT-2's do.
_UNPRINTABLE = {256 + n: byte for n, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}


def is_punctuation(piece: bytes) -> bool:
    """Whether a token has only marks that are not read aloud."""
    text = piece.decode(errors="surrogateescape")
    return bool(pattern(r"\s*((?![%&@#])\p{P}\s*)+").fullmatch(text))


class Vocabulary:
    """The tokens of one model. Those that write text come first, and then the end of the text.

    Attributes:
        marks: The tokens that write nothing, by name.

    Raises:
        InputError: If the tokenizer is not Whisper's.
    """

    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._settings = settings_of(files)
        self._columns = files.columns()
        self.marks = {name: n for name, n in self._columns.items() if name.startswith("<|")}
        for name in (END, START, "<|notimestamps|>"):
            if name not in self.marks:
                raise files.unsupported(f"its tokenizer has no {name}")
            if self.marks[name] >= self._settings["vocab_size"]:
                raise files.unsupported("its tokenizer has more tokens than its network")

    @property
    def end(self) -> int:
        return self.marks[END]

    @property
    def no_speech(self) -> int | None:
        return self.marks.get("<|nospeech|>", self.marks.get("<|nocaptions|>"))

    @cached_property
    def pieces(self) -> list[bytes]:
        pieces = [b""] * (self.end + 1)
        for name, token in self._columns.items():
            if token < self.end:
                pieces[token] = name.translate(_UNPRINTABLE).encode("latin-1", "ignore")
        return pieces

    @cached_property
    def languages(self) -> dict[str, int]:
        """Each language's token by its code. A model for English alone takes none."""
        if not self._settings.get("is_multilingual", self.end != _ENGLISH_ONLY_END):
            return {}
        matches = filter(None, map(_LANGUAGE.fullmatch, self.marks))
        return {match[1]: self.marks[match[0]] for match in matches}

    def code_of(self, language: str) -> str:
        """The model's code for a language that a user named, perhaps with a region as in pt-BR."""
        code = re.split("[-_]", language.strip().lower())[0]
        code = _OTHER_CODES.get(code, code)
        if not self.languages:
            require(code == "en", f"{self._files.name}: this model writes only English (en)")
        elif code not in self.languages:
            raise InputError(
                f"{self._files.name}: this model has no language '{language}'; give one of "
                + ", ".join(sorted(self.languages))
            )
        return code

    def task(self, language: str) -> list[int]:
        """The tokens after START that ask for a transcript without timestamps."""
        chosen = [self.languages[language], self.marks["<|transcribe|>"]] if self.languages else []
        return [*chosen, self.marks["<|notimestamps|>"]]

    def _listed(self, name: str) -> Array:
        tokens = np.array(self._settings.get(name) or [], np.int64)
        return tokens[(tokens >= 0) & (tokens <= self.end)]

    @cached_property
    def suppressed(self) -> Array:
        """The tokens of text that are never written, such as brackets around "music"."""
        return self._listed("suppress_tokens")

    @cached_property
    def suppressed_first(self) -> Array:
        """Those that a text does not begin with."""
        return self._listed("begin_suppress_tokens")

    @cached_property
    def _encoder(self) -> Any:
        tokenizers = import_extra("tokenizers", "neural", "rescoring by Whisper")
        merges = self._files.json("tokenizer.json").get("model", {}).get("merges")
        if merges is None:
            lines = read_text(self._files.required("merges.txt")).splitlines()
            merges = [line for line in lines if line and not line.startswith("#version")]
        pairs = [tuple(pair.split(" ") if isinstance(pair, str) else pair) for pair in merges]
        encoder = tokenizers.Tokenizer(tokenizers.models.BPE(self._columns, pairs))
        encoder.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        return encoder

    def tokens_of(self, text: str) -> list[int]:
        """A text's tokens. Like Whisper's own texts, it is given a space at its start."""
        return list(self._encoder.encode(f" {text}").ids) if text else []

    @cached_property
    def plain_forms(self) -> Array:
        """For each token, a number that it shares with its other cases, or -1 for punctuation."""
        numbers: dict[bytes, int] = {}
        forms = np.full(self.end + 1, -1)
        for token, piece in enumerate(self.pieces):
            if piece == b"'" or not is_punctuation(piece):
                text = piece.decode(errors="surrogateescape")
                plain = text.lower().encode(errors="surrogateescape")
                forms[token] = numbers.setdefault(plain, len(numbers))
        return forms
