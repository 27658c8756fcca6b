"""Which handler an HTTP request goes to, and what it must pass first."""

from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from wfstasr.errors import InputError
from wfstasr.server import page, transcriptions, vosk
from wfstasr.server.connections import Connections
from wfstasr.server.guards import (
    Forbidden,
    Unauthorised,
    is_allowed_origin,
    require_own_site,
    require_token,
)
from wfstasr.server.service import Busy, Expired, Service
from wfstasr.server.settings import MAX_MESSAGE_BYTES
from wfstasr.server.transcriptions import TooLarge

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_STATUSES = {Unauthorised: 401, Forbidden: 403, Expired: 408, TooLarge: 413, Busy: 503}
_HEALTH = "/health"


def _refusal(message: str, status: int) -> web.Response:
    """An error in OpenAI's form. The connection ends, as the request may not all have been read."""
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    response = web.json_response({"error": error}, status=status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    response.force_close()
    return response


async def _guarded(service: Service, request: web.Request, handler: Handler) -> web.StreamResponse:
    """A load balancer has no token, and the health says nothing but that the server is up."""
    if request.path == _HEALTH and "Upgrade" not in request.headers:
        return await handler(request)
    require_own_site(request, service.settings)
    if request.method == "OPTIONS":
        asked = request.headers.get("Access-Control-Request-Headers", "")
        return web.Response(status=204, headers={"Access-Control-Allow-Headers": asked})
    require_token(request, service.settings)
    if request.headers.get("Upgrade", "").lower() == "websocket":  # Vosk answers at any path
        return await vosk.converse(service, request)
    return await handler(request)


async def _answered(service: Service, request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await _guarded(service, request, handler)
    except InputError as error:
        service.note_refusal(error)
        return _refusal(str(error), _STATUSES.get(type(error), 400))
    except web.HTTPRequestEntityTooLarge:
        return _refusal(f"a request may have {MAX_MESSAGE_BYTES:,} bytes", 413)
    except (HttpProcessingError, web.RequestPayloadError, ConnectionError):
        return _refusal("the request is damaged or cut short", 400)


async def _health(service: Service, request: web.Request) -> web.Response:
    if service.is_stopping:
        return web.json_response({"status": "stopping"}, status=503)
    return web.json_response({"status": "ok"})


async def _metrics(service: Service, request: web.Request) -> web.Response:
    text = generate_latest(service.metrics.registry)
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _page(service: Service, request: web.Request) -> web.Response:
    return page.show()


def application(service: Service, connections: Connections) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        with connections.answering(request.protocol):
            response = await _answered(service, request, handler)
        origin = request.headers.get("Origin", "")
        if not response.prepared:
            response.headers["X-Content-Type-Options"] = "nosniff"
            response.headers["Cache-Control"] = "no-store"
            if is_allowed_origin(origin, service.settings):
                response.headers["Access-Control-Allow-Origin"] = origin
        return response

    app = web.Application(middlewares=[guard], client_max_size=MAX_MESSAGE_BYTES)
    for method, path, handler in (
        ("GET", "/", _page),
        ("GET", _HEALTH, _health),
        ("HEAD", _HEALTH, _health),
        ("GET", "/metrics", _metrics),
        ("GET", "/v1/models", transcriptions.list_models),
        ("POST", "/v1/audio/transcriptions", transcriptions.transcribe),
        ("POST", "/v1/grammars/{question:check|draw|try}", page.answer),
    ):
        app.router.add_route(method, path, partial(handler, service))
    return app
