"""Audio files, through soundfile or else FFmpeg, and arrays of samples."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError, about_file
from wfstasr.formats.channels import MOST_COMPARED, Comparison, Voice
from wfstasr.formats.containers import NotMedia, opened_track
from wfstasr.formats.files import FilePath
from wfstasr.formats.record import note_input
from wfstasr.formats.samples import SampleConverter, require_length, require_rate

MAX_CHANNELS = 256
_BLOCK_SAMPLES = 1 << 20
_FRAMES_A_BLOCK = 200
_UNKNOWN_FRAMES = 2**63 - 1  # libsndfile's length for a stream whose header has none
_SLACK_SECONDS = 0.02  # some programs count the header as data, or estimate the length
# These fields of libsndfile's log hold a file's length in bytes; the last one found is the best.
_LENGTH_FIELDS = {
    "WAV": "RIF[FX]|data",
    "WAVEX": "RIF[FX]|data",
    "RF64": "Riff size",
    "W64": "riff",
    "AIFF": "FORM|SSND",
    "AU": "Data Size",
}


class Part(NamedTuple):
    """A part of a recording, in seconds. Channels count from 0, and None stands for all."""

    start: float = 0
    end: float | None = None
    channel: int | None = None


WHOLE = Part()


Blocks = Callable[[], Iterator[Array]]
#: A channel's number, or how to hear several: "auto", "mix" or "each".
ChannelChoice = int | str
CHANNEL_MODES = ("auto", "mix", "each")


def _mixed(blocks: Blocks, weights: Callable[[], Array]) -> Iterator[Array]:
    chosen = weights()
    return (block @ chosen for block in blocks())


@dataclass(frozen=True, eq=False)
class Channels:
    """Several channels, whose `blocks` are float32 samples [sample, channel]."""

    blocks: Blocks
    rate: int
    count: int

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison(self.blocks(), self.rate, self.count)

    def together(self) -> Array:
        if self.count > MOST_COMPARED:
            return np.full(self.count, 1 / self.count, np.float32)
        return self._comparison.together()

    def voices(self) -> list[Voice]:
        return self._comparison.voices() if self.count <= MOST_COMPARED else []


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of float32 samples, where full scale is 1. A file's are read when needed.

    A model's front end is called on one of these, and gives base features [frame, value].

    Attributes:
        blocks: Yields the samples, a block at a time.
        rate: The samples in a second.
        samples: All the samples in one array.
        length: How many samples there are, if that is known without reading them.
        channels: The channels of which it is the mix, if they may be heard apart.
        choice: What the user has said about those.
    """

    blocks: Blocks
    rate: int
    length: int | None = None
    channels: Channels | None = None
    choice: ChannelChoice = "auto"

    def __post_init__(self) -> None:
        require_rate(self.rate)

    @property
    def samples(self) -> Array:
        return np.concatenate([np.zeros(0, np.float32), *self.blocks()])

    @classmethod
    def from_file(cls, path: FilePath) -> "Audio":
        """Open an audio or video file, as a mix in which no channel cancels another.

        Raises:
            InputError: If it is not audio, or is cut short.
            OSError: If it cannot be read.
        """
        return read_audio(Path(path))

    @classmethod
    def from_array(cls, samples: Array, rate: int) -> "Audio":
        """Wrap samples, as [sample], [sample, channel] or [channel, sample].

        Of two axes, the longer is time. The samples are converted as they are read.
        """
        samples = np.atleast_1d(samples)
        if samples.ndim == 2 and samples.shape[1] > len(samples) > 0:
            samples = samples.T
        count = samples.shape[1] if samples.ndim == 2 else 1
        require(0 < count <= MAX_CHANNELS, f"audio may have 1 to {MAX_CHANNELS} channels")
        require_rate(rate)
        require_length(len(samples), rate)
        return audio_of_blocks(partial(_array_blocks, samples), rate, count, len(samples))

    def _weighted(self, weights: Array) -> "Audio":
        assert self.channels
        return Audio(partial(_mixed, self.channels.blocks, lambda: weights), self.rate, self.length)

    def _channel(self, number: int) -> "Audio":
        count = self.channels.count if self.channels else 1
        require(0 <= number < count, f"it has no channel {number}; it has {count}, counted from 0")
        return self._weighted(np.eye(count, dtype=np.float32)[number]) if self.channels else self

    def choosing(self, choice: ChannelChoice) -> "Audio":
        """Return the same recording, with a channel's number or "auto", "mix" or "each".

        Raises:
            InputError: If it has no such channel.
        """
        return replace(self._channel(choice) if isinstance(choice, int) else self, choice=choice)

    def voices(self) -> "dict[int | None, Audio]":
        """Return what is to be heard apart, by channel. The key for a mix of all is None."""
        if isinstance(self.choice, int):
            return {self.choice: self}
        if self.channels and self.choice == "each":
            return {number: self._channel(number) for number in range(self.channels.count)}
        if self.channels and self.choice == "auto" and len(voices := self.channels.voices()) > 1:
            return {voice.channel: self._weighted(voice.weights) for voice in voices}
        return {None: self}


def _flattened(blocks: Blocks) -> Iterator[Array]:
    return (block.reshape(-1) for block in blocks())


def audio_of_blocks(blocks: Blocks, rate: int, count: int, length: int | None) -> Audio:
    """The audio of some blocks of scaled samples, which have `count` channels."""
    if count == 1:
        return Audio(partial(_flattened, blocks), rate, length)
    channels = Channels(blocks, rate, count)
    return Audio(partial(_mixed, blocks, channels.together), rate, length, channels)


def _array_blocks(samples: Array) -> Iterator[Array]:
    converter = SampleConverter()
    for start in range(0, len(samples) or 1, _BLOCK_SAMPLES):
        yield converter.scaled(samples[start : start + _BLOCK_SAMPLES])
    converter.require_audible()


def require_choice(choice: ChannelChoice) -> None:
    require(
        choice in CHANNEL_MODES or (type(choice) is int and choice >= 0),
        f"the channel must be a number, counted from 0, or one of {', '.join(CHANNEL_MODES)}",
    )


def _with_length_filled_in(wav: bytes) -> bytes | None:
    """Mend a WAV whose recorder left its lengths at 0, which libsndfile takes literally."""
    start = wav.find(b"data\0\0\0\0", 0, 4096) + 8
    if not wav.startswith(b"RIFF") or start < 8 or len(wav) == start:
        return None
    total, data = (struct.pack("<I", min(len(wav) - n, 0xFFFFFFFF)) for n in (8, start))
    return b"RIFF" + total + wav[8 : start - 4] + data + wav[start:]


@cache
def _sound_file_class() -> Any:
    import soundfile

    class SoundFile(soundfile.SoundFile):
        def seekable(self) -> bool:
            # soundfile seeks after each read, which fails at the end of a file of unknown length.
            return self.frames != _UNKNOWN_FRAMES and bool(super().seekable())

    return SoundFile


def _stream_of(source: Path | bytes) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


class _Unreadable(InputError):
    """libsndfile cannot read it."""


@contextmanager
def _opened(source: Path | bytes, name: object) -> Iterator[Any]:
    import soundfile

    if isinstance(source, Path) and source.suffix.lower() in (".raw", ".pcm"):
        raise InputError(
            f"{name}: raw samples do not say their rate; convert it to WAV, "
            "or pipe it to wfstasr listen"
        )
    with _stream_of(source) as stream:
        try:
            yield _sound_file_class()(stream)
        except soundfile.LibsndfileError as error:
            raise _Unreadable(
                f"{name}: cannot read this as audio ({error.error_string.rstrip('.')}); "
                "copy it again if it is cut short, or else convert it to WAV or FLAC"
            ) from None
        except InputError as error:
            raise type(error)(f"{name}: {error}") from None


def _is_placeholder(length: int) -> bool:
    """Say whether a length is nearly the largest, as from a program that writes to a pipe."""
    return any(abs(length - 2**bits) <= 2**24 for bits in (31, 32, 63, 64)) or length < 0


def _is_cut_short(sound: Any, source: Path | bytes) -> bool:
    """Compare a file's size with its header. libsndfile only logs that the two differ."""
    slack = _SLACK_SECONDS * sound.samplerate
    if sound.format == "NIST":
        with _stream_of(source) as stream:
            count = re.search(rb"sample_count -i (\d{1,18})", stream.read(1024))
        # Some corpora count the samples of all channels together.
        is_whole = not count or int(count[1]) == sound.frames * sound.channels
        return bool(count and not is_whole and int(count[1]) > sound.frames + slack)
    if sound.format not in _LENGTH_FIELDS:
        return False
    pattern = rf"^ *(?:{_LENGTH_FIELDS[sound.format]}) *: (-?\d+)(?: \(should be (\d+)\))?"
    lengths = re.findall(pattern, sound.extra_info, re.MULTILINE)
    if not lengths or not lengths[-1][1]:
        return False
    declared, present = map(int, lengths[-1])
    if _is_placeholder(declared) or declared <= present:
        return False
    return not sound.frames or sound.frames * (declared - present) > slack * present


def _skip(sound: Any, frames: int) -> int:
    """Move on from the start, and return how far that was possible."""
    if sound.seekable():
        return int(sound.seek(min(frames, sound.frames)))
    skipped = 0  # GSM, and a stream of unknown length, must be read through
    while skipped < frames and len(block := sound.read(min(frames - skipped, 1 << 16), "int16")):
        skipped += len(block)
    return skipped


def _checked(blocks: Iterator[Array], part: Part, rate: int) -> Iterator[Array]:
    converter = SampleConverter()
    for block in blocks:
        if part.channel is not None and block.ndim == 2:
            block = block[:, part.channel]
        require_length(converter.count + len(block), rate)
        yield converter.scaled(block)
    converter.require_audible()


def _read(sound: Any, part: Part) -> Iterator[Array]:
    rate = sound.samplerate
    first = round(part.start * rate)
    if first and (skipped := _skip(sound, first)) < first:
        raise InputError(f"it ends at {skipped / rate:.2f} s, before {part.start} s")
    wanted = _UNKNOWN_FRAMES if part.end is None else round(part.end * rate) - first
    size = max(1, _BLOCK_SAMPLES // sound.channels)
    while wanted and len(block := sound.read(min(size, wanted), "float32")):
        wanted -= len(block)
        yield block


def _blocks(source: Path | bytes, name: object, part: Part) -> Iterator[Array]:
    with _opened(source, name) as sound:
        yield from _checked(_read(sound, part), part, sound.samplerate)


def _within(frames: Iterator[Array], part: Part, rate: int) -> Iterator[Array]:
    """Join a codec's small frames into blocks, and keep those of a part."""
    first = round(part.start * rate)
    end = _UNKNOWN_FRAMES if part.end is None else round(part.end * rate)
    held: list[Array] = []
    count = 0
    for frame in frames:
        held.append(frame[max(first - count, 0) : end - count])
        count += len(frame)
        if count >= end:
            break
        if len(held) == _FRAMES_A_BLOCK:
            yield np.concatenate(held)
            held = []
    require(count >= first, f"it ends at {count / rate:.2f} s, before {part.start} s")
    if held:
        yield np.concatenate(held)


def _container_blocks(source: Path | bytes, name: object, part: Part) -> Iterator[Array]:
    with _stream_of(source) as stream, about_file(name), opened_track(stream) as track:
        yield from _checked(_within(track.blocks(), part, track.rate), part, track.rate)


def _require_channel(channel: int | None, count: int) -> None:
    require(
        channel is None or channel < count,
        f"it has no channel {channel}; it has {count}, counted from 0",
    )


def _read_container(source: Path | bytes, name: object, part: Part) -> Audio | None:
    with _stream_of(source) as stream, about_file(name), suppress(NotMedia):
        with opened_track(stream) as track:
            require_rate(track.rate)
            _require_channel(part.channel, track.channels)
        count = track.channels if part.channel is None else 1
        return audio_of_blocks(
            partial(_container_blocks, source, name, part), track.rate, count, None
        )
    return None


def read_audio(
    source: Path | bytes,
    start: float = 0,
    end: float | None = None,
    channel: int | None = None,
    *,
    name: object = None,
) -> Audio:
    """Open the audio from `start` to `end` seconds, of one channel or else of all.

    `name` stands for a source of bytes in errors.
    """
    name = name or "the audio"
    if isinstance(source, Path):
        name = source
        note_input(source)
        if not source.is_file():  # a pipe can be read only once
            source = source.read_bytes()
    part = Part(start, end, channel)
    try:
        return _read_sound_file(source, name, part)
    except _Unreadable as error:
        # A damaged file of libsndfile's own kinds stays an error, as FFmpeg would pass over that.
        with _stream_of(source) as stream:
            is_its_own = stream.read(4) in (b"RIFF", b"fLaC") and stream.read(8)[4:] != b"AVI "
        if not is_its_own and (audio := _read_container(source, name, part)):
            return audio
        raise InputError(str(error)) from None


def _read_sound_file(source: Path | bytes, name: object, part: Part) -> Audio:
    start, end, channel = part
    length = None
    with _opened(source, name) as sound:
        rate, frames = sound.samplerate, sound.frames
        count = sound.channels if channel is None else 1
        require_rate(rate)
        _require_channel(channel, sound.channels)
        reaches_end = end is None or end * rate > frames
        if frames != _UNKNOWN_FRAMES:
            last = frames if end is None or reaches_end else round(end * rate)
            length = last - round(start * rate)
            require_length(length, rate)
        if reaches_end and _is_cut_short(sound, source):
            raise InputError(
                f"it is cut short: its header promises more than the {frames / rate:.2f} s that "
                "are there; copy it again, or convert it to keep what is left"
            )
    if not frames:
        data = source.read_bytes() if isinstance(source, Path) else source
        if (whole := _with_length_filled_in(data)) and whole != data:
            return read_audio(whole, start, end, channel, name=name)
    return audio_of_blocks(partial(_blocks, source, name, part), rate, count, length)
