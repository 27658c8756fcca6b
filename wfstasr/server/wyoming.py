"""Wyoming's speech to text, by which Home Assistant calls."""

import asyncio
import contextlib
from importlib.metadata import version
from typing import Any, cast

import numpy as np
from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.ping import Pong

from wfstasr._core.arrays import require
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.audio import Audio
from wfstasr.formats.samples import require_rate
from wfstasr.server.connections import drop_if_deaf
from wfstasr.server.replies import meaning
from wfstasr.server.service import Caller, Expired, Service
from wfstasr.server.settings import FAREWELL_SECONDS, MAX_COMMAND_BYTES, MAX_MESSAGE_BYTES
from wfstasr.server.wishes import Wish

_MOST_CHANNELS = 16
_ATTRIBUTION = Attribution(name="wfstasr", url="")


class _BoundedReader:
    """The package reads as many bytes as an event says that it has."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.readline = reader.readline
        self.was_too_long = False

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_MESSAGE_BYTES:
            self.was_too_long = True
            raise ValueError
        return await self._reader.readexactly(count)


async def _read(reader: asyncio.StreamReader) -> Event | None:
    bounded = _BoundedReader(reader)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, bounded))
    except (AttributeError, KeyError, TypeError, RecursionError):
        event = None
    if bounded.was_too_long:
        raise LimitError(f"an event may have {MAX_MESSAGE_BYTES:,} bytes; send smaller ones")
    require(isinstance(event.data, dict) if event else reader.at_eof(), "this is not an event")
    return event


def _info(service: Service) -> Info:
    """Each loaded G is offered as a model."""
    models = []
    for name, loaded in service.catalogue.loaded.items():
        graph = loaded.engine.graph
        own = graph.grammar.language if graph.grammar else ""
        languages = list(service.settings.languages) or [own.replace("_", "-") or "en"]
        models.append(AsrModel(name, _ATTRIBUTION, True, name, None, languages))
    about = "Speech decoding with grammars and language models"
    return Info(asr=[AsrProgram("wfstasr", _ATTRIBUTION, True, about, version("wfstasr"), models)])


class _Request:
    """The audio of one command. The caller finds its end, so it is decoded whole."""

    def __init__(self, wish: Wish) -> None:
        self.wish = wish
        self.samples = bytearray()
        self._form: tuple[Any, ...] = ()

    def add(self, chunk: Event) -> None:
        rate, width, channels = form = tuple(map(chunk.data.get, ("rate", "width", "channels")))
        require(all(type(each) is int for each in form), "a chunk needs rate, width and channels")
        require_rate(cast(int, rate))
        require(width in (2, 4), "samples must be 2 or 4 bytes wide")
        require(channels in range(1, _MOST_CHANNELS + 1), f"the limit is {_MOST_CHANNELS} channels")
        require(form == (self._form or form), "the form of the audio may not change")
        self._form = form
        self.samples += chunk.payload or b""
        if len(self.samples) > MAX_COMMAND_BYTES:
            raise LimitError(f"a request may have {MAX_COMMAND_BYTES >> 20} MB of audio")

    def audio(self) -> Audio:
        rate, width, channels = self._form or (16000, 2, 1)
        count = len(self.samples) // (width * channels) * channels
        samples = np.frombuffer(self.samples, f"<i{width}", count).reshape(-1, channels)
        return Audio.from_array(samples, rate)


class _Conversation:
    def __init__(self, service: Service, writer: asyncio.StreamWriter) -> None:
        self._service = service
        self._writer = writer
        self._request = _Request(Wish())

    def _wish(self, fields: dict[str, Any]) -> Wish:
        """Clients name the models of other servers too, and those names stand for the default."""
        name = fields.get("name")
        is_loaded = isinstance(name, str) and name in self._service.catalogue.loaded
        return Wish(name=name if is_loaded else None)

    async def transcribe(self, caller: Caller) -> None:
        request, self._request = self._request, _Request(Wish())
        result = await caller.transcribe(request.audio, request.wish)
        transcript = Transcript(result.text, context=meaning(result) or None)
        await async_write_event(transcript.event(), self._writer)

    async def run(self, caller: Caller, reader: asyncio.StreamReader) -> None:
        while event := await _read(reader):
            await caller.take_turn()
            if event.type == "describe":
                await async_write_event(_info(self._service).event(), self._writer)
            elif event.type == "ping":
                await async_write_event(Pong(event.data.get("text")).event(), self._writer)
            elif event.type == "transcribe":
                self._request = _Request(self._wish(event.data))
            elif event.type == "audio-start":
                self._request = _Request(self._request.wish)
            elif event.type == "audio-chunk":
                self._request.add(event)
            elif event.type == "audio-stop":
                await self.transcribe(caller)

    async def conclude(self, error: InputError) -> None:
        if isinstance(error, Expired) and self._service.is_stopping and self._request.samples:
            await self.transcribe(Caller(self._service, "wyoming"))
        else:
            self._service.note_refusal(error)
            async with asyncio.timeout(FAREWELL_SECONDS):
                await async_write_event(Error(str(error)).event(), self._writer)


async def converse(
    service: Service, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    conversation = _Conversation(service, writer)
    try:
        with contextlib.suppress(ConnectionError, EOFError, TimeoutError, InputError, UnicodeError):
            try:
                async with service.caller("wyoming") as caller:
                    await conversation.run(caller, reader)
            except InputError as error:
                await conversation.conclude(error)
    finally:
        drop_if_deaf(writer.transport)
        writer.close()
