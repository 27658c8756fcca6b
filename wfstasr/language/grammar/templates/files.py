"""Which files are sentence templates, and reading them within one limit."""

import codecs
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from wfstasr.errors import LimitError
from wfstasr.formats.files import COMPRESSED_SUFFIXES, decode_text, open_bytes

HOME_ASSISTANT, RHASSPY = "Home Assistant", "Rhasspy"
MAX_BYTES = 20_000_000  # in all the files of a grammar
MAX_FILES = 2_000
_YAML_SUFFIXES = (".yaml", ".yml", ".json")
_INTENTS = re.compile(r"""(?m)^["']?intents["']?[ \t]*:[ \t]*(?:$|[{#&])|\A\s*\{\s*"\w+"\s*:""")
_SECTION = re.compile(r"\A(?:\s*+[#;].*+)*+\s*+\[[^\[\]\n]++\][ \t]*+(?:[#;].*+)?\n")


def syntax_of(text: str, source: object) -> str | None:
    """Tell whose templates a text has, by its content or else by its file's name."""
    path = Path(str(source).lower())
    suffix = Path(path.stem).suffix if path.suffix in COMPRESSED_SUFFIXES else path.suffix
    if text.lstrip().startswith(("#JSGF", "#ABNF")):
        return None
    if _SECTION.match(text):
        return RHASSPY
    if suffix in _YAML_SUFFIXES or _INTENTS.search(text):
        return HOME_ASSISTANT
    return RHASSPY if suffix == ".ini" else None


def _visible_files(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and depth:
            yield from _visible_files(path, depth - 1)


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    found = (path for path in _visible_files(folder, 3) if path.suffix.lower() in suffixes)
    return list(islice(found, MAX_FILES + 1))


def home_assistant_files(folder: Path) -> list[Path]:
    """Home Assistant reads only YAML from a folder, so JSON counts only where there is none."""
    return _files(folder, (".yaml", ".yml")) or _files(folder, (".json",))


def rhasspy_files(folder: Path) -> list[Path]:
    """A profile has `sentences.ini`, and may have more such files in `intents`."""
    more = _files(folder / "intents", (".ini",)) if (folder / "intents").is_dir() else []
    return sorted(path for path in folder.glob("[!.]*.ini") if path.is_file()) + more


class Texts:
    """Reads the files of one grammar."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES
        self._files_left = MAX_FILES

    def read(self, path: Path) -> str:
        with open_bytes(path) as stream:
            data = stream.read(self._bytes_left + 1)
        self._bytes_left -= len(data)
        self._files_left -= 1
        if self._bytes_left < 0 or self._files_left < 0:
            raise LimitError(
                f"{path}: templates may have {MAX_BYTES:,} bytes in {MAX_FILES:,} files; "
                "give a folder with only those that you need"
            )
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16", "replace") if is_wide else decode_text(data, path)
        return text.replace("\r\n", "\n").replace("\r", "\n")
