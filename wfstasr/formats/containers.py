"""The sound of M4A, MP4, WebM, Matroska and whatever else FFmpeg reads, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from wfstasr._core.arrays import Array, require
from wfstasr.errors import InputError

# Playlists and the like name other files and URLs, and FFmpeg would open those.
_CLOSED = {"protocol_whitelist": "none"}
_GAP_SECONDS = 0.1  # a longer jump in a track's times is filled with silence, to keep later times
_MISSING_SECONDS = 1.0  # a header's length is only an estimate
_SILENT_BLOCK = 1 << 16


class NotMedia(InputError):
    """FFmpeg does not know the file either."""


def _refuse(*_: object) -> None:
    raise NotMedia("it names other files, which are never opened")


class _Nameless:
    """A stream without its name, so that only its content says what it is."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read = stream.read
        self.tell = stream.tell
        self._stream = stream

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError):  # a damaged file can ask for any place
            return -1


class Track:
    """The main track of sound in an open container.

    Attributes:
        rate, channels: Those of its start, to which the rest is converted.
        seconds: Its length according to the header, if that has one.
    """

    def __init__(self, container: Any) -> None:
        require(container.streams.audio, "there is no sound in it")
        self._container = container
        self._stream = stream = container.streams.best("audio")
        require(stream and stream.codec_context, "its sound cannot be decoded; convert it to WAV")
        self.rate: int = stream.codec_context.sample_rate
        self.channels: int = stream.codec_context.layout.nb_channels
        require(self.rate and self.channels, "its sound is damaged; copy it again")
        self.seconds = float(stream.duration * stream.time_base) if stream.duration else None

    def _frames(self) -> Iterator[tuple[float | None, Array]]:
        """Each frame's time, and its samples as [sample, channel]."""
        import av

        layout, form, converter = self._stream.codec_context.layout.name, None, None
        for frame in self._container.decode(self._stream):
            if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
                converter = av.AudioResampler("flt", layout, self.rate)
            assert converter
            for converted in converter.resample(frame):
                yield frame.time, converted.to_ndarray().reshape(-1, self.channels)

    def blocks(self) -> Iterator[Array]:
        """Yield float32 samples [sample, channel], on the timeline of any video."""
        origin = (self._container.start_time or 0) / 1e6
        count = 0
        for time, samples in self._frames():
            gap = 0 if time is None else round((time - origin) * self.rate) - count
            if gap > _GAP_SECONDS * self.rate:
                for start in range(0, gap, _SILENT_BLOCK):
                    yield np.zeros((min(gap - start, _SILENT_BLOCK), self.channels), np.float32)
                count += gap
            count += len(samples)
            yield samples
        is_exact = "mp4" in self._container.format.name  # others may guess from their bit rate
        if is_exact and count / self.rate < (self.seconds or 0) - _MISSING_SECONDS:
            raise InputError(
                f"it is cut short: its header promises more than the {count / self.rate:.2f} s "
                "that are there; copy it again"
            )


@contextmanager
def opened_track(stream: BinaryIO) -> Iterator[Track]:
    """Raises NotMedia, or an InputError if the file is damaged."""
    import av

    nameless: Any = _Nameless(stream)
    try:
        container = av.open(nameless, "r", container_options=_CLOSED, io_open=_refuse)
    except (av.FFmpegError, ValueError):
        raise NotMedia("FFmpeg cannot read it") from None
    try:
        with container:
            yield Track(container)
    except av.FFmpegError as error:
        raise InputError(f"its sound is damaged ({error.strerror}); copy it again") from None
