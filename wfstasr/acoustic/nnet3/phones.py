"""The names of a model's phones, which Vosk's folders may lack or have from another model."""

from pathlib import Path

from wfstasr._core.progress import log
from wfstasr.acoustic import kaldi_folders
from wfstasr.acoustic.nnet3.layout import Layout
from wfstasr.acoustic.phones import SUFFIXES
from wfstasr.errors import InputError
from wfstasr.formats.files import read_lines
from wfstasr.formats.kaldi_model import KaldiModel
from wfstasr.formats.openfst import EPSILON, read_symbols

_SUFFIX_OF_KIND = dict(zip(("begin", "internal", "end", "singleton", "nonword"), SUFFIXES))


def suffix_of(name: str) -> str:
    return name[-2:] if name[-2:] in SUFFIXES else ""


def _suffixes(path: Path, model: KaldiModel) -> list[str]:
    """Read word_boundary.int as the suffix of each phone's name."""
    suffixes = {}
    for number, line in read_lines(path):
        phone, *kind = line.lower().split()
        if not phone.isdecimal() or len(kind) != 1 or kind[0] not in _SUFFIX_OF_KIND:
            raise InputError(
                f"{path}:{number}: expected a phone's number and its place, as '2 end'"
            )
        suffixes[phone.lstrip("0")] = _SUFFIX_OF_KIND[kind[0]]
    if suffixes.keys() != set(map(str, model.topology)):
        raise InputError(f"{path}: its phones are not those of final.mdl; use one model's files")
    return [suffixes.get(str(phone), "") for phone in range(max(model.topology) + 1)]


def _made_up(suffixes: list[str]) -> list[str]:
    """Number the base phones. Kaldi lists the places of each together, with any pause first."""
    names = [EPSILON]
    seen: set[str] = set()
    count = 0
    for suffix in suffixes[1:]:
        if not suffix or suffix in seen or not seen:
            count += 1
            seen.clear()
        seen.add(suffix)
        names.append(f"p{count}{suffix}")
    return names


def phone_files(layout: Layout) -> tuple[Path | None, Path | None]:
    """A model's phones.txt and word_boundary.int, if it has them."""
    return (
        layout.beside_graph("phones.txt") or kaldi_folders.phones_file(layout.folder),
        layout.beside_graph("phones/word_boundary.int", "word_boundary.int"),
    )


def phone_names(layout: Layout, model: KaldiModel) -> list[str]:
    """The phones by Kaldi's numbers. Without a phones.txt that fits, they are p1, p2 and so on."""
    table, boundaries = phone_files(layout)
    if not boundaries:
        if not table and layout.is_vosk:
            raise InputError(
                f"{layout.folder}: there is neither word_boundary.int nor phones.txt beside its "
                "graph; copy the model again"
            )
        return kaldi_folders.phone_names(
            table or kaldi_folders.required_phones_file(layout.folder), model
        )
    suffixes = _suffixes(boundaries, model)
    if table:
        names = read_symbols(table)[: len(suffixes)]
        is_named = all(name and not name.startswith("#") for name in names)
        if is_named and list(map(suffix_of, names)) == suffixes:
            return names
        log.debug(f"{table} is another model's, so the phones are numbered instead")
    return _made_up(suffixes)
