"""Compiled parts, kept on disk under the hash of what they were made from."""

import contextlib
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import xxhash

from wfstasr.errors import InputError, describe
from wfstasr.formats import stored
from wfstasr.formats.files import FilePath
from wfstasr.progress import log

MAX_BYTES = 4 << 30  # past this, the parts used longest ago are removed
_PART = re.compile(r"\.?(?P<kind>[a-z0-9]+)-(?P<source>.*)-[0-9a-f]{32}\.wfstasr(?P<rest>\..+)?")

Part = TypeVar("Part")


@dataclass(frozen=True)
class Entry:
    kind: str
    source: str
    path: Path
    size: int
    last_used: float


def folder() -> Path:
    return Path(os.environ.get("WFSTASR_CACHE") or platformdirs.user_cache_dir("wfstasr"))


def _files() -> list[tuple[re.Match[str], Path]]:
    """Only files with our names are ever touched, whatever folder the user points us at."""
    matches = ((_PART.fullmatch(path.name), path) for path in folder().glob("*.wfstasr*"))
    return [(match, path) for match, path in matches if match]


def entries() -> list[Entry]:
    """The cached parts, those used longest ago first."""
    found = []
    for match, path in _files():
        with contextlib.suppress(FileNotFoundError):  # another process may be clearing
            status = path.stat()
            if not match["rest"]:
                found.append(
                    Entry(match["kind"], match["source"], path, status.st_size, status.st_mtime)
                )
    return sorted(found, key=lambda entry: entry.last_used)


def clear() -> None:
    """Remove every part. Processes that have one open keep using it."""
    for _, path in _files():
        path.unlink(missing_ok=True)


def content_hash(path: FilePath) -> str | None:
    """None for a pipe, which can be read only once."""
    if Path(path).exists() and not Path(path).is_file():
        return None
    digest = xxhash.xxh3_128()
    with Path(path).open("rb") as stream:
        while block := stream.read(1 << 18):
            digest.update(block)
    return digest.hexdigest()


@functools.cache
def code_hash() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sources))


def _load(key: str, cls: type[Part]) -> Part | None:
    for path in folder().glob(f"[!.]*-{key}.wfstasr"):
        with contextlib.suppress(InputError, OSError):  # a damaged part is made again
            part = stored.load(path, cls, "cached", 1)
            with contextlib.suppress(OSError):
                os.utime(path)
            return part
    return None


def _save(path: Path, part: object) -> None:
    stored.save(path, part, "cached", 1)
    kept = entries()
    while len(kept) > 1 and sum(entry.size for entry in kept) > MAX_BYTES:
        kept.pop(0).path.unlink(missing_ok=True)


def shared_copy(part: object) -> Path:
    """A file with this content, for other processes to open."""
    path = folder() / f"shared-workers-{stored.fingerprint(part)}.wfstasr"
    if path.exists():
        os.utime(path)
    else:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _save(path, part)
    return path


def cached(
    kind: str, source: object, cls: type[Part], make: Callable[[], Part], *ingredients: Any
) -> Part:
    """`make()`, or what it gave before. The ingredients are all that it depends on.

    If one of them is None, nothing is cached. `source` names the part in listings.
    """
    if any(ingredient is None for ingredient in ingredients):
        return make()
    key = stored.fingerprint(kind, code_hash(), *ingredients)
    if (part := _load(key, cls)) is not None:
        return part
    import filelock

    name = re.sub(r"[^\w.+-]", "_", Path(str(source)).name, flags=re.ASCII)[:60]
    path = folder() / f"{kind}-{name}-{key}.wfstasr"
    with contextlib.ExitStack() as stack:
        try:
            folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_name(f".{path.name}.lock")))
        except OSError as error:
            log.warning(
                f"cannot use the cache ({describe(error)}); "
                "set WFSTASR_CACHE to a folder that can be written"
            )
            return make()
        part = _load(key, cls)  # the process that held the lock may have made it
        if part is None:
            part = make()
            try:
                _save(path, part)
            except OSError as error:
                log.warning(f"cannot write to the cache ({describe(error)})")
        return part
