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
    add_hotword_option,
    add_search_options,
    add_sources,
    recognizer,
    report_rejections,
)
from wfstasr.errors import InputError
from wfstasr.results.writers import LINE_FORMATS, WRITERS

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


def listen(options: argparse.Namespace) -> None:
    """transcribe a microphone, or raw 16-bit mono samples on stdin, as the speech arrives"""
    options.format = "json" if options.partial else options.format
    asr = recognizer(options, confidence=options.format != "text")
    asr.stream(options.rate, pause=None).feed(
        bytes(4 * options.rate)
    )  # compiles before anyone speaks
    stream, shown = asr.stream(options.rate, hotwords=options.hotwords), ""
    is_live = sys.stderr.isatty() and not options.quiet and not options.partial

    def write(results: "list[wfstasr.Result]") -> None:
        for result in results:
            print(_CLEAR_LINE * is_live, end="", file=sys.stderr, flush=True)
            if options.format != "text":
                print(WRITERS[options.format](result), end="", flush=True)
            elif result.words:
                print(result.text, flush=True)
            if options.format != "json":
                report_rejections(result)

    def show(partial: str) -> None:
        if options.partial:
            stable = " ".join(word.word for word in stream.stable)
            print(
                json.dumps({"partial": partial, "stable": stable}, ensure_ascii=False), flush=True
            )
        else:
            print(
                _CLEAR_LINE + partial[1 - shutil.get_terminal_size().columns :],
                end="",
                file=sys.stderr,
                flush=True,
            )

    try:
        for chunk in (
            _standard_input(options.rate)
            if options.source
            else _microphone(options.rate, options.device)
        ):
            with _uninterrupted():
                write(stream.feed(chunk))
                if is_live or options.partial:
                    before, shown = shown, " ".join(word.word for word in stream.partial)
                    if shown != before:
                        show(shown)
    finally:
        write(stream.finish())


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "listen", listen)
    parser.add_argument("source", nargs="?", choices=["-"], help="read stdin, not the microphone")
    parser.add_argument("--rate", type=int, default=16000, metavar="HZ", help="(default: 16000)")
    parser.add_argument("--device", help="the microphone's name or number")
    parser.add_argument("--format", choices=LINE_FORMATS, default="text", help="(default: text)")
    parser.add_argument(
        "--partial", action="store_true", help="print JSON lines, with partial results too"
    )
    add_hotword_option(parser)
    add_sources(parser)
    add_search_options(parser)
    add_endpoint_options(parser)
