"""The small files in and around a Kaldi model's folder, whatever scores its pdfs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wfstasr._core.arrays import require
from wfstasr.errors import InputError
from wfstasr.features.settings import KALDI_COMMON, with_options, without_harmless
from wfstasr.formats import kaldi_model
from wfstasr.formats.files import read_lines, read_text
from wfstasr.formats.openfst import read_symbols

CHAIN_SUBSAMPLING = 3  # for a folder that does not say
FEATURE_FILES = ("mfcc.conf", "fbank.conf", "plp.conf")
_USUAL_STEPS = {"skip_dims": "", "reverse": "false", "truncate": "0"}


@dataclass(frozen=True)
class StepOptions:
    """What `splice_opts`, `delta_opts` and `cmvn_opts` may say."""

    left_context: int = 4
    right_context: int = 4
    delta_order: int = 2
    delta_window: int = 2
    norm_means: bool = True
    norm_vars: bool = False

    def __post_init__(self) -> None:
        sizes = (self.left_context, self.right_context, self.delta_order, self.delta_window - 1)
        require(all(0 <= size <= 30 for size in sizes), "a context must be from 0 to 30 frames")


def find_files(folder: Path, *patterns: str) -> Iterator[Path]:
    """Find the matches in the model's folder, and then at the root of the recipe around it."""
    roots = [folder, *(p.parent for p in folder.resolve().parents[:3] if p.name == "exp")]
    return (path for root in roots for pattern in patterns for path in sorted(root.glob(pattern)))


def find_file(folder: Path, *patterns: str) -> Path | None:
    return next(find_files(folder, *patterns), None)


def read_steps(*paths: Path) -> StepOptions:
    steps = StepOptions()
    for path in paths:
        options = kaldi_model.read_options(path)
        options = without_harmless(options, (*KALDI_COMMON, "utt2spk"), _USUAL_STEPS)
        steps = with_options(steps, options)
    return steps


def step_options(folder: Path) -> StepOptions:
    """Read the options of the steps that follow the base features."""
    paths = (folder / name for name in ("splice_opts", "delta_opts", "cmvn_opts"))
    return read_steps(*(path for path in paths if path.exists()))


def subsampling_of(folder: Path) -> int | None:
    """Read the folder's frame_subsampling_factor, if it has one."""
    path = folder / "frame_subsampling_factor"
    if not path.exists():
        return None
    text = " ".join(line for _, line in read_lines(path))
    require(
        re.fullmatch("[1-9][0-9]?", text),
        f"{path}: expected a whole number from 1 to 99, such as 3, but found '{text[:40]}'",
    )
    return int(text)


def lexicon_file(folder: Path) -> str | None:
    """Find the recipe's lexicon. Like prepare_lang.sh, it prefers the one with probabilities."""
    lexicon = find_file(
        folder,
        "lexiconp.txt",
        "lexicon.txt",
        "data/local/dict*/lexicon.txt",
        "data/local/dict*/lexiconp.txt",
    )
    if not lexicon:
        return None
    weighted = lexicon.with_name("lexiconp.txt")
    return str((weighted if weighted.exists() else lexicon).resolve())


def phones_file(folder: Path) -> Path | None:
    return find_file(
        folder, "phones.txt", "lang/phones.txt", "graph*/phones.txt", "data/lang/phones.txt"
    )


def required_phones_file(folder: Path) -> Path:
    if path := phones_file(folder):
        return path
    raise InputError(f"{folder}: there is no phones.txt; copy it here from the lang folder")


def phone_names(path: Path, model: kaldi_model.KaldiModel) -> list[str]:
    """Read a phones.txt, which must name every phone of the model."""
    names = read_symbols(path)
    require(
        all(0 < phone < len(names) and names[phone] for phone in model.topology),
        f"{path}: it lacks phones of final.mdl; use the one the model was trained with",
    )
    return names


def silence_names(folder: Path) -> list[str] | None:
    """Read the folder's optional_silence.txt, if it has one."""
    path = find_file(
        folder,
        "optional_silence.txt",
        "*/phones/optional_silence.txt",
        "data/lang/phones/optional_silence.txt",
    )
    return read_text(path).split() if path else None


def pitch_files(folder: Path) -> list[Path]:
    """Find the settings of a model's pitch, which may be in two files."""
    for names in (("pitch.conf", "pitch_process.conf"), ("online_pitch.conf",)):
        paths = [find_file(folder, name, f"conf/{name}") for name in names]
        if paths[0]:
            return [path for path in paths if path]
    return []
