"""`wfstasr listen`."""

import argparse
import json
import logging
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import wfstasr
from wfstasr._core.extras import import_extra
from wfstasr.cli.common import (
    Commands,
    add_command,
    add_endpoint_options,
    add_fallback_options,
    add_hotword_option,
    add_rescore_option,
    add_search_options,
    add_sources,
    add_voice_options,
    fallback_of,
    recognizer,
    report_rejections,
    voice_options,
)
from wfstasr.errors import InputError
from wfstasr.results.writers import LINE_FORMATS, WRITERS, marked_text

_CHUNK_SECONDS = 0.05
_CLEAR_LINE = "\r\033[K"


def _microphone(rate: int, device: str | None) -> Iterator[bytes]:
    try:
        sounddevice = import_extra("sounddevice", "microphone", "a microphone")
    except OSError:
        raise InputError("a microphone needs PortAudio; install libportaudio2") from None
    try:
        chosen = int(device) if device and device.isdigit() else device
        with sounddevice.RawInputStream(
            rate, device=chosen, channels=1, dtype="int16", latency=0.5
        ) as source:
            logging.getLogger("wfstasr").info("listening; Ctrl-C stops")
            while True:
                data, overflowed = source.read(round(_CHUNK_SECONDS * rate))
                if overflowed:
                    logging.getLogger("wfstasr").warning("some audio was lost; lower --beam")
                yield bytes(data)
    except (sounddevice.PortAudioError, ValueError) as error:
        raise InputError(
            f"the microphone cannot be read ({error}); try --device or --rate"
        ) from None


def _standard_input(rate: int) -> Iterator[bytes]:
    size = 2 * round(_CHUNK_SECONDS * rate)
    data = sys.stdin.buffer.read(size)
    if data[:4] in (b"RIFF", b"fLaC", b"OggS"):
        raise InputError("this is an audio file, not raw samples; give it to wfstasr decode")
    while data:
        yield data[: len(data) // 2 * 2]
        data = sys.stdin.buffer.read(size)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back, so that it never leaves the search in the middle of a step."""
    signals: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
    if signals:
        raise KeyboardInterrupt


class _Display:
    """What `listen` prints: final results on stdout, and partial ones as JSON or on a terminal."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._format = options.format
        self._prints_json = options.partial
        self._is_live = sys.stderr.isatty() and not options.quiet and not options.partial
        self._shown = ""

    def _announce(self, waking: "wfstasr.Word") -> None:
        if self._format == "json":
            fields = {name: getattr(waking, name) for name in ("start", "end", "confidence")}
            print(json.dumps({"wake": waking.word} | fields, ensure_ascii=False), flush=True)
        else:
            logging.getLogger("wfstasr").info(f"woken by '{waking.word}' at {waking.start:.1f} s")

    def write(self, results: "list[wfstasr.Result]", stream: "wfstasr.Stream") -> None:
        """Print what a call of the stream has heard. A wake phrase comes before its command."""
        wakings = stream.wakings
        for result in results:
            while wakings and wakings[0].start < result.start + result.duration:
                self._announce(wakings.pop(0))
            if self._is_live:
                print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            if self._format != "text":
                print(WRITERS[self._format](result), end="", flush=True)
            elif result.words:
                speaker = f"{result.speaker}: " if result.speaker else ""
                print(speaker + marked_text(result), flush=True)
            if self._format != "json":
                report_rejections(result)
        for waking in wakings:
            self._announce(waking)

    def show_partial(self, stream: "wfstasr.Stream") -> None:
        """Show the words so far, if they have changed."""
        if not self._is_live and not self._prints_json:
            return
        partial = " ".join(word.word for word in stream.partial)
        if partial == self._shown:
            return
        self._shown = partial
        if self._prints_json:
            stable = " ".join(word.word for word in stream.stable)
            line = json.dumps({"partial": partial, "stable": stable}, ensure_ascii=False)
            print(line, flush=True)
        else:
            tail = partial[1 - shutil.get_terminal_size().columns :]
            print(_CLEAR_LINE + tail, end="", file=sys.stderr, flush=True)


def listen(options: argparse.Namespace) -> None:
    """transcribe a microphone, or raw 16-bit mono samples on stdin, as the speech arrives"""
    if options.partial:
        options.format = "json"
    asr = recognizer(
        options,
        confidence=options.format != "text",
        rescore=options.rescore,
        fallback=fallback_of(options),
        **voice_options(options),
    )
    # Two seconds of silence make the kernels compile before anyone speaks.
    asr.stream(options.rate, pause=None).feed(bytes(4 * options.rate))
    stream = asr.stream(
        options.rate,
        hotwords=options.hotwords,
        wake=options.wake,
        wake_threshold=options.wake_threshold,
        wake_seconds=options.wake_seconds,
    )
    display = _Display(options)
    if options.source:
        chunks = _standard_input(options.rate)
    else:
        chunks = _microphone(options.rate, options.device)
    try:
        for chunk in chunks:
            with _uninterrupted():
                display.write(stream.feed(chunk), stream)
                display.show_partial(stream)
    finally:
        display.write(stream.finish(), stream)


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "listen", listen)
    parser.add_argument("source", nargs="?", choices=["-"], help="read stdin, not the microphone")
    parser.add_argument("--rate", type=int, default=16000, metavar="HZ", help="(default: 16000)")
    parser.add_argument("--device", help="the microphone's name or number")
    parser.add_argument("--format", choices=LINE_FORMATS, default="text", help="(default: text)")
    parser.add_argument(
        "--partial", action="store_true", help="print JSON lines, with partial results too"
    )
    group = parser.add_argument_group("waking")
    group.add_argument(
        "--wake",
        metavar="PHRASE",
        action="append",
        help="sleep until this is said; repeat it for several",
    )
    group.add_argument(
        "--wake-threshold",
        type=float,
        metavar="N",
        help="the lowest confidence that wakes, from 0 to 1",
    )
    group.add_argument(
        "--wake-seconds",
        type=float,
        metavar="N",
        help="how long to wait for speech after the phrase (default: 5)",
    )
    add_hotword_option(parser)
    add_fallback_options(parser)
    add_voice_options(parser)
    add_sources(parser)
    add_rescore_option(parser)
    add_search_options(parser)
    add_endpoint_options(parser)
