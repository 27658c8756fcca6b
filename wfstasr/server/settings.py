"""Where a server listens, who may call it, and how much each caller may take."""

import ipaddress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from wfstasr._core.options import with_help
from wfstasr.errors import InputError

if TYPE_CHECKING:  # the command line loads this module before it needs NumPy
    from wfstasr.language.hotwords.lists import Hotwords

LOOPBACK = "127.0.0.1"
MAX_MESSAGE_BYTES = 1 << 20
MAX_UPLOADS = 16  # at once
MAX_UPLOAD_HOURS = 3
MAX_COMMAND_BYTES = 8 << 20  # of the audio of one Wyoming request
MAX_HOTWORDS = 2000
MAX_ALTERNATIVES = 100
MAX_GRAPH_BYTES = 200 << 20  # of one caller's compiled grammar
MAX_GRAPHS_BYTES = 1 << 30  # of all of them
FAREWELL_SECONDS = 1.0  # for sending a last message to a caller that may not be reading
GRACE_SECONDS = 8.0  # after SIGTERM; Docker allows ten


@dataclass(frozen=True)
class Limits:
    """The limits that the user may change. The command line makes its flags from them."""

    max_callers: float = with_help(200, "streams and requests at once")
    max_upload: float = with_help(100, "the megabytes of an uploaded file")
    idle_timeout: float = with_help(60, "the seconds for which a caller may send or read nothing")
    grammar_seconds: float = with_help(5, "the time that a caller's grammar may take to compile")
    grammar_memory: float = with_help(1000, "the megabytes that it may take")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 < value <= 1e6:
                raise InputError(f"--{name.replace('_', '-')} must be above 0, up to 1,000,000")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Settings:
    """See `wfstasr serve --help` for each. With no `token`, `waives_token` must allow that."""

    host: str = LOOPBACK
    port: int = 2700
    wyoming_host: str = LOOPBACK
    wyoming_port: int | None = None
    shares_port: bool = False
    token: str | None = field(default=None, repr=False)
    waives_token: bool = False
    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    rate: int = 8000
    languages: tuple[str, ...] = ()
    limits: Limits = Limits()
    hotwords: "Hotwords" = ()

    def __post_init__(self) -> None:
        for port in (self.port, self.wyoming_port or 0):
            if not 0 <= port <= 65535:
                raise InputError(f"a port must be from 0 to 65535, not {port}")
        if not (is_loopback(self.host) or self.token or self.waives_token):
            raise InputError(
                f"other machines can reach '{self.host}', so callers need a token; put one in "
                "WFSTASR_TOKEN or give --token-file, or let anybody call with --no-token"
            )
