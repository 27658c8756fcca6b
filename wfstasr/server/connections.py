"""Bounds on the HTTP connections that are not being answered, such as those that send nothing."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from wfstasr.server.settings import Limits

_FEWEST_SPARE = 64


def drop_if_deaf(transport: asyncio.WriteTransport | None) -> None:
    """A polite close would wait for ever for a caller that reads nothing."""
    if transport and transport.get_write_buffer_size():
        transport.abort()


class Connections:
    """When there are too many, the one that has waited longest makes room for the next."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._waiting: dict[web.RequestHandler, float] = {}  # the oldest is first

    def admitted(self, server: web.Server) -> asyncio.Protocol:
        connection = server()
        self._waiting[connection] = time.monotonic()
        if len(self._waiting) > _FEWEST_SPARE + self._limits.max_callers:
            self._forget_closed()
        if len(self._waiting) > _FEWEST_SPARE + self._limits.max_callers:
            self._end(next(iter(self._waiting)))
        return connection

    @contextmanager
    def answering(self, connection: web.RequestHandler) -> Iterator[None]:
        self._waiting.pop(connection, None)
        try:
            yield
        finally:
            if connection.transport:
                self._waiting[connection] = time.monotonic()

    def _end(self, connection: web.RequestHandler) -> None:
        del self._waiting[connection]
        if connection.transport:
            connection.transport.abort()

    def _forget_closed(self) -> None:
        """A new connection has no transport yet either, but only for a moment."""
        settled = time.monotonic() - 1
        self._waiting = {
            each: since
            for each, since in self._waiting.items()
            if each.transport or since > settled
        }

    def end_idle(self) -> None:
        self._forget_closed()
        oldest = time.monotonic() - self._limits.idle_timeout
        for connection in [each for each, since in self._waiting.items() if since < oldest]:
            self._end(connection)
