"""Audio files, through soundfile."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wfstasr.arrays import Array
from wfstasr.errors import InputError, LimitError

SAMPLE_RATES = range(1000, 768_001)
MAX_HOURS = 24
_LOUDEST = np.float64(1e10)
_BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of float32 samples, where full scale is 1. A file's are read when needed."""

    blocks: Callable[[], Iterator[Array]]
    rate: int

    def __post_init__(self) -> None:
        require_rate(self.rate)

    @property
    def samples(self) -> Array:
        return np.concatenate([np.zeros(0, np.float32), *self.blocks()])

    @classmethod
    def from_array(cls, samples: Array, rate: int) -> "Audio":
        if samples.ndim == 2 and samples.shape[1] > len(samples) > 0:
            raise InputError(
                f"audio of shape {samples.shape} has more channels than samples; transpose it"
            )
        starts = range(0, len(samples) or 1, _BLOCK_SAMPLES) if samples.ndim else [0]
        return cls(
            lambda: (as_samples(np.atleast_1d(samples)[n : n + _BLOCK_SAMPLES]) for n in starts),
            rate,
        )


def require_rate(rate: int) -> None:
    if rate not in SAMPLE_RATES:
        raise LimitError(f"the sample rate is {rate} Hz; it must be 1,000 to 768,000")


def as_samples(samples: Array) -> Array:
    """From integers or floats, as [sample] or [sample, channel]."""
    if samples.ndim not in (1, 2) or samples.dtype not in ("i2", "i4", "f2", "f4", "f8"):
        raise InputError(
            f"audio must be int16, int32 or float, as [sample] or [sample, channel]; this is "
            f"{samples.dtype} with shape {samples.shape}"
        )
    if not (np.abs(samples) < _LOUDEST).all() and samples.dtype.kind == "f":
        raise InputError("the audio has NaN or infinite samples; export it again")
    full_scale = np.iinfo(samples.dtype).max + 1 if samples.dtype.kind == "i" else 1
    return _mono(samples.astype(np.float32) / np.float32(full_scale))


def _mono(samples: Array) -> Array:
    if samples.ndim == 1:
        return samples
    return samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32)


def _with_length_filled_in(wav: bytes) -> bytes | None:
    """A streaming recorder may leave a WAV's lengths at 0, which libsndfile takes literally."""
    start = wav.find(b"data\0\0\0\0", 0, 4096) + 8
    if not wav.startswith(b"RIFF") or start < 8 or len(wav) == start:
        return None
    total, data = (struct.pack("<I", min(len(wav) - n, 0xFFFFFFFF)) for n in (8, start))
    return b"RIFF" + total + wav[8 : start - 4] + data + wav[start:]


@contextmanager
def _opened(source: Path | bytes, name: object) -> Iterator[Any]:
    import soundfile

    if isinstance(source, Path) and source.suffix.lower() in (".raw", ".pcm"):
        raise InputError(
            f"{name}: raw samples do not say their rate; convert it to WAV, "
            "or pipe it to wfstasr listen"
        )
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as stream:
        try:
            yield soundfile.SoundFile(stream)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{name}: cannot read this as audio ({error.error_string.rstrip('.')}); "
                "convert it to WAV or FLAC"
            ) from None
        except InputError as error:
            raise type(error)(f"{name}: {error}") from None


def read_audio(source: Path | bytes, start: float = 0, end: float | None = None) -> Audio:
    """The audio from `start` to `end` seconds, with its channels averaged."""
    name = source if isinstance(source, Path) else "the command's output"
    if isinstance(source, Path) and not source.is_file():  # a pipe can be read only once
        source = source.read_bytes()
    with _opened(source, name) as sound:
        rate, is_empty = sound.samplerate, not sound.frames
        require_rate(rate)
    if is_empty:
        data = source.read_bytes() if isinstance(source, Path) else source
        source = _with_length_filled_in(data) or data

    def blocks() -> Iterator[Array]:
        with _opened(source, name) as sound:
            first = round(start * rate)
            if first > sound.frames:
                raise InputError(f"it ends at {sound.frames / rate:.2f} s, before {start} s")
            if first:
                sound.seek(first)
            wanted = MAX_HOURS * 3600 * rate + 1 if end is None else round(end * rate) - first
            size = max(1, _BLOCK_SAMPLES // sound.channels)
            while wanted and len(block := sound.read(min(size, wanted), dtype="float32")):
                wanted -= len(block)
                yield as_samples(block)
            if end is None and not wanted:
                raise LimitError(f"it is over the limit of {MAX_HOURS} hours; split it")

    return Audio(blocks, rate)
