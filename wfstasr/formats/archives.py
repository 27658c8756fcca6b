"""Models that come as a zip file, which is unpacked once into the cache."""

import lzma
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from wfstasr._core.arrays import require
from wfstasr._core.progress import progress_bar
from wfstasr.errors import InputError, LimitError, first_line
from wfstasr.formats import cache

MAX_FILES = 10_000
MAX_BYTES = 15 << 30
MAX_RATIO = 100  # of unpacked to packed bytes, once there are more than _FREE_BYTES
_FREE_BYTES = 100 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
_CLASHES = (FileExistsError, NotADirectoryError, IsADirectoryError)


def _members(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    """The files to unpack. Their stated sizes can be trusted, since no more is ever read."""
    members = [each for each in archive.infolist() if not each.filename.startswith("__MACOSX/")]
    size = sum(member.file_size for member in members)
    most = min(MAX_BYTES, _FREE_BYTES + MAX_RATIO * path.stat().st_size)
    if len(members) > MAX_FILES or size > most:
        raise LimitError(
            f"{path}: it would unpack to {len(members):,} files of {size / 1e6:,.0f} MB, which is "
            "past the limit; if it is a model, unzip it yourself"
        )
    for member in members:
        name = PureWindowsPath(member.filename)  # this knows both kinds of slashes
        require(
            not name.anchor and ".." not in name.parts,
            f"{path}: its file '{member.filename[:60]}' would lie outside its folder; get the "
            "model from its publisher",
        )
    return members


def unpacked(path: Path) -> Path:
    """Return the folder that has a zip's files, or the one folder that holds them all."""

    def fill(folder: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                members = _members(archive, path)
                with progress_bar("unpacking", "B", sum(m.file_size for m in members)) as bar:
                    for member in members:
                        archive.extract(member, folder)  # a link becomes a plain file
                        bar.update(member.file_size)
        except InputError:
            raise
        except (*_DAMAGE, *_CLASHES, IndexError) as error:
            raise InputError(
                f"{path}: the zip is cut short or damaged ({first_line(error)}); download it again"
            ) from None

    folder = cache.cached_folder(path.name, fill, "zip", cache.content_hash(path))
    inside = [each for each in folder.iterdir() if not each.name.startswith(".")]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder
