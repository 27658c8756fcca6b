"""vosk-server's WebSocket protocol, in which every message but `config` gets one reply."""

import asyncio
import contextlib
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from wfstasr._core.arrays import require
from wfstasr.errors import InputError
from wfstasr.formats.samples import require_rate
from wfstasr.server.calls import Call, Final, Setup
from wfstasr.server.connections import drop_if_deaf
from wfstasr.server.replies import as_vosk, final_fields
from wfstasr.server.service import Caller, Expired, Service
from wfstasr.server.settings import FAREWELL_SECONDS, MAX_ALTERNATIVES, MAX_MESSAGE_BYTES
from wfstasr.server.wishes import Wish, json_object

_G_KEYS = ("grammar", "phrase_list", "name")
_OWN_KEYS = ("sample_rate", "words", "max_alternatives", "fill", "hotwords", *_G_KEYS)
_LARGEST_FRAME = 4 * MAX_MESSAGE_BYTES  # past this there is no reply but the WebSocket's own code


def _whole_number(config: dict[str, Any], key: str, default: int) -> int:
    """Vosk takes numbers as text too."""
    try:
        return round(float(config.get(key, default)))
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{key} must be a number") from None


class _Conversation:
    def __init__(self, socket: web.WebSocketResponse, caller: Caller, call: Call) -> None:
        self._socket = socket
        self._caller = caller
        self._call = call
        self._config: dict[str, Any] = {}
        self._partial = "", as_vosk({"partial": ""})

    async def _configure(self, changes: Any) -> None:
        require(isinstance(changes, dict), "config must be a JSON object")
        require(
            not changes.get("model"),
            "a caller cannot choose the model; start another server for it",
        )
        config = self._config
        if any(key in changes for key in _G_KEYS):  # the old fills were for the old G
            config = {key: each for key, each in config.items() if key not in (*_G_KEYS, "fill")}
        config = config | {key: changes[key] for key in _OWN_KEYS if key in changes}
        rate = _whole_number(config, "sample_rate", self._call.setup.rate)
        require_rate(rate)
        count = _whole_number(config, "max_alternatives", 0)
        require(
            0 <= count <= MAX_ALTERNATIVES, f"max_alternatives must be from 0 to {MAX_ALTERNATIVES}"
        )
        await self._call.change(Setup(rate, Wish.of(config), count))
        self._config = config

    async def _send_final(self, final: Final) -> None:
        with_words = bool(self._config.get("words", True))
        fields = final_fields(final, self._call.setup, with_words)
        if remarks := self._caller.remarks:
            fields["warnings"] = list(remarks)
            remarks.clear()
        await self._socket.send_str(as_vosk(fields))

    async def _hear(self, audio: bytes) -> bool:
        """Reply to a chunk, and say whether that was with a final result."""
        call = self._call
        await call.feed(audio)
        if call.finals:
            await self._send_final(call.finals.popleft())
            return True
        if call.partial != self._partial[0]:
            self._partial = call.partial, as_vosk({"partial": call.partial})
        await self._socket.send_str(self._partial[1])
        return False

    async def _obey(self, text: str) -> bool:
        """Act on a message of text, and say whether it was the last."""
        fields = json_object(text, "a message of text")
        if "config" in fields:
            await self._configure(fields["config"])
            return False
        require(
            "eof" in fields or "reset" in fields,
            "a message of text must have config, reset or eof; send audio as binary",
        )
        await self._send_final(await self._call.finish())
        return "eof" in fields

    async def run(self) -> None:
        """The next message is read only once the last reply is on its way, so nothing piles up."""
        async for message in self._socket:
            if message.type not in (WSMsgType.BINARY, WSMsgType.TEXT):
                return
            await self._caller.take_turn()
            require(
                len(message.data) <= MAX_MESSAGE_BYTES,
                f"a message may have {MAX_MESSAGE_BYTES:,} bytes; send smaller ones",
            )
            if message.type == WSMsgType.TEXT:
                if await self._obey(message.data):
                    return
            elif await self._hear(message.data) and self._caller.service.is_stopping:
                raise Expired("the server is stopping")

    async def conclude(self) -> None:
        """Give a caller that is being ended the result of what it has said."""
        final = await self._call.finish()
        if final.result.guess or final.result.words:
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._send_final(final)


async def _close(
    socket: web.WebSocketResponse, error: InputError | None, is_stopping: bool
) -> None:
    if is_stopping:
        await socket.close(code=WSCloseCode.GOING_AWAY, message=b"the server is stopping")
    elif error:
        await socket.send_str(as_vosk({"error": str(error)}))
        reason = str(error).encode("ascii", "replace")[:120]
        await socket.close(code=WSCloseCode.POLICY_VIOLATION, message=reason)
    else:
        await socket.close()


async def converse(service: Service, request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(max_msg_size=_LARGEST_FRAME, compress=False)
    error = conversation = None
    with contextlib.ExitStack() as stack:
        stack.callback(drop_if_deaf, request.transport)
        stack.enter_context(contextlib.suppress(ConnectionError, TimeoutError))
        try:
            async with service.caller("vosk") as caller:
                await socket.prepare(request)
                setup = Setup(service.settings.rate, Wish())
                call = Call(caller, setup, await caller.find(setup.wish))
                stack.callback(call.close)
                conversation = _Conversation(socket, caller, call)
                await conversation.run()
        except InputError as raised:
            if not conversation:
                raise
            error = raised
            service.note_refusal(error)
        if conversation and isinstance(error, Expired):
            await conversation.conclude()
        async with asyncio.timeout(FAREWELL_SECONDS):
            await _close(socket, error, service.is_stopping and isinstance(error, Expired))
    return socket
