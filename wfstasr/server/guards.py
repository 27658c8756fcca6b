"""Who may use HTTP and WebSockets.

A browser lets any site send requests to the machine that it runs on. Such a request names the site
as its origin or, if the site has pointed its own name at this machine, as its host.
"""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from aiohttp import web

from wfstasr.errors import InputError
from wfstasr.server.settings import Settings


class Forbidden(InputError):
    """The request comes from another site's page."""


class Unauthorised(InputError):
    """The request lacks the token."""


def _is_own_host(host: str, settings: Settings) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        machine = socket.gethostname()
        own = ("localhost", settings.host, machine, f"{machine}.local", *settings.hosts)
        return name in map(str.lower, own) or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def is_allowed_origin(origin: str, settings: Settings) -> bool:
    return origin.lower() in (each.lower().rstrip("/") for each in settings.origins)


def require_own_site(request: web.Request, settings: Settings) -> None:
    """A page with a rebound name cannot know the token, so with one, any name will do."""
    host = request.headers.get("Host")
    if host and not settings.token and not _is_own_host(host, settings):
        raise Forbidden("the server does not go by that name; start it with --allow-host NAME")
    origin = request.headers.get("Origin")
    if origin is None or is_allowed_origin(origin, settings):
        return
    if origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
        raise Forbidden("other sites' pages may not call; start it with --allow-origin URL")


def require_token(request: web.Request, settings: Settings) -> None:
    """A browser's WebSocket can send no header, so the token may be in the query too."""
    if not settings.token:
        return
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    given = bearer.strip() if scheme.lower() == "bearer" else request.query.get("token", "")
    if not hmac.compare_digest(given.encode(errors="replace"), settings.token.encode()):
        raise Unauthorised("send the token as 'Authorization: Bearer TOKEN', or as ?token=TOKEN")
