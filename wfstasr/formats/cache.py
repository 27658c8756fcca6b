"""Compiled parts, kept on disk under the hash of what they were made from."""

import atexit
import contextlib
import dataclasses
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs
import xxhash

from wfstasr._core.progress import log
from wfstasr.errors import InputError, describe
from wfstasr.formats import stored
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import note_input, recording

FORMAT = stored.Format("cached", 1, is_temporary=True)
MAX_BYTES = 4 << 30  # past this, the parts used longest ago are removed
MAX_NETWORK_BYTES = 16 << 30  # prepared networks have a bound of their own, as one may be 4 GB
_NETWORK = "network"
_PART = re.compile(r"\.?(?P<kind>[a-z0-9]+)-(?P<source>.*)-[0-9a-f]{32}\.wfstasr(?P<rest>\..+)?")

_PACKAGE = Path(__file__).parents[1]

Part = TypeVar("Part")
_record_types: dict[type, type] = {}


@dataclass(frozen=True)
class Entry:
    """One cached part.

    Attributes:
        kind: What it is, such as "lm".
        source: The name of what it was made from.
        path: Its file, or the folder of a prepared network.
        size: Its size, in bytes.
        last_used: When it was last used, in seconds since the epoch.
    """

    kind: str
    source: str
    path: Path
    size: int
    last_used: float


def folder() -> Path:
    """Return the cache's folder, which is `WFSTASR_CACHE` or else the user's usual one."""
    return Path(os.environ.get("WFSTASR_CACHE") or platformdirs.user_cache_dir("wfstasr"))


def _files() -> list[tuple[re.Match[str], Path]]:
    """List the files with our names. No others are touched, wherever the user puts the cache."""
    matches = ((_PART.fullmatch(path.name), path) for path in folder().glob("*.wfstasr*"))
    return [(match, path) for match, path in matches if match]


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def entries() -> list[Entry]:
    """List the cached parts, with those that were used longest ago first."""
    found = []
    for match, path in _files():
        with contextlib.suppress(FileNotFoundError):  # another process may be clearing
            status = path.stat()
            if not match["rest"]:
                files = _files_in(path) if path.is_dir() else [path]
                size = sum(file.stat().st_size for file in files)
                found.append(Entry(match["kind"], match["source"], path, size, status.st_mtime))
    return sorted(found, key=lambda entry: entry.last_used)


def _remove(path: Path) -> None:
    """Remove a part. A folder is renamed first, so that nobody finds only some of its files."""
    if path.is_dir():
        with contextlib.suppress(FileNotFoundError):  # another process may be removing it
            shutil.rmtree(path.rename(path.with_name(f"{path.name}.{os.getpid()}.old")))
    else:
        path.unlink(missing_ok=True)


def _trim(networks: bool) -> None:
    """Remove the oldest networks, or the oldest other parts, until they are within their bound."""
    kept = [entry for entry in entries() if (entry.kind == _NETWORK) == networks]
    bound = MAX_NETWORK_BYTES if networks else MAX_BYTES
    while len(kept) > 1 and sum(entry.size for entry in kept) > bound:
        _remove(kept.pop(0).path)


def _path_of(kind: str, source: object, key: str) -> Path:
    name = re.sub(r"[^\w.+-]", "_", Path(str(source)).name, flags=re.ASCII)[:60]
    return folder() / f"{kind}-{name}-{key}.wfstasr"


def _locked(path: Path, stack: contextlib.ExitStack) -> bool:
    """Hold a part's lock until the stack closes. If the cache cannot be written, say so instead."""
    import filelock

    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock")))
    except OSError as error:
        log.warning(
            f"cannot use the cache ({describe(error)}); "
            "set WFSTASR_CACHE to a folder that can be written"
        )
        return False
    return True


def clear() -> None:
    """Remove every part. Processes that have one open keep using it."""
    for _, path in _files():
        _remove(path)


def content_hash(path: FilePath) -> str | None:
    """Hash a file's content. A pipe gives None, since it can be read only once."""
    note_input(path)
    if Path(path).exists() and not Path(path).is_file():
        return None
    digest = xxhash.xxh3_128()
    with Path(path).open("rb") as stream:
        while block := stream.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


@functools.cache
def code_hash() -> str:
    """Hash this package's code, and the data that its code makes parts from."""
    sources = [*sorted(_PACKAGE.rglob("*.py")), *sorted(_PACKAGE.glob("data/*.g2p"))]
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sources))


def content_hashes(paths: Iterable[Path]) -> dict[Path, str | None]:
    """Hash each file of a record, apart from those that come with the package."""
    return {
        path: content_hash(path)
        for path in list(paths)
        if path.exists() and not path.is_relative_to(_PACKAGE)
    }


def _with_record(cls: type) -> type:
    """Return the stored type of a part, which adds the files that it read and their hashes."""
    if cls not in _record_types:
        fields = [("part", cls), ("files", list[str]), ("hashes", list[str])]
        _record_types[cls] = dataclasses.make_dataclass("Cached", fields)
    return _record_types[cls]


def _load(key: str, cls: type[Part], base: Path) -> Part | None:
    """Open the part with this key, if the files that were read to make it have not changed."""
    for path in folder().glob(f"[!.]*-{key}.wfstasr"):
        with recording(apart=True), contextlib.suppress(InputError, OSError):
            found: Any = stored.load(path, _with_record(cls), FORMAT)
            files = [base / name for name in found.files]
            if list(map(content_hash, files)) == found.hashes:
                break
    else:
        return None  # a part that is absent, damaged or stale is made again
    for file in files:
        note_input(file)
    with contextlib.suppress(OSError):
        os.utime(path)
    return cast(Part, found.part)


def _save(path: Path, part: object, is_private: bool = False) -> None:
    """Store a part, and remove the oldest others until the cache is within its bound."""
    with recording(apart=True):
        stored.save(path, part, dataclasses.replace(FORMAT, is_private=is_private))
    _trim(networks=False)


def shared_copy(part: object, is_private: bool = False) -> Path:
    """Return a file with this content, for other processes to open."""
    path = folder() / f"shared-workers-{stored.fingerprint(part)}.wfstasr"
    if path.exists():
        os.utime(path)
    else:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _save(path, part, is_private)
    return path


def cached(
    kind: str, source: object, cls: type[Part], make: Callable[[], Part], *ingredients: Any
) -> Part:
    """Return `make()`, or what it gave before for the same ingredients and files.

    An ingredient that is a Path stands for its file's content. Any other file that `make` reads is
    recorded, by its place beside the first of those, and must not have changed either. Nothing is
    cached if an ingredient is None or a pipe. `source` names the part in listings.
    """
    named = [each.absolute() for each in ingredients if isinstance(each, Path)]
    base = named[0].parent if named else Path(Path.cwd().anchor)
    contents = [content_hash(each) if isinstance(each, Path) else each for each in ingredients]
    if any(content is None for content in contents):
        return make()
    key = stored.fingerprint(kind, code_hash(), *contents)
    if (part := _load(key, cls, base)) is not None:
        return part
    path = _path_of(kind, source, key)
    with contextlib.ExitStack() as stack:
        if not _locked(path, stack):
            return make()
        part = _load(key, cls, base)  # the process that held the lock may have made it
        if part is not None:
            return part
        with recording() as record:
            part = make()
        others = content_hashes(file for file in record.paths if file not in named)
        files = [str(f.relative_to(base) if f.is_relative_to(base) else f) for f in others]
        try:
            if None not in others.values():
                _save(path, _with_record(cls)(part, files, list(others.values())))
        except OSError as error:
            log.warning(f"cannot write to the cache ({describe(error)})")
        return part


def _found_folder(key: str) -> Path | None:
    found = next(folder().glob(f"{_NETWORK}-*-{key}.wfstasr"), None)
    if found:
        with contextlib.suppress(OSError):
            os.utime(found)
    return found


def cached_folder(source: str, fill: Callable[[Path], None], *ingredients: Any) -> Path:
    """Return a folder of a model's files that `fill` wrote, now or before, for these ingredients.

    Unlike other parts, these outlast changes to this package, so the ingredients must include a
    version of `fill`. The folder gets its name only when it is whole.
    """
    key = stored.fingerprint(_NETWORK, *ingredients)
    if found := _found_folder(key):
        return found
    path = _path_of(_NETWORK, source, key)
    with contextlib.ExitStack() as stack:
        if not _locked(path, stack):
            path = Path(tempfile.mkdtemp(prefix="wfstasr-"))
            atexit.register(shutil.rmtree, path, ignore_errors=True)
            fill(path)
            return path
        if found := _found_folder(key):  # the process that held the lock may have made it
            return found
        unfinished = path.with_name(f".{path.name}.unfinished")
        _remove(unfinished)  # a process that was killed may have left one
        stack.callback(_remove, unfinished)
        unfinished.mkdir()
        fill(unfinished)
        for file in _files_in(unfinished):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())  # or else a power cut could leave it named but empty
        unfinished.rename(path)
    _trim(networks=True)
    return path
