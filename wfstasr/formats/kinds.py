"""Telling what kind of file an output would replace, so that a slip of the hand loses nothing."""

import lzma
import os
import re
import zlib
from contextlib import suppress
from enum import Enum
from pathlib import Path

from xopen import xopen

_HEAD_BYTES = 1 << 16
_RESULTS_MARK = "user.wfstasr.results"


class Kind(Enum):
    """What a file holds. The values name the kinds in messages."""

    RECORDING = "a recording"
    GRAPH = "a graph"
    G2P = "a G2P model"
    VOICES = "a file of voices"
    MODEL = "part of a model"
    NGRAMS = "an ARPA language model"
    FST = "an OpenFst file"
    LATTICE = "a lattice"
    PICTURE = "a picture"
    PAGE = "an HTML page"
    GRAMMAR = "a grammar"
    LEXICON = "a lexicon"
    TABLE = "a table of a Kaldi folder"
    SYMBOLS = "a table of words or tokens"
    TEXTGRID = "a TextGrid"
    SUBTITLES = "a file of subtitles"
    TRANSCRIPT = "the transcript of a recording"
    PROGRAM = "a program or its settings"
    BINARY = "a binary file"
    TEXT = "a text file"


_BY_CONTENT = {
    Kind.RECORDING: rb"RIFF|RIFX|RF64|fLaC|OggS|FORM....AIF|NIST_1A|\.snd\0|ID3[\2-\4]|caff\0",
    Kind.GRAPH: rb"WFSTASR\0graph\0",
    Kind.G2P: rb"WFSTASR\0g2p\0",
    Kind.VOICES: rb"WFSTASR\0voices\0",
    Kind.MODEL: rb"WFSTASR\0|(\0B)?(<TransitionModel>|ContextDependency )|BMDF|s3\n",
    Kind.FST: rb"\xd6\xfd\xb2\x7e",
    Kind.PICTURE: rb"\x89PNG|%PDF-|digraph\b.{0,80}\{|(<[?!][^>]*>\s*)*<svg\b",
    Kind.PAGE: rb"(?i)\s*<(!doctype html|html)\b",
    Kind.GRAMMAR: rb"\s*(#JSGF|#ABNF|FSG_BEGIN|(<[?!][^>]*>\s*)*<grammar\b)",
    Kind.NGRAMS: rb"(.*\n)?\\data\\\s+ngram\s",
    Kind.LATTICE: rb"VERSION=1\.\d\s+UTTERANCE=|\S+ \n(\d+\s\d+\s\d+\s\S+,\S+,|\d+\n\n)",
    Kind.SYMBOLS: rb"<\w+>[ \t]+0\r?\n",
    Kind.PROGRAM: rb"#!/",
}
# Results may have such a name or such content, so these kinds need both.
_BY_NAME_AND_CONTENT = {
    Kind.TEXTGRID: (r"\.textgrid$", rb'\s*File type = "ooTextFile'),
    Kind.SUBTITLES: (r"\.(srt|vtt)$", rb"\s*(WEBVTT|\d+\s+[\d:,.]+ --> )"),
    Kind.LEXICON: ("lex|dict", rb";;;|([^\s,;]+([ \t,;]+([\d.]+|[A-Z]{1,2}\d?))+\s*(\n|$))+$"),
    Kind.PAGE: (r"\.html?$", rb"\s*<"),
}
_BY_SUFFIX = {
    Kind.RECORDING: (".raw", ".pcm"),
    Kind.GRAMMAR: (".gram", ".jsgf", ".grxml", ".abnf", ".fsg", ".rules"),
    Kind.LEXICON: (".dict", ".dic", ".lex"),
    Kind.TABLE: (".scp", ".ark", ".int"),
    Kind.MODEL: (".mdl", ".mat", ".conf", ".params"),
    Kind.PROGRAM: (".py", ".sh", ".toml", ".yaml", ".yml", ".ipynb"),
}
TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".TXT", ".LAB")
_AUDIO = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".sph", ".WAV")
_LEXICON_NAMES = ("lexicon.txt", "lexiconp.txt")
# These names mean something only beside the other files of their folder.
_DATA_NAMES = ("text", "segments", "utt2spk", "spk2utt", "spk2gender", "utt2dur", "stm", "glm")
_DATA_SIGNS = ("wav.scp", "feats.scp")
_MODEL_SIGNS = (
    "final.mdl",
    "mdef",
    "wfstasr.json",
    "model.safetensors",
    "model.onnx",
    "L.fst",
    "G.fst",
    "HCLG.fst",
)
_MODEL_NAMES = re.compile(
    r"(phones|words|tokens|optional_silence)\.txt|\w+_opts|mdef|topo|noisedict"
    r"|(wfstasr|vocab|\w*config)\.json"
)


def _head(path: Path) -> bytes:
    try:
        with xopen(path, "rb", threads=0) as stream:
            return stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    except (EOFError, lzma.LZMAError, zlib.error, OSError):
        return b"\0"


def _version_of(path: Path) -> bytes:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}".encode()


def mark_as_results(path: Path) -> None:
    """Mark a file as ours, where the file system has attributes. Any edit voids the mark.

    Nothing else tells the results in `talk.txt` from a person's transcript of `talk.wav`.
    """
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(path, _RESULTS_MARK, _version_of(path))


def holds_results(path: Path) -> bool:
    """Whether a file has not changed since `mark_as_results`."""
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(path, _RESULTS_MARK) == _version_of(path)
    return False


def _kind_by_name(path: Path) -> Kind:
    def lies_beside(names: tuple[str, ...]) -> bool:
        return any(path.with_name(name).exists() for name in names)

    if path.name in _LEXICON_NAMES:
        return Kind.LEXICON
    if path.name in _DATA_NAMES and lies_beside(_DATA_SIGNS):
        return Kind.TABLE
    if _MODEL_NAMES.fullmatch(path.name) and lies_beside(_MODEL_SIGNS):
        return Kind.MODEL
    suffix = path.suffix.lower()
    if suffix in TRANSCRIPT_SUFFIXES and lies_beside(tuple(path.stem + end for end in _AUDIO)):
        return Kind.TRANSCRIPT
    return next((kind for kind, usual in _BY_SUFFIX.items() if suffix in usual), Kind.TEXT)


def kind_of(path: Path) -> Kind | None:
    """Tell what a file holds. Returns None if it is empty, absent or no ordinary file."""
    if not path.is_file() or not (head := _head(path)):
        return None
    for kind, pattern in _BY_CONTENT.items():
        if re.match(pattern, head, re.DOTALL):
            return kind
    if holds_results(path):
        return Kind.TEXT
    first_lines = b"\n".join(head.split(b"\n")[:5])[:500]
    for kind, (name, content) in _BY_NAME_AND_CONTENT.items():
        if re.search(name, path.resolve().name.lower()) and re.match(content, first_lines):
            return kind
    return Kind.BINARY if b"\0" in head else _kind_by_name(path.resolve())


def could_be(found: Kind | None, written: Kind) -> bool:
    """Whether a file of the kind `found` may be an earlier output of the kind `written`."""
    # These are known only by their names, so one with another name looks like any text.
    looks_like_text = written in (Kind.LEXICON, Kind.TEXTGRID, Kind.SUBTITLES)
    return found in (None, written) or (looks_like_text and found is Kind.TEXT)
