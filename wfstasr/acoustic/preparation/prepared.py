"""Prepared networks, which the cache keeps."""

import itertools
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wfstasr._core.arrays import Array
from wfstasr._core.progress import log, progress_bar
from wfstasr.acoustic.preparation.builder import Builder
from wfstasr.acoustic.preparation.files import ModelFiles
from wfstasr.acoustic.preparation.sessions import chosen_precision, open_session
from wfstasr.acoustic.preparation.weights import Weights
from wfstasr.errors import InputError, first_line
from wfstasr.formats import cache

_VERSION = 1  # raise this when the builder writes other networks for the same calls


class Preparation:
    """What a family builds its networks with.

    Attributes:
        files: The model.
        weights: Its tensors. Reading them moves the progress bar.
        precision: "int8" or "float32".
        folder: Where to write. Any other file that is put there is kept too.
    """

    def __init__(self, files: ModelFiles, precision: str, folder: Path) -> None:
        self.files = files
        self.weights = Weights(files)
        self.precision = precision
        self.folder = folder
        self._numbers = itertools.count()

    def builder(self) -> Builder:
        """Begin a network."""
        return Builder(self.folder / f"weights{next(self._numbers)}.data", self.precision)

    @contextmanager
    def steps(self, count: int) -> Iterator[Callable[[], object]]:
        """Show progress by steps, for work that does not read `weights`. Yields what takes one."""
        with progress_bar("preparing", "step", count) as bar:
            yield bar.update


@dataclass(frozen=True)
class Prepared:
    """The folder in the cache with a model's networks, and their precision."""

    folder: Path
    precision: str

    def session(self, name: str, on_gpu: bool = True) -> Any:
        """Open the network that was saved under this name. Each call loads its weights anew."""
        try:
            return open_session(self.folder / f"{name}.onnx", on_gpu and self.precision != "int8")
        except InputError as error:
            raise InputError(f"{error}; run: wfstasr cache clear") from None

    def json(self, file: str) -> Any:
        """Read a JSON file that was written beside the networks."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except (OSError, ValueError):
            raise InputError(f"{self.folder}: it is damaged; run: wfstasr cache clear") from None


class LazySession:
    """A prepared network whose weights are loaded when it is first run, once for all threads."""

    def __init__(self, prepared: Prepared, name: str) -> None:
        self._prepared = prepared
        self._name = name
        self._lock = threading.Lock()
        self._session: Any = None

    def __call__(self, **inputs: Array) -> list[Array]:
        with self._lock:
            if self._session is None:
                self._session = self._prepared.session(self._name)
        try:
            return list(self._session.run(None, inputs))
        except Exception as error:  # onnxruntime's errors share no other base
            raise InputError(f"the model's network failed ({first_line(error)})") from None


def prepare(
    files: ModelFiles, recipe: str, precision: str | None, build: Callable[[Preparation], None]
) -> Prepared:
    """Return a model's networks from the cache, and build them first if they are not there.

    Args:
        files: The model.
        recipe: Names `build` and its version, as in "whisper 1". Raise the version whenever `build`
            changes what it writes.
        precision: "int8", "float32", or None for the one that suits this machine.
        build: Writes the networks.
    """
    chosen = chosen_precision(precision)

    def fill(folder: Path) -> None:
        work = Preparation(files, chosen, folder)
        log.info(f"preparing {files.name} in {chosen}; this is done only once")
        with progress_bar("preparing", "B", work.weights.size) as bar:
            work.weights.on_read = bar.update
            try:
                build(work)
            except InputError:
                raise
            except (KeyError, IndexError, TypeError, ValueError) as error:
                raise files.unsupported(
                    f"its config.json and weights do not fit its type: {first_line(error)}"
                ) from error

    source = f"{Path(files.name).name}.{chosen}"
    folder = cache.cached_folder(source, fill, files.identity, chosen, recipe, _VERSION)
    return Prepared(folder, chosen)
