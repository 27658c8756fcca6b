"""Starting a server, and running it until a signal stops it."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Mapping
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from wfstasr._core.progress import log
from wfstasr.decoding.library import Library
from wfstasr.errors import InputError
from wfstasr.language.sources import LanguageSource
from wfstasr.server import wyoming
from wfstasr.server.catalogue import Catalogue
from wfstasr.server.connections import Connections
from wfstasr.server.routes import application
from wfstasr.server.service import Service
from wfstasr.server.settings import Settings, is_loopback
from wfstasr.server.warming import rehearse

_REFRESH_SECONDS = 0.5
_SWITCH_SECONDS = 0.0005  # the longest that a working thread keeps the event loop waiting
_BACKLOG = 512
_LAST_SECONDS = 30.0  # for results that are still being decoded when their callers are ended


def _is_our_fault(record: logging.LogRecord) -> bool:
    """The log of a malformed request would quote it."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError | ConnectionError)


async def _listening(opening: Awaitable[asyncio.Server], host: str, port: int) -> asyncio.Server:
    try:
        return await opening
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(
            f"cannot listen on {host}, port {port} ({reason}); choose another, or to share a "
            "port, start each server with --share-port"
        ) from None


def _address(server: asyncio.Server) -> str:
    host, port, *_ = server.sockets[0].getsockname()
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _open_wyoming(service: Service, port: int, tasks: set[asyncio.Task]) -> asyncio.Server:
    def begin(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(wyoming.converse(service, reader, writer))
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    settings = service.settings
    host = settings.wyoming_host
    opening = asyncio.start_server(begin, host, port, reuse_port=settings.shares_port)
    server = await _listening(opening, host, port)
    log.info(f"Wyoming is at tcp://{_address(server)}")
    if is_loopback(host) and not is_loopback(settings.host):
        log.warning("Wyoming has no token, so other machines reach it only with --wyoming-host")
    return server


async def _keep_fresh(catalogue: Catalogue) -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        await asyncio.to_thread(catalogue.refresh)


async def _end_idle(connections: Connections) -> None:
    while True:
        await asyncio.sleep(_REFRESH_SECONDS)
        connections.end_idle()


async def _serve(catalogue: Catalogue, settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    service, connections = Service(catalogue, settings), Connections(settings.limits)
    stopped = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopped.set)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        application(service, connections), access_log=None, auto_decompress=False
    )
    await runner.setup()
    assert runner.server
    opening = loop.create_server(
        partial(connections.admitted, runner.server),
        settings.host,
        settings.port,
        reuse_port=settings.shares_port,
        backlog=_BACKLOG,
    )
    servers = [await _listening(opening, settings.host, settings.port)]
    wyoming_tasks: set[asyncio.Task] = set()
    if settings.wyoming_port is not None:
        servers.append(await _open_wyoming(service, settings.wyoming_port, wyoming_tasks))
    log.info(f"listening at http://{_address(servers[0])}")
    async with asyncio.TaskGroup() as group:
        chores = (service.keep_watch(), _keep_fresh(catalogue), _end_idle(connections))
        tasks = [group.create_task(chore) for chore in chores]
        await stopped.wait()
        log.info("stopping; a second signal does not wait for open utterances")
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)
        for server in servers:
            server.close()
        await service.stop()
        if wyoming_tasks:
            await asyncio.wait(wyoming_tasks, timeout=_LAST_SECONDS)
        await runner.cleanup()
        for task in tasks:
            task.cancel()


def serve(library: Library, named: Mapping[str, LanguageSource], settings: Settings) -> None:
    """Serve a library's G, and any `named` others, until SIGTERM or Ctrl-C."""
    rehearse(library)
    # Collections would otherwise go through all that is loaded, and copy it in each compiler.
    gc.collect()
    gc.freeze()
    catalogue = Catalogue(library, named, settings.limits)
    sys.setswitchinterval(_SWITCH_SECONDS)
    with contextlib.closing(catalogue.sandbox):
        asyncio.run(_serve(catalogue, settings))
