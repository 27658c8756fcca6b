"""OpenAI's transcription of whole files."""

import asyncio
import json
import tempfile
from typing import IO, Any

from aiohttp import BodyPartReader, web

from wfstasr._core.arrays import require
from wfstasr.errors import InputError, LimitError
from wfstasr.formats.audio import Audio, read_audio
from wfstasr.results.result import Result
from wfstasr.server.replies import meaning
from wfstasr.server.service import Busy, Caller, Service
from wfstasr.server.settings import MAX_MESSAGE_BYTES, MAX_UPLOADS
from wfstasr.server.wishes import Wish, json_object

_PROTOCOL = "openai"
_FORMATS = ("json", "verbose_json", "text", "srt", "vtt")
_MOST_FIELDS = 50
_CHUNK_BYTES = 1 << 16


class TooLarge(LimitError):
    """A request is larger than the server takes."""


async def _copy(part: BodyPartReader, to: IO[bytes], most: float, caller: Caller) -> bool:
    """Returns False if the file would get larger than `most`."""
    while chunk := await part.read_chunk(_CHUNK_BYTES):
        caller.stir()
        if to.tell() + len(chunk) > most:
            return False
        to.write(chunk)
    return True


async def _form(request: web.Request, upload: IO[bytes], caller: Caller) -> dict[str, str]:
    """Read the fields of text, and write the file to `upload`. Its own name is never used."""
    most = caller.service.settings.limits.max_upload
    fields: dict[str, str] = {}
    reader = await request.multipart()
    with tempfile.SpooledTemporaryFile(MAX_MESSAGE_BYTES) as texts:
        for _ in range(_MOST_FIELDS):
            part = await reader.next()
            if not isinstance(part, BodyPartReader):
                return fields
            start = texts.tell()
            if part.name == "file":
                require(not upload.tell(), "a request may have only one file")
                if not await _copy(part, upload, most * 1e6, caller):
                    raise TooLarge(f"a file may have {most:,g} MB; split or compress it")
            elif await _copy(part, texts, MAX_MESSAGE_BYTES, caller):
                texts.seek(start)
                fields[str(part.name)] = texts.read().decode("utf-8-sig")
            else:
                raise TooLarge(f"the fields may have {MAX_MESSAGE_BYTES:,} bytes")
    raise TooLarge(f"a request may have {_MOST_FIELDS} fields")


def _wish(fields: dict[str, str], service: Service) -> Wish:
    """Clients must send some model's name. It counts only if a G is loaded under it."""
    config = json_object(fields.get("config", "{}"), "config")
    if "grammar" in fields:
        config["grammar"] = fields["grammar"]
    wish = Wish.of(config)
    if fields.get("model") in service.catalogue.loaded and not (wish.has_grammar or wish.name):
        return Wish.of(config | {"name": fields["model"]})
    return wish


def _verbose(result: Result, language: str) -> dict[str, Any]:
    parts = [part for part in result.segments or [result] if part.words]
    segments = [
        {"id": number, "start": part.words[0].start, "end": part.words[-1].end, "text": part.text}
        | meaning(part)
        for number, part in enumerate(parts)
    ]
    words = [
        {"word": word.word, "start": word.start, "end": word.end, "probability": word.confidence}
        for word in result.words
    ]
    fields = {"task": "transcribe", "language": language, "duration": result.duration}
    return fields | {"segments": segments, "words": words}


def _response(result: Result, fields: dict[str, str], caller: Caller) -> web.Response:
    form = fields.get("response_format", "json")
    if fields.get("stream", "").lower() == "true":
        delta = {"type": "transcript.text.delta", "delta": result.text}
        done = {"type": "transcript.text.done", "text": result.text}
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in (delta, done))
        return web.Response(text=events, content_type="text/event-stream")
    if form == "text":
        return web.Response(text=f"{result.text}\n")
    if form in ("srt", "vtt"):
        return web.Response(text=result.as_format(form))
    reply = {"text": result.text} | meaning(result)
    if form == "verbose_json":
        reply |= _verbose(result, (*caller.service.settings.languages, "en")[0])
    if warnings := [*caller.remarks, *filter(None, [result.warning])]:
        reply["warnings"] = warnings
    return web.json_response(reply)


async def transcribe(service: Service, request: web.Request) -> web.Response:
    require(request.content_type == "multipart/form-data", "send the file as multipart/form-data")
    if sum(each.protocol == _PROTOCOL for each in service.callers) >= MAX_UPLOADS:
        raise Busy(f"the server has its limit of {MAX_UPLOADS} files; try again later")
    async with service.caller(_PROTOCOL) as caller:
        caller.has_gone = lambda: request.transport is None
        with tempfile.SpooledTemporaryFile(MAX_MESSAGE_BYTES) as upload:
            try:
                fields = await _form(request, upload, caller)
            except InputError:
                raise
            except (ValueError, AssertionError, RuntimeError):
                raise InputError("the form is damaged, or its fields are not UTF-8") from None
            require(upload.tell(), "send the audio in a field named 'file'")
            require(
                fields.get("response_format", "json") in _FORMATS,
                f"response_format must be one of {', '.join(_FORMATS)}",
            )

            def read() -> Audio:
                upload.seek(0)
                return read_audio(upload.read(), name="the file")

            result = await caller.transcribe(read, _wish(fields, service), service.upload_threads)
        return await caller.wait_for(asyncio.to_thread(_response, result, fields, caller))


async def list_models(service: Service, request: web.Request) -> web.Response:
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": "wfstasr"}
        for name in service.catalogue.loaded
    ]
    return web.json_response({"object": "list", "data": models})
