"""A G that the server was started with, which is built again when its files change."""

from collections.abc import Iterable
from pathlib import Path

from wfstasr._core.progress import log
from wfstasr.decoding.engine import Engine
from wfstasr.decoding.library import Library
from wfstasr.errors import InputError, describe
from wfstasr.formats.record import recording
from wfstasr.language.sources import LanguageSource, located

_Stamps = dict[Path, tuple[int, int, int] | None]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


class Loaded:
    """Streams follow its `engine` from their next utterance on.

    Unless it is given the first engine, it builds that too.
    """

    def __init__(
        self, name: str, library: Library, source: LanguageSource, engine: Engine | None = None
    ) -> None:
        self._name = name
        self._library = library
        self._source = source
        self._paths: set[Path] = set()
        self._built_from = self._seen = self._find_files()
        self.engine = engine or self._build()

    def _stamps(self, paths: Iterable[Path]) -> _Stamps:
        return {path: _stamp(path) for path in {*paths, *self._source.settled().listing}}

    def _find_files(self) -> _Stamps:
        """Reading the grammar shows which files it imports, as far as it gets."""
        with recording(apart=True) as record:
            try:
                if self._source.lm is not None and isinstance(lm := located(self._source.lm), Path):
                    self._paths.add(lm.absolute())
                if self._source:
                    self._source.rules()
            finally:
                self._paths.update(record.paths)
        return self._stamps(self._paths)

    def _build(self) -> Engine:
        return self._library.engine_of(self._library.graph_for(self._source))

    def refresh(self) -> None:
        """Build it again if a file has changed, and has stayed so since the last call."""
        before, self._seen = self._seen, self._stamps(self._paths)
        if self._seen != before or self._seen == self._built_from:
            return
        self._built_from = self._seen
        try:
            self._built_from = self._find_files() | self._seen
            self.engine = self._build()
            log.info(f"'{self._name}' is reloaded")
        except (InputError, OSError, MemoryError) as error:
            log.error(f"{describe(error) or 'out of memory'}; the old '{self._name}' stays in use")
