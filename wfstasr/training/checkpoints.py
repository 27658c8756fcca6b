"""What a stopped training leaves beside its output, to go on from."""

import contextlib
from pathlib import Path
from typing import Any, Generic, TypeVar

from wfstasr._core.progress import log
from wfstasr.errors import InputError
from wfstasr.formats import cache, stored
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import recording

State = TypeVar("State")


class Checkpoint(Generic[State]):
    """A saved state, which only a run with the same code and `ingredients` takes up."""

    def __init__(self, output: FilePath, cls: type[State], *ingredients: Any) -> None:
        folder = Path(output).resolve()
        key = stored.fingerprint(cache.code_hash(), *ingredients)
        self._path = folder.with_name(f".{folder.name}.checkpoint")
        self._cls = cls
        self._format = stored.Format(key[:16], 1, is_temporary=True)

    def load(self) -> State | None:
        with recording(apart=True), contextlib.suppress(InputError, OSError):
            state = stored.load(self._path, self._cls, self._format)
            log.info("resuming where the last run stopped")
            return state
        return None

    def save(self, state: State) -> None:
        stored.save(self._path, state, self._format)

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
