"""Finding the networks and the tokens in an exported folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.acoustic.exported.network import ExportedNetwork, unsupported
from wfstasr.acoustic.families import ModelRequest
from wfstasr.acoustic.preparation import chosen_precision
from wfstasr.errors import InputError, option, some_of

_ROLE = re.compile("decoder_joint|encoder|decoder|joiner")
_PRECISION = re.compile(r"[._-](int8|fp16)(?=\.onnx$)")
# These lie beside a model without being part of it: onnx-asr's features, and voice detectors.
_BYSTANDER = re.compile(r"nemo\d+\b|.*vad\b|\.")
_TOKEN_FILES = ("tokens.txt", "vocab.txt")


def _role(file: Path) -> str:
    found = _ROLE.findall(file.name)
    return found[-1] if found else "model"


def _precision(file: Path) -> str:
    found = _PRECISION.search(file.name)
    return found[1] if found else "float32"


def _export(file: Path) -> Path:
    """What the files of one export have in common, whatever their role and precision."""
    return file.with_name(_ROLE.sub("", _PRECISION.sub("", file.name)))


@dataclass(frozen=True)
class ExportedFolder:
    """One export.

    Attributes:
        name: What messages call it.
        networks: By role, which is "model", "encoder", "decoder", "joiner" or "decoder_joint".
        tokens: The file that names the columns.
    """

    name: str
    networks: dict[str, ExportedNetwork]
    tokens: Path

    @property
    def is_transducer(self) -> bool:
        return "encoder" in self.networks


def _networks_in(folder: Path) -> list[Path]:
    for pattern in ("*.onnx", "*/*.onnx"):
        if files := [file for file in folder.glob(pattern) if not _BYSTANDER.match(file.name)]:
            return sorted(files)
    return []


def _tokens(folder: Path, network: Path) -> Path:
    """Vosk keeps its tokens in lang/, and icefall in data/lang_bpe_500/ beside its exp/."""
    above = network.parent.parent
    for place, inside in (
        (network.parent, ""),
        (folder, ""),
        (above, "lang*/"),
        (above, "data/*/"),
    ):
        for name in _TOKEN_FILES:
            found = sorted(place.glob(inside + name))
            if len(found) == 1:
                return found[0]
    raise InputError(
        f"{network}: there is no tokens.txt or vocab.txt beside it; copy the model's own there"
    )


def _main_network(files: list[Path], request: ModelRequest) -> Path:
    """The encoder or the CTC network, in the precision that is wanted."""
    mains = [file for file in files if _role(file) == "encoder"]
    mains = mains or [file for file in files if _role(file) == "model"]
    require(mains, f"{request.path}: it has no encoder.onnx or model.onnx; copy that too")
    require(
        len(set(map(_export, mains))) == 1,
        f"{request.path}: it holds several models; give one of these files: "
        f"{some_of(file.name for file in mains)}",
    )
    order = [chosen_precision(request.precision), "float32", "int8", "fp16"]
    return min(mains, key=lambda file: order.index(_precision(file)))


def _parts(encoder: Path, files: list[Path]) -> dict[str, Path]:
    """A transducer's files by role. A small part is often left in float32 beside an int8 one."""
    order = [_precision(encoder), "float32", "int8", "fp16"]
    own = [file for file in files if _export(file) == _export(encoder)]
    own.sort(key=lambda file: order.index(_precision(file)), reverse=True)
    parts = {_role(file): file for file in own}
    if "decoder_joint" not in parts and not {"decoder", "joiner"} <= parts.keys():
        raise unsupported(encoder, "it has no decoder and joiner, or decoder_joint, beside it")
    return parts


def find_exported(request: ModelRequest) -> ExportedFolder | None:
    """Find the export in a folder, or that of a file in it. Any other request gives None."""
    path = request.path.absolute()
    is_file = path.suffix == ".onnx" and path.is_file()
    folder = path.parent if is_file else path
    # A Hugging Face model may come with an export too, but its own weights are prepared better.
    if not is_file and (not folder.is_dir() or any(folder.glob("*.safetensors"))):
        return None
    files = _networks_in(folder)
    if not files:
        return None
    is_main = is_file and _role(path) in ("encoder", "model")
    if is_file:
        files = [file for file in files if _export(file) == _export(path)]
    main = path if is_main else _main_network(files, request)
    require(
        request.precision in (None, _precision(main)),
        f"{main}: this export is in {_precision(main)}; leave out {option('precision', ...)}",
    )
    parts = _parts(main, files) if _role(main) == "encoder" else {"model": main}
    networks = {role: ExportedNetwork(str(file)) for role, file in parts.items()}
    return ExportedFolder(folder.resolve().name, networks, _tokens(folder, main))
